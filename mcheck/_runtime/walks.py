"""Records where the user's code walks a set whose order follows PYTHONHASHSEED, and changes no order.

It begins when mcheck is imported, since a scenario may later be given what such a walk has made.
"""

from __future__ import annotations

import gc
import sys
from enum import Enum
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeAlias

from mcheck._runtime.origins import REPORTERS, author, package_of

_MOST_AT_A_LINE = 32  # in one test, or between two checks. After those, the line runs at full speed
_MOST_MEMBERS = 1000
_MOST_KEPT = 2048  # walks, and lists
_DEEPEST = 6  # frames of a library between the user's call and the walk
_STAND_INS = "mcheck._engines.scenario.system."  # for parts of Python, such as the event loop, in a fork
_STEADY = (int.__hash__, float.__hash__, object.__hash__)

Stack: TypeAlias = tuple[tuple[str, int], ...]  # the module and the line of each of the user's frames


class Walk(NamedTuple):
    stack: Stack  # innermost first. It is empty if a library walked the set for itself
    members: tuple[Any, ...]  # none if to keep them could keep an object of the user's alive
    code: CodeType  # the innermost
    offset: int
    outermost: CodeType
    test: int  # the number of the test that was running, or of the function that was being collected, or 0


class Record:
    walks: dict[tuple[Stack, int, frozenset[Any]], Walk] = {}
    lists: dict[int, tuple[list[Any], Walk]] = {}  # those that `list(a_set)` has made, by id
    test = collection = 0  # the second is the number under which that test was collected
    is_late = False  # a function of the user's was running when the record began
    running: list[Any] = []  # the pytest plugin's `_Running`, while it calls a test


_counts: dict[int, int] = {}
_muted: set[int] = set()


def users_frames(frame: FrameType | None) -> list[FrameType]:
    """Innermost first, as far as a module's code, a library that calls them or a test runner."""
    frames: list[FrameType] = []
    while frame and not (frames and frames[-1].f_code.co_name == "<module>"):
        whose = author(frame.f_code, frame.f_globals)
        is_passed = whose == "standard" and package_of(frame) != "unittest"
        if whose == "user":
            frames.append(frame)
        elif frames and not (is_passed or str(frame.f_globals.get("__name__")).startswith(_STAND_INS)):
            break
        frame = frame.f_back
    return frames


def stack_of(frames: list[FrameType]) -> Stack:
    return tuple((str(frame.f_globals.get("__name__")), frame.f_lineno) for frame in frames)


def is_argument(held: Any, frame: FrameType) -> bool:
    """Whether a call was given this set, by itself or in a tuple, a list or a dict."""
    code, values = frame.f_code, frame.f_locals
    count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags & 0b1100).bit_count()  # * and **
    given = [values.get(name) for name in code.co_varnames[:count]]
    inner = gc.get_referents(*(each for each in given if type(each) in (tuple, list, dict)))
    return any(each is held for each in (*given, *inner))


def _is_steady(member: Any) -> bool:
    kind: Any = type(member)
    return all(map(_is_steady, member)) if kind is tuple else kind.__hash__ in _STEADY


def _is_plain(member: Any) -> bool:
    kind = type(member)
    if kind is tuple:
        return all(map(_is_plain, member))
    return kind in (str, bytes, int, float, bool, type(None)) or issubclass(kind, Enum)


def _responsible(held: Any, frame: FrameType) -> list[FrameType]:
    """The user's frames, if their code walks the set or has given it to the library that does."""
    called = None
    for _ in range(_DEEPEST):
        whose = author(frame.f_code, frame.f_globals)
        if whose == "user":
            return users_frames(frame) if called is None or is_argument(held, called) else []
        if whose == "mcheck" or package_of(frame) in REPORTERS or not frame.f_back:
            break
        called, frame = frame, frame.f_back
    return []


def _is_in_a_check(outermost: FrameType) -> bool:
    frame = outermost.f_back
    while frame and author(frame.f_code, frame.f_globals) == "standard":
        frame = frame.f_back
    is_ours = frame is not None and author(frame.f_code, frame.f_globals) == "mcheck"
    return is_ours and outermost.f_code.co_name != "<module>"


def _keep(kept: dict[Any, Any], key: Any, value: Any) -> None:
    kept.pop(key, None)
    kept[key] = value
    if len(kept) > _MOST_KEPT:
        del kept[next(iter(kept))]


def _note(held: Any, made: list[Any] | None, frame: FrameType, line: int) -> None:
    _counts[line] = count = _counts.get(line, 0) + 1
    if count >= _MOST_AT_A_LINE or author(frame.f_code, frame.f_globals) == "mcheck":
        _muted.add(line)
    frames = _responsible(held, frame)
    if (frames and _is_in_a_check(frames[-1])) or not (frames or made):
        return
    table = (set.__iter__ if isinstance(held, set) else frozenset.__iter__)(held)
    members = tuple(member for _, member in zip(range(_MOST_MEMBERS + 1), table, strict=False))
    if all(map(_is_steady, members)):
        return
    if len(members) > _MOST_MEMBERS or not all(map(_is_plain, members)):
        members = ()
    inner, outer = (frames[0], frames[-1]) if frames else (frame, frame)
    walk = Walk(stack_of(frames), members, inner.f_code, inner.f_lasti, outer.f_code, Record.test)
    if frames:
        _keep(Record.walks, (walk.stack, walk.offset, frozenset(members)), walk)
    if made and members:
        _keep(Record.lists, id(made), (made, walk))


def listen_again() -> None:
    """Hear from every line again, and let go of the lists that nobody else holds."""
    _counts.clear()
    _muted.clear()
    for address, entry in list(Record.lists.items()):
        if sys.getrefcount(entry[0]) <= 2:  # the entry's, and the argument
            Record.lists.pop(address, None)


def begin() -> None:
    try:
        from mcheck._native import watch_sets
    except ImportError:  # the first check will say so, and the tests that make none still run
        return
    holders: list[Any] = [set, frozenset]
    for cls in holders:
        holders += type.__subclasses__(cls)
    holders += [vars(cls)[name] for cls in (set, frozenset) for name in ("__iter__", "__repr__")]
    holders += [list, *list.__subclasses__(), vars(list)["__init__"]]
    frame: FrameType | None = sys._getframe()
    while frames := users_frames(frame):
        Record.is_late |= frames[0].f_code.co_name != "<module>"
        frame = frames[0].f_back
    watch_sets(holders, _note, _muted, Record.lists)
