"""Decides which steps of a protocol, perhaps a changed one, are those of a saved trace."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from mcheck._check.data import Data, MapData, ObjectData, show
from mcheck._check.result import Choice, Step

T = TypeVar("T")


def differences(path: str, old: Data, new: Data) -> Iterator[tuple[str, Data, Data]]:
    """Where two values differ, leaving out the fields that only one has. A fix may add or drop some."""
    if isinstance(old, MapData) and isinstance(new, MapData) and old.keys() == new.keys():
        for key, (shown, _) in zip(old, old.pairs, strict=True):
            yield from differences(f"{path}[{show(shown)}]", old[key], new[key])
    elif isinstance(old, dict) and isinstance(new, dict) and MapData not in (type(old), type(new)):
        for name in filter(new.__contains__, old):
            yield from differences(f"{path}.{name}".lstrip("."), old[name], new[name])
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = enumerate(zip(old, new, strict=True))
        inside = [found for index, pair in pairs for found in differences(f"{path}[{index}]", *pair)]
        yield from [(path, old, new)] if inside and type(old) is not list else inside
    elif show(old) != show(new):
        yield path, old, new


def _alike(one: Data, other: Data) -> bool:
    """An argument or option. Unlike a part of the state, it is told apart by its class."""
    classes = {value.type_name for value in (one, other) if isinstance(value, ObjectData)}
    return len(classes) < 2 and not any(differences("", one, other))


def is_instance_of(step: Step, action: str, actor: str | None, args: dict[str, Data]) -> bool:
    shared = step.args.keys() & args.keys()
    return (step.action, step.actor) == (action, actor) and all(_alike(step.args[n], args[n]) for n in shared)


def with_choices(
    saved: Sequence[Choice], branches: Sequence[T], made: Callable[[T], list[Choice]]
) -> list[T]:
    """The branches that chose as the trace did. If a fix added or dropped a `choose`, all that could have."""
    wanted = [(choice.label, show(choice.value)) for choice in saved]
    exact = [one for one in branches if [(c.label, show(c.value)) for c in made(one)] == wanted]
    return exact or [one for one in branches if _compatible(saved, made(one))]


def _compatible(saved: Sequence[Choice], made: Sequence[Choice]) -> bool:
    """For each label, the answers of one side are among those of the other, in order."""
    for label in {choice.label for choice in saved}:
        sides = ([choice.value for choice in side if choice.label == label] for side in (saved, made))
        fewer, more = sorted(sides, key=len)
        rest = iter(more)
        if not all(any(_alike(value, other) for other in rest) for value in fewer):
            return False
    return True
