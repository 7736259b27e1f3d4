"""`random`, `uuid`, `secrets` and `os.urandom`.

Each actor has a stream of its own, so that what it draws does not depend on the order of other actors' steps.
Once the scenario seeds `random`, or asks for its state, all draw from the real generator instead.

A number from `random` may decide what happens, as jitter does. To try each draw in several ways would
multiply the search with every draw. So in the thorough search the first makes one choice for the whole
execution, of how all are *bent*. An id only has to differ from the others, so bytes and long runs of bits are
drawn once.
"""

from __future__ import annotations

import _random
import dis
import math
import os
import random
import sys
import tempfile
import uuid
from collections import Counter
from functools import cache, partial
from types import CodeType, FrameType
from typing import Any

from mcheck._engines.scenario.memory.spins import spins
from mcheck._engines.scenario.steps import MORE_RANDOM, READ, STANDARD, WRITE, Location
from mcheck._engines.scenario.system.redirect import intercepts, patches, replaces
from mcheck._engines.scenario.world.actors import Life, Wait
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import unintercepted
from mcheck._runtime.origins import origin

SEED = 0
_SHARED = random.random.__self__  # type: ignore[attr-defined]
_BEND: Location = STANDARD, "bend of random numbers"
# Each way to bend, with where in its range it puts the execution's first draw, and the others.
_BENDS: dict[str, tuple[float, float] | None] = {
    "as drawn": None,
    "mirrored": None,
    "low": (0, 0),
    "high": (1, 1),
    "low, then high": (0, 1),
    "high, then low": (1, 0),
    "in the middle": (0.5, 0.5),
}
# Only this many of an actor's draws at one line are moved, or a loop that draws again might never end.
_MOST_MOVED = 3
# A moved number keeps this share of its range, so that two of them still differ as ids have to.
_FIRST_SPREAD, _SPREAD, _INTEGER_SPREAD = 1e-6, 1e-3, 0.02
_FEW, _MANY = 2**10, 2**32 - 1  # integers. Of so few an end is taken exactly
_BENT_ASSUMED = (
    f"numbers from random are tried in {len(_BENDS)} ways, low and high among them, and not in every "
    "combination. To try other values, use choose()"
)
_streams: dict[int, _random.Random] = {}
_unseeded: dict[int, bool] = {}  # by the number of each generator that the scenario has made or seeded
_moved: Counter[tuple[int, str, int]] = Counter()  # by actor and line


class Seeded:
    state: Any = None  # of the shared generator, if a fixture has seeded it
    is_real = False  # all draw from the shared generator itself
    by: Life | None = None  # the process that has made it so
    bend: str | None = None
    salt = 0  # makes every stream another


def carry_on() -> None:
    """In an execution, since a fork seeds the generator anew."""
    if Seeded.state:
        _SHARED.setstate(Seeded.state)
        Seeded.is_real = True


def _stream() -> _random.Random:
    number = 0 if world.judging else world.actor.number
    if number not in _streams:
        with world.aside():
            _streams[number] = _random.Random(number + SEED + Seeded.salt)
    return _streams[number]


def _draw(method: str, *arguments: Any) -> Any:
    spins.progress()
    return unintercepted(getattr(_stream(), method))(*arguments)


def _drawer() -> FrameType:
    """The code that wants a number."""
    frame = sys._getframe(1)
    while frame.f_back and (frame.f_globals is vars(random) or origin(frame.f_code.co_filename) == "mcheck"):
        frame = frame.f_back
    return frame


def _drawn_once(kind: str) -> None:
    world.assumed.add(f"nothing depends on {kind}, drawn only once")


@cache
def _only_spells(code: CodeType, offset: int) -> bool:
    """Whether the result of the call at this offset goes nowhere but into an f-string, as part of an id."""
    instructions = [each for each in dis.get_instructions(code) if each.opname != "LOAD_CONST"]
    at = next(at for at, each in enumerate(instructions) if each.offset > offset)
    uses = [at]
    if instructions[at].opname == "STORE_FAST":
        name = instructions[at].argval
        uses = [
            index + 1
            for index, each in enumerate(instructions)
            if index != at and name in (each.argval if type(each.argval) is tuple else [each.argval])
        ]
    return bool(uses) and all(instructions[use].opname.startswith("FORMAT_") for use in uses)


