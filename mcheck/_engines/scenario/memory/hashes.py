"""Which hashes differ from run to run, and what watched code gets from `hash()` of such a value.

Dicts and sets need the real hash. So only where code draws a conclusion from one, as when it picks a shard or
a lock, does it get another result: that for one of a few seeds, which is a choice.
"""

from __future__ import annotations

import dataclasses
import operator
import sys
import uuid
import weakref
from collections import defaultdict
from collections.abc import Callable
from enum import Enum
from hashlib import blake2b
from types import FunctionType, MethodType
from typing import Any

from mcheck._engines.scenario.memory.objects import nature
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import HASH_SEED, READ, WRITE
from mcheck._engines.scenario.world.actors import Life
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import epoch_of
from mcheck._runtime.hosts import fields
from mcheck._runtime.origins import is_standard
from mcheck._runtime.places import step_frames
from mcheck._runtime.references import ATOMS
from mcheck._runtime.variables import variables_of

_DEEPEST = 4  # levels of an object that tell it from others
_STEADY_HASHES = (int.__hash__, float.__hash__, uuid.UUID.__hash__)
_SEEDS = 8  # two keys then share one of two shards under some seed, for all but one pair in 256
_ASSUMED = f"hash() of a string was tried under {_SEEDS} seeds"


@dataclasses.dataclass
class Seed:
    """What has been chosen of one program's PYTHONHASHSEED."""

    number: int | None = None  # for `hash()`
    # By hash: all the members that come after each, in a set.
    later: dict[int, set[int]] = dataclasses.field(default_factory=lambda: defaultdict(set))
    is_reversed: bool | None = None  # for the pairs that are too many to be chosen one by one
    start: float | None = None  # how far into its sorted members a large set begins


_seeds: dict[Life | None, Seed] = defaultdict(Seed)


def _restarted_life() -> Life | None:
    strand = world.current
    is_own = strand.life and strand.life.is_restart and not strand.atomic and not world.judging
    return strand.life if is_own else None


def current_seed() -> Seed:
    """A restart brings a new one."""
    return _seeds[_restarted_life()]


def is_steady(value: Any) -> bool:
    """Whether its hash is the same in every run. A new object's is its age: see `native/scenario/heap.c`."""
    kind: Any = type(value)
    if kind.__hash__ is object.__hash__:
        return epoch_of(value) > 0
    if kind.__hash__ is tuple.__hash__:
        return all(map(is_steady, value))
    if kind in (MethodType, weakref.ref):
        return is_steady(value.__self__ if kind is MethodType else value())
    if dataclasses.is_dataclass(kind):
        return all(map(is_steady, fields(value).values()))
    return kind.__hash__ in _STEADY_HASHES


def contents(value: Any, depth: int = _DEEPEST) -> str:
    """Text that tells values apart, in which no address or hash has a part."""
    kind: Any = type(value)
    if kind in ATOMS or not depth:
        return repr(value) if kind in ATOMS else kind.__name__
    if isinstance(value, type | FunctionType | Enum):
        return f"{value.__module__}.{value.name if isinstance(value, Enum) else value.__qualname__}"
    if isinstance(value, tuple | list | set | frozenset):
        parts = [contents(part, depth - 1) for part in value]
        return str(sorted(parts) if isinstance(value, set | frozenset) else parts)
    if isinstance(value, weakref.ref):
        return contents(value(), depth)
    if base := next((base for base in (str, bytes, int) if isinstance(value, base)), None):
        return str(base.__repr__(value))
    if is_standard(kind) and kind.__repr__ is not object.__repr__:
        return repr(value).partition(" at 0x")[0]
    held = [(name, contents(part, depth - 1)) for name, part in fields(value).items() if "hash" not in name]
    return f"{kind.__name__}{held}"


_spellings: dict[int, str] = {}


def spelling(value: Any) -> str:
    """The same for equal values, and for one object however it changes. So it is kept by the real hash."""
    if (known := hash(value)) not in _spellings:
        _spellings[known] = contents(value)
    return _spellings[known]


def _refuse_older_tables() -> None:
    for frame in step_frames(sys._getframe()):
        code = frame.f_code
        if watcher.is_watched(code.co_filename) and code.co_varnames[:1] == ("self",):
            owner = variables_of(frame).get("self")
            is_test = code.co_name.startswith("test")
            if nature(type(owner)) == "instance" and not epoch_of(owner) and not is_test:
                world.director.refuse(
                    f"computes with hash() of a string, for a {type(owner).__name__} that was made before "
                    "the scenario began and so goes by this run's PYTHONHASHSEED. Make it in the scenario."
                )


def _under_the_seed(text: str) -> int:
    _refuse_older_tables()
    seed = current_seed()
    world.mark(HASH_SEED, WRITE if seed.number is None else READ)
    if seed.number is None:
        world.assumed.add(_ASSUMED)
        seed.number = world.choose(_SEEDS, for_seed=True)
        if world.narrator:
            world.narrator.chose("the seed of hash()", range(_SEEDS), seed.number)
    return int.from_bytes(blake2b(ascii([[seed.number], text]).encode(), digest_size=8).digest(), signed=True)


class _Hash(int):
    """A real hash, which can also work out what it would be under the chosen seed."""

    seeded: Callable[[], int]


def _hash_with(real: int, seeded: Callable[[], int]) -> _Hash:
    result = _Hash(real)
    result.seeded = seeded
    return result


def _apply(operation: Callable[..., Any], operands: tuple[Any, ...], *, is_real: bool) -> Any:
    plain = (
        each if type(each) is not _Hash else int(each) if is_real else each.seeded() for each in operands
    )
    return operation(*plain)


def _concluding(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: _apply(operation, operands, is_real=not world.is_live())


def _mixing(operation: Callable[..., Any]) -> Callable[..., Any]:
    """Its result may be a hash in its turn, such as one that an object keeps for its `__hash__`."""

    def mix(*operands: Any) -> Any:
        real = _apply(operation, operands, is_real=True)
        if type(real) is not int:
            return _concluding(operation)(*operands)
        return _hash_with(real, lambda: _apply(operation, operands, is_real=False))

    return mix


def _define(wrap: Callable[[Any], Any], names: str) -> None:
    for name in names.split():
        operation = getattr(operator, f"__{name}__", None) or {"divmod": divmod, "repr": repr}.get(
            name, format
        )
        setattr(_Hash, f"__{name}__", wrap(operation))
        if hasattr(int, f"__r{name}__"):
            setattr(_Hash, f"__r{name}__", wrap(lambda right, left, do=operation: do(left, right)))


_define(_mixing, "add sub mul xor or lshift abs neg invert")
_define(_concluding, "mod and rshift floordiv truediv divmod lt le gt ge repr format")


def seeded_hash(function: Any, value: Any) -> Any:
    """In place of `hash(value)`. `function` is whatever the name `hash` stands for there."""
    result = function(value)
    if function is not hash or not world.is_live():
        return result
    with world.aside():
        text = None if is_steady(value) else spelling(value)
        # Tables that outlast a kill need the real hash. Any other use has to see that a restart changes it.
        life, is_for_table = (
            _restarted_life(),
            any(each.f_code.co_name == "__hash__" for each in step_frames(sys._getframe())),
        )
    if text is not None and life and not is_for_table:
        result ^= life.crashes + 1
    return result if text is None else _hash_with(result, lambda: _under_the_seed(text))
