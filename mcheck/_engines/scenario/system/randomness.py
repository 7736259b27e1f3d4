"""`random`, `uuid`, `secrets` and `os.urandom`, all from one seed.

Each actor has a stream of its own, so that what it draws does not depend on the order of other actors' steps.
"""

from __future__ import annotations

import _random
import os
import random
import tempfile
import uuid
from typing import Any

from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.steps import WRITE
from mcheck._engines.scenario.system.redirect import intercepts, patches
from mcheck._engines.scenario.world.actors import Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import unintercepted

SEED = 0
_ASSUMED = "random numbers and ids come from one fixed seed. To try other values, use choose()"
_SHARED = random.random.__self__  # type: ignore[attr-defined]
_streams: dict[int, _random.Random] = {}
_seeded: list[object] = []  # the shared generator, once the scenario has seeded it itself


class Seeded:
    state: Any = None  # of the shared generator, if a fixture has seeded it


def carry_on() -> None:
    """In an execution, since a fork seeds the generator anew."""
    if Seeded.state:
        _SHARED.setstate(Seeded.state)
        _seeded.append(_SHARED)


def _draw(method: str, *arguments: Any) -> Any:
    number = 0 if world.judging else world.actor.number
    if number not in _streams:
        _streams[number] = _random.Random(number + SEED)
    world.assumed.add(_ASSUMED)
    spins.progress()
    return unintercepted(getattr(_streams[number], method))(*arguments)


@intercepts(_SHARED, "random getrandbits")
def _random_bits(original: Any, *arguments: Any) -> Any:
    if original.__self__ is _SHARED and not _seeded:
        return _draw(original.__name__, *arguments)
    if original.__self__ is _SHARED and world.threaded:
        world.switch(Wait("write"))
    world.touch(world.place(original.__self__), WRITE)
    return original(*arguments)


@intercepts(_random.Random(), "seed setstate")
def _seed(original: Any, value: Any = None) -> None:
    if original.__self__ is _SHARED and value is not None:
        if world.threaded:
            world.switch(Wait("write"))
        world.touch(world.place(_SHARED), WRITE)
        _seeded.append(_SHARED)
    original(_draw("getrandbits", 128) if value is None else value)


@intercepts(os, "urandom getrandom")
def _random_bytes(original: Any, size: int, flags: int = 0) -> Any:
    return _draw("getrandbits", 8 * size).to_bytes(size) if size > 0 else original(size)


patches.replace(tempfile, "_name_sequence", None)
patches.replace(uuid, "_generate_time_safe", None)
patches.replace(uuid, "_node", 0x0200_0000_0001)  # or finding it could start a program
