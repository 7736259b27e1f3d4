"""Paths through the stored states, and the paths with real names that they stand for.

The store holds one member of each orbit, so neighbours on a stored path may name identities
differently. Lifting follows real successors from a real initial state, taking one in the right orbit.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from mcheck._engines.graph.compiling.compiled import Compiled, same
from mcheck._engines.graph.steps.instances import Instance
from mcheck._runtime.errors import ModelError
from mcheck._spec.kinds import When

Move = tuple[Instance, bytes | None]


@dataclass
class StatePath:
    """A path from the initial state with the number `start`."""

    start: int
    states: list[bytes]  # one fewer if the last step raises
    taken: list[Instance] = field(default_factory=list)
    loop: int | None = None
    owed_from: int | None = None
    enabled: dict[bytes, list[Instance]] = field(default_factory=dict)  # in each state, if lifting found out

    def add(self, instance: Instance, successor: bytes | None) -> None:
        self.taken.append(instance)
        if successor is not None:
            self.states.append(successor)

    def cut(self, steps: int) -> StatePath:
        return StatePath(self.start, self.states[: steps + 1], self.taken[:steps], enabled=self.enabled)


def asymmetric(compiled: Compiled) -> ModelError:
    if not compiled.symmetric:
        return ModelError(
            f"{compiled.cls.__name__} has a counterexample that disappears when its steps run again. Does a "
            "step depend on something that a state does not keep, such as what a frozen object has cached?"
        )
    return ModelError(
        f"{compiled.cls.__name__} has a counterexample that disappears when its identities are renamed, so "
        "they are not interchangeable. Pass --no-symmetry, or use plain numbers where their order matters."
    )


def begin(compiled: Compiled, orbit: bytes) -> StatePath:
    for number, state in enumerate(compiled.initial):
        if same(compiled.core.canonical(state), orbit):
            return StatePath(number, [state])
    raise asymmetric(compiled)


def extend(compiled: Compiled, path: StatePath, orbit: bytes, like: Instance | None = None) -> None:
    """Take a step into an orbit. `like` is the step that the stored state took."""
    moves = compiled.successors(path.states[-1])
    path.enabled[path.states[-1]] = [instance for instance, _ in moves]
    if like is not None:
        renamed = compiled.symmetric and like.has_identity()
        kin = (like.rule.name, like.rule.title)
        moves = [m for m in moves if m[0] is like or (renamed and (m[0].rule.name, m[0].rule.title) == kin)]
    # Of two steps with one effect, the one that is no fault tells the plainer story.
    for instance, successor in sorted(moves, key=lambda move: move[0].rule.declared.fault):
        if successor is not None and same(compiled.core.canonical(successor), orbit):
            path.add(instance, successor)
            return
    raise asymmetric(compiled)


def lift(compiled: Compiled, orbits: Sequence[bytes]) -> StatePath:
    path = begin(compiled, orbits[0])
    for orbit in orbits[1:]:
        extend(compiled, path, orbit)
    return path


def lift_lasso(compiled: Compiled, lasso: Sequence[int], loop: int | None) -> StatePath:
    """Lift (index, step, index, ...). A loop that renames identities goes round until it really closes."""
    orbits = [compiled.core.state(index) for index in lasso[::2]]
    moves = [(orbit, compiled.steps[step]) for orbit, step in zip(orbits[1:], lasso[1::2], strict=True)]
    path = begin(compiled, orbits[0])
    for move in moves[:loop]:
        extend(compiled, path, *move)
    visits: dict[bytes, int] = {}
    while loop is not None and path.loop is None:
        visits[path.states[-1].rstrip(b"\0")] = len(path.taken)
        for move in moves[loop:]:
            extend(compiled, path, *move)
        path.loop = visits.get(path.states[-1].rstrip(b"\0"))
    return path


def culprit(compiled: Compiled, state: bytes, name: str) -> tuple[Instance, Move | None] | None:
    """The instance of a safety property that fails in a state, and the step on which it does, if on one.

    This is the engine's only test of whether a property fails in a given state.
    """
    when = compiled.when[name]
    if when is When.STATE:
        failing = compiled.failing(name, state)
        return (failing, None) if failing else None
    if when is When.END:
        is_end = not (compiled.core.required(state) or compiled.unmet_constraint(state))
        failing = compiled.failing(name, state) if is_end else None
        return (failing, None) if failing else None
    for instance, successor in compiled.successors(state):
        if when is When.STEP:
            failing = instance if successor is None else None
        else:
            failing = None if successor is None else compiled.failing(name, successor, state)
        if failing:
            return failing, (instance, successor)
    return None


def finish(compiled: Compiled, path: StatePath, name: str) -> Instance:
    """The instance that fails at the end of a path. If a step is at fault, the path gains that step."""
    found = culprit(compiled, path.states[-1], name)
    if found is None:
        raise asymmetric(compiled)
    if found[1]:
        path.add(*found[1])
    return found[0]


def without_needless_faults(compiled: Compiled, path: StatePath, name: str) -> StatePath:
    """Deliver a message plainly, in place of duplicating it, wherever the path still ends as badly."""
    for position, taken in enumerate(path.taken):
        if not (taken.rule.declared.fault and taken.rule.shown and taken.rule.function):
            continue
        for plain, successor in compiled.successors(path.states[position]):
            if (plain.rule.function, plain.terms) == (
                taken.rule.function,
                taken.terms,
            ) and plain is not taken:
                tried = path.cut(position)
                tried.add(plain, successor)
                if (
                    successor is not None
                    and _follow(compiled, tried, path.taken)
                    and culprit(compiled, tried.states[-1], name)
                ):
                    path = tried
                    break
    return path


def _follow(compiled: Compiled, path: StatePath, steps: list[Instance]) -> bool:
    for step in steps[len(path.taken) :]:
        ways = [after for instance, after in compiled.successors(path.states[-1]) if instance is step]
        if not ways or ways[0] is None:
            return False
        path.add(step, ways[0])
    return True