def _bent(share: float, spread: float | None) -> float | None:
    """Where in its range a draw lands that was at `share` of it, or None if it stays."""
    frame = _drawer()
    # Python's own modules draw only names. What an import draws would be taken to follow the hash seed.
    is_name = origin(frame.f_code.co_filename) == "standard" or _only_spells(frame.f_code, frame.f_lasti)
    if is_name or world.judging or world.board.importing:
        _drawn_once(f"the values that {frame.f_globals.get('__name__')} gets from random")
        return None
    if not world.is_unlimited:
        world.outcome.left_out.add(MORE_RANDOM)
        return None
    is_first = Seeded.bend is None
    world.mark(_BEND, WRITE if is_first else READ)
    if Seeded.bend is None:
        world.assumed.add(_BENT_ASSUMED)
        position = world.choose(len(_BENDS), for_seed=True)
        Seeded.bend = list(_BENDS)[position]
        if world.narrator and position:
            world.narrator.chose("random numbers", list(_BENDS), position)
    if Seeded.bend == "mirrored":
        return 1 - share
    _moved[site := (world.actor.number, frame.f_code.co_filename, frame.f_lineno)] += 1
    places = _BENDS[Seeded.bend]
    if places is None or _moved[site] > _MOST_MOVED:
        return None
    if spread is None:
        spread = _FIRST_SPREAD if is_first else _SPREAD
    return places[not is_first] * (1 - spread) + share * spread


def _is_left_to_chance(generator: Any) -> bool:
    if generator is _SHARED:
        return not Seeded.is_real
    if world.names.of(generator) not in _unseeded:
        _drawn_once("the numbers of a random.Random from before the scenario")
    return _unseeded.get(world.names.of(generator), False)


def _use(generator: Any, mode: int) -> None:
    if generator is _SHARED and mode == WRITE and world.threaded:
        world.switch(Wait("write"))
    world.touch(world.place(generator), mode)


def _next(original: Any, *arguments: Any) -> Any:
    generator = original.__self__
    is_own = generator is _SHARED and not Seeded.is_real
    _use(generator, READ if is_own else WRITE)
    return _draw(original.__name__, *arguments) if is_own else original(*arguments)


@intercepts(_SHARED, "random")
def _fraction(original: Any) -> float:
    drawn = _next(original)
    bent = _bent(drawn, None) if _is_left_to_chance(original.__self__) else None
    return float(drawn if bent is None else min(bent, math.nextafter(1, 0)))


def _integer(generator: Any, drawn: int, count: int, most: int) -> int:
    """`drawn` is one of `count` integers. If there are more than `most`, it is taken for an id."""
    if count < 2 or not _is_left_to_chance(generator):
        return drawn
    if count > most:
        _drawn_once("large integers from random")
        return drawn
    bent = _bent((drawn + 0.5) / count, 0 if count <= _FEW else _INTEGER_SPREAD)
    return drawn if bent is None else min(int(bent * count), count - 1)


@intercepts(_SHARED, "getrandbits")
def _bits(original: Any, count: int) -> int:
    drawn: int = _next(original, count)
    is_part = sys._getframe(2).f_code.co_name.startswith("_randbelow")
    return drawn if is_part else _integer(original.__self__, drawn, 1 << count, _FEW)


@replaces(random.Random, "_randbelow")
def _below(original: Any, generator: Any, count: int) -> int:
    """All of `choice`, `randrange`, `shuffle` and `sample` come through here."""
    return _integer(generator, original(generator, count), count, _MANY)


def _take_over(generator: Any) -> None:
    """The scenario sets or saves a generator's state, so what follows is no longer left to chance."""
    _use(generator, WRITE)
    _unseeded[world.names.of(generator)] = False
    if generator is _SHARED and not Seeded.is_real:
        with world.aside():
            _random.Random.setstate(_SHARED, _stream().getstate())
        Seeded.is_real, Seeded.by = True, world.current.life
        if Seeded.by:
            Seeded.by.on_kill.append(partial(_forget_seed, Seeded.by))


def _forget_seed(life: Life) -> None:
    if Seeded.by is life:
        world.mark(world.place(_SHARED), WRITE)
        Seeded.is_real = False


@intercepts(_random.Random(), "seed")
def _seed(original: Any, value: Any = None) -> None:
    generator = original.__self__
    if value is not None:
        _take_over(generator)
    elif generator is not _SHARED:
        _unseeded[world.names.of(generator)] = True
    elif Seeded.is_real:
        _use(generator, WRITE)
        Seeded.is_real = False
    original(_draw("getrandbits", 128) if value is None else value)


@intercepts(_random.Random(), "getstate setstate")
def _state(original: Any, *state: Any) -> Any:
    if not state and _is_left_to_chance(original.__self__):
        _drawn_once("the numbers that random gives after getstate()")
    _take_over(original.__self__)
    return original(*state)


def some_bytes(source: str, size: int) -> bytes:
    _drawn_once(f"the values of {source}")
    return bytes(_draw("getrandbits", 8 * size).to_bytes(size))


@intercepts(os, "urandom getrandom")
def _random_bytes(original: Any, size: int, flags: int = 0) -> Any:
    caller = str(sys._getframe(2).f_globals.get("__name__"))
    source = {"uuid": "uuid", "random": "secrets and SystemRandom"}.get(caller, "os.urandom")
    return some_bytes(source, size) if size > 0 else original(size)


patches.replace(tempfile, "_name_sequence", None)
patches.replace(uuid, "_generate_time_safe", None)
patches.replace(uuid, "_node", 0x0200_0000_0001)  # or finding it could start a program
