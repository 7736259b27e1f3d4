"""Decides which steps of a protocol, perhaps a changed one, are those of a saved trace."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mcheck._real.instances import RuleInstance
from mcheck._real.model import Model
from mcheck._real.stepper import Stepper
from mcheck._results.data import Data, MapData, ObjectData, SetData, show
from mcheck._results.masked import stands_for
from mcheck._results.result import Choice, Step
from mcheck._spec.kinds import Kind


def differences(path: str, old: Data, new: Data) -> Iterator[tuple[str, Data, Data]]:
    """Where two values differ, leaving out the fields that only one has. A fix may add or drop some."""
    if isinstance(old, MapData) and isinstance(new, MapData) and old.keys() == new.keys():
        for key, (shown, _) in zip(old, old.pairs, strict=True):
            yield from differences(f"{path}[{show(shown)}]", old[key], new[key])
    elif isinstance(old, dict) and isinstance(new, dict) and MapData not in (type(old), type(new)):
        for name in filter(new.__contains__, old):
            yield from differences(f"{path}.{name}".lstrip("."), old[name], new[name])
    elif isinstance(old, SetData) and stands_for(old, new):
        return
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = enumerate(zip(old, new, strict=True))
        inside = [found for index, pair in pairs for found in differences(f"{path}[{index}]", *pair)]
        yield from [(path, old, new)] if inside and type(old) is not list else inside
    elif not stands_for(old, new):
        yield path, old, new


def _alike(one: Data, other: Data) -> bool:
    """An argument or option. Unlike a part of the state, it is told apart by its class."""
    classes = {value.type_name for value in (one, other) if isinstance(value, ObjectData)}
    return len(classes) < 2 and not any(differences("", one, other))


def _is_instance_of(step: Step, actor: str | None, args: dict[str, Data]) -> bool:
    shared = step.args.keys() & args.keys()
    return stands_for(step.actor, actor) and all(_alike(step.args[n], args[n]) for n in shared)


def compatible(saved: Sequence[Choice], made: Sequence[Choice]) -> bool:
    """Whether a fix that added or dropped a `choose` could have made these choices.

    For each label, the answers of one side have to be among those of the other, in order.
    """
    for label in {choice.label for choice in saved}:
        sides = ([one.value for one in side if stands_for(label, one.label)] for side in (saved, made))
        fewer, more = sorted(sides, key=len)
        rest = iter(more)
        if not all(any(_alike(value, other) or _alike(other, value) for other in rest) for value in fewer):
            return False
    return True


def named(model: Model, stepper: Stepper, step: Step) -> list[RuleInstance]:
    """The instances, in the stepper's state, that a saved step could be."""
    instances = model.instances(model.rules(Kind.ACTION, step.action), stepper)
    return [one for one in instances if _is_instance_of(step, *model.heading(one))]


def could_be_reordered(saved: Sequence[Choice], made: Sequence[Choice]) -> bool:
    """Whether two steps made the same choices in another order, or one left a loop of choices earlier."""
    left = list(made)
    for choice in saved:
        if alike := [one for one in left if stands_for([choice.label, choice.value], [one.label, one.value])]:
            left.remove(alike[0])
    return len(made) - len(left) == min(len(saved), len(made))
