"""Paths through the stored states, and the paths with real names that they stand for.

The store holds one member of each orbit, so neighbours on a stored path may name identities
differently. Lifting follows real successors from a real initial state, taking one in the right orbit.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from mcheck._compile.compiled import Compiled, same
from mcheck._compile.instances import Instance
from mcheck._model.errors import ModelError

Move = tuple[Instance, bytes | None]


@dataclass
class Route:
    """A path from the initial state with the number `start`."""

    start: int
    states: list[bytes]  # one fewer if the last step raises
    taken: list[Instance] = field(default_factory=list)
    scripts: dict[int, list[int]] = field(default_factory=dict)  # the choices of a step, where they are known
    loop: int | None = None
    owed_from: int | None = None
    enabled: dict[bytes, list[Instance]] = field(default_factory=dict)  # in each state, if lifting found out

    def add(self, instance: Instance, successor: bytes | None) -> None:
        self.taken.append(instance)
        if successor is not None:
            self.states.append(successor)

    def cut(self, steps: int) -> Route:
        return Route(
            self.start, self.states[: steps + 1], self.taken[:steps], self.scripts, enabled=self.enabled
        )


def asymmetric(compiled: Compiled) -> ModelError:
    return ModelError(
        f"{compiled.cls.__name__} has a counterexample that disappears when its identities are renamed, so "
        "they are not interchangeable. Pass --no-symmetry, or use plain numbers where their order matters."
    )


def begin(compiled: Compiled, orbit: bytes) -> Route:
    for number, state in enumerate(compiled.initial):
        if same(compiled.core.canonical(state), orbit):
            return Route(number, [state])
    raise asymmetric(compiled)


def extend(compiled: Compiled, route: Route, orbit: bytes, like: Instance | None = None) -> None:
    """Take a step into an orbit. `like` is the step that the stored state took."""
    moves = compiled.successors(route.states[-1])
    route.enabled[route.states[-1]] = [instance for instance, _ in moves]
    if like is not None:
        renamed = compiled.symmetric and like.has_identity()
        kin = (like.rule.name, like.rule.title)
        moves = [m for m in moves if m[0] is like or (renamed and (m[0].rule.name, m[0].rule.title) == kin)]
    # Of two steps with one effect, the one that is no fault tells the plainer story.
    for instance, successor in sorted(moves, key=lambda move: move[0].rule.declared.fault):
        if successor is not None and same(compiled.core.canonical(successor), orbit):
            route.add(instance, successor)
            return
    raise asymmetric(compiled)


def lift(compiled: Compiled, orbits: Sequence[bytes]) -> Route:
    route = begin(compiled, orbits[0])
    for orbit in orbits[1:]:
        extend(compiled, route, orbit)
    return route


def lift_lasso(compiled: Compiled, path: Sequence[int], loop: int | None) -> Route:
    """Lift (index, step, index, ...). A loop that renames identities goes round until it really closes."""
    orbits = [compiled.core.state(index) for index in path[::2]]
    moves = [(orbit, compiled.steps[step]) for orbit, step in zip(orbits[1:], path[1::2], strict=True)]
    route = begin(compiled, orbits[0])
    for move in moves[:loop]:
        extend(compiled, route, *move)
    visits: dict[bytes, int] = {}
    while loop is not None and route.loop is None:
        visits[route.states[-1].rstrip(b"\0")] = len(route.taken)
        for move in moves[loop:]:
            extend(compiled, route, *move)
        route.loop = visits.get(route.states[-1].rstrip(b"\0"))
    return route


def _culprit(compiled: Compiled, state: bytes, name: str) -> tuple[Instance, Move | None] | None:
    """The instance that fails in a state, and the step out of it on which it does, if it takes one."""
    rule = compiled.catalogue.properties.get(name)
    if name != "no_exceptions" and not (rule and rule.kind == "transition"):
        failing = compiled.failing(name, state)
        return (failing, None) if failing else None
    for instance, successor in compiled.successors(state):
        if name == "no_exceptions":
            failing = instance if successor is None else None
        else:
            failing = None if successor is None else compiled.failing(name, successor, state)
        if failing:
            return failing, (instance, successor)
    return None


def finish(compiled: Compiled, route: Route, name: str) -> Instance:
    """The instance that fails at the end of a route. If a step is at fault, the route gains that step."""
    found = _culprit(compiled, route.states[-1], name)
    if found is None:
        raise asymmetric(compiled)
    if found[1]:
        route.add(*found[1])
    return found[0]


def without_needless_faults(compiled: Compiled, route: Route, name: str) -> Route:
    """Deliver a message plainly, in place of duplicating it, wherever the route still ends as badly."""
    for position, taken in enumerate(route.taken):
        if not (taken.rule.declared.fault and taken.rule.shown and taken.rule.function):
            continue
        for plain, successor in compiled.successors(route.states[position]):
            if (plain.rule.function, plain.terms) == (
                taken.rule.function,
                taken.terms,
            ) and plain is not taken:
                tried = route.cut(position)
                tried.add(plain, successor)
                if (
                    successor is not None
                    and _follow(compiled, tried, route.taken)
                    and _fails(compiled, tried, name)
                ):
                    route = tried
                    break
    return route


def _follow(compiled: Compiled, route: Route, steps: list[Instance]) -> bool:
    for step in steps[len(route.taken) :]:
        ways = [after for instance, after in compiled.successors(route.states[-1]) if instance is step]
        if not ways or ways[0] is None:
            return False
        route.add(step, ways[0])
    return True


def _fails(compiled: Compiled, route: Route, name: str) -> bool:
    rule = compiled.catalogue.properties.get(name)
    if name == "no_deadlock" or (rule and rule.kind == "at_end"):
        enabled = compiled.successors(route.states[-1])
        if not all(instance.rule.declared.optional for instance, _ in enabled):
            return False
    return _culprit(compiled, route.states[-1], name) is not None
