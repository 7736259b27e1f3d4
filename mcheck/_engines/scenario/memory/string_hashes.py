"""What watched code gets from `hash()` of a string, where it picks a shard or a lock by it.

Dicts and sets need the real hash. So only arithmetic on it gives another result: that for one of a few seeds.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from hashlib import blake2b
from typing import Any

from mcheck._engines.scenario.memory.objects import nature
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import HASH_SEED, READ, WRITE
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import epoch_of
from mcheck._runtime.places import step_frames

_SEEDS = 8  # two keys then share one of two shards under some seed, for all but one pair in 256
_ASSUMED = f"hash() of a string was tried under {_SEEDS} seeds"
_seed: list[int] = []


def _refuse_older_tables() -> None:
    for frame in step_frames(sys._getframe()):
        code = frame.f_code
        if watcher.is_watched(code.co_filename) and code.co_varnames[:1] == ("self",):
            owner = frame.f_locals.get("self")
            is_test = code.co_name.startswith("test")
            if nature(type(owner)) == "instance" and not epoch_of(owner) and not is_test:
                world.director.refuse(
                    f"computes with hash() of a string, for a {type(owner).__name__} that was made before "
                    "the scenario began and so goes by this run's PYTHONHASHSEED. Make it in the scenario."
                )


def _with_seeded(operation: Callable[..., Any]) -> Callable[..., Any]:
    def compute(*operands: Any) -> Any:
        if not world.is_live():
            return operation(*(int(each) if type(each) is _Hash else each for each in operands))
        return operation(*(each.seeded() if type(each) is _Hash else each for each in operands))

    return compute


class _Hash(int):
    text: str

    def seeded(self) -> int:
        _refuse_older_tables()
        world.mark(HASH_SEED, READ if _seed else WRITE)
        if not _seed:
            world.assumed.add(_ASSUMED)
            _seed.append(world.choose(_SEEDS, for_seed=True))
            if world.narrator:
                world.narrator.chose("the seed of hash()", range(_SEEDS), _seed[0])
        return int.from_bytes(blake2b(f"{_seed} {self.text}".encode(), digest_size=8).digest(), signed=True)

    __mod__, __divmod__ = _with_seeded(operator.mod), _with_seeded(divmod)
    __and__, __rshift__ = _with_seeded(operator.and_), _with_seeded(operator.rshift)
    __abs__, __floordiv__ = _with_seeded(abs), _with_seeded(operator.floordiv)
    __lt__, __le__, __gt__, __ge__ = map(_with_seeded, (operator.lt, operator.le, operator.gt, operator.ge))
    __repr__, __format__ = _with_seeded(repr), _with_seeded(format)


def _has_text(value: Any) -> bool:
    return type(value) in (str, bytes) or (type(value) is tuple and any(map(_has_text, value)))


def seeded_hash(function: Any, value: Any) -> Any:
    """In place of `hash(value)`. `function` is whatever the name `hash` stands for there."""
    result = function(value)
    if function is not hash or not _has_text(value) or not world.is_live():
        return result
    result = _Hash(result)
    with world.aside():
        result.text = ascii(value)
    return result
