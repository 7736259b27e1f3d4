"""Records where the user's code walks a set or takes a hash that follows PYTHONHASHSEED, and changes neither.

It begins when mcheck is imported, since a scenario may later be given what such a walk has made.
"""

from __future__ import annotations

import builtins
import gc
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Collection, Hashable
from enum import Enum
from itertools import islice
from types import BuiltinFunctionType, CodeType, FrameType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

from mcheck._runtime.origins import REPORTERS, author, is_users_module, package_of

_MOST_AT_A_SITE = 32  # in one test, or between two checks. After those, only the members are gathered
_MOST_MEMBERS = 1000
_MOST_KEPT = 2048  # walks with their members, of the user's sets and of libraries' own
_MOST_PARTS = 300  # of a call's arguments, among which a set is looked for
_STAND_INS = "mcheck._engines.scenario.system."  # for parts of Python, such as the event loop, in a fork
# What pytest's hooks walk is not for the script that started it, and what a notebook displays is only shown.
_KEEP_NO_ORDER = REPORTERS | {"pluggy", "IPython", "ipykernel"}
_HOLDERS = tuple, list, dict, OrderedDict, defaultdict, deque, SimpleNamespace
_STEADY = (int.__hash__, float.__hash__, object.__hash__)

Stack: TypeAlias = tuple[tuple[str, int], ...]  # the module and the line of each of the user's frames


class Walk(NamedTuple):
    stack: Stack  # innermost first
    members: Collection[Any]  # none if to keep them could keep an object of the user's alive
    code: CodeType  # the innermost
    offset: int
    outermost: CodeType
    test: int  # the number of the test that was running, or of the function that was being collected, or 0
    is_users: bool  # or else a library has walked a set that the call did not give it
    stands_for_more: bool = False  # for all the later walks at its site, from whichever stack


class Record:
    walks: dict[Hashable, Walk] = {}
    of_libraries: dict[Hashable, Walk] = {}
    older: dict[Hashable, Walk] = {}  # the user's, once there is no room for their members
    test = collection = 0  # the second is the number under which that test was collected
    is_late = False  # a function of the user's has run while there was no record
    is_paused = False
    first_lines: dict[str, int] = {}  # by file: the first line that ran once the record had begun
    running: list[Any] = []  # the pytest plugin's `_Running`, while it calls a test


_counts: dict[int, int] = {}
_muted: dict[int, set[Any] | None] = {}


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


def _holds_data(obj: Any) -> bool:
    kind = type(obj)
    return kind in _HOLDERS or (is_users_module(str(kind.__module__)) and not issubclass(kind, type))


def is_argument(held: Any, frame: FrameType) -> bool:
    """Whether a call was given this set, by itself or inside containers and objects of the user's classes."""
    code, values = frame.f_code, frame.f_locals
    count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags & 0b1100).bit_count()  # * and **
    found = [values.get(name) for name in code.co_varnames[:count]]
    for each in found:
        if each is held:
            return True
        if len(found) < _MOST_PARTS and _holds_data(each):
            found += filter(gc.is_tracked, gc.get_referents(each))
    return False


def _is_steady(member: Any) -> bool:
    kind: Any = type(member)
    return all(map(_is_steady, member)) if kind is tuple else kind.__hash__ in _STEADY


def _is_plain(member: Any) -> bool:
    kind = type(member)
    if kind is tuple:
        return all(map(_is_plain, member))
    return kind in (str, bytes, int, float, bool, type(None)) or issubclass(kind, Enum)


def _responsible(frame: FrameType | None) -> tuple[list[FrameType], FrameType | None]:
    """The user's frames that have led here, and that of the library which they have called, if any."""
    called = None
    while frame:
        whose = author(frame.f_code, frame.f_globals)
        if whose == "user":
            frames = users_frames(frame)
            return [] if _is_in_a_check(frames[-1]) else frames, called
        if whose == "mcheck" or package_of(frame) in _KEEP_NO_ORDER:
            break
        called, frame = frame, frame.f_back
    return [], None


def _is_in_a_check(outermost: FrameType) -> bool:
    frame = outermost.f_back
    while frame and author(frame.f_code, frame.f_globals) == "standard":
        frame = frame.f_back
    is_ours = frame is not None and author(frame.f_code, frame.f_globals) == "mcheck"
    return is_ours and outermost.f_code.co_name != "<module>"


def _keep(key: Hashable, walk: Walk) -> None:
    kept = Record.walks if walk.is_users else Record.of_libraries
    kept.pop(key, None)
    kept[key] = walk
    if len(kept) > _MOST_KEPT and (oldest := kept.pop(next(iter(kept)))).is_users:
        Record.older[oldest.stack, oldest.offset] = oldest._replace(members=(), stands_for_more=False)


def _members(held: Any) -> tuple[Any, ...]:
    table = (set.__iter__ if isinstance(held, set) else frozenset.__iter__)(held)
    return tuple(islice(table, _MOST_MEMBERS + 1))


def _note(subject: Any, frame: FrameType, site: int) -> None:
    """`subject` is a set that is walked, or else what `hash` is given."""
    whose, is_set = author(frame.f_code, frame.f_globals), issubclass(type(subject), set | frozenset)
    if whose == "mcheck" or frame.f_code.co_name == "__hash__" or not (is_set or whose == "user"):
        _muted[site] = None
        return
    _counts[site] = count = _counts.get(site, 0) + 1
    members = _members(subject) if is_set else (subject,)
    is_last, is_steady = count >= _MOST_AT_A_SITE, all(map(_is_steady, members))
    frames, called = _responsible(frame) if is_last or not is_steady else ([], None)
    if is_last:
        _muted[site] = set() if frames else None
    if not frames:
        return
    if not is_set or len(members) > _MOST_MEMBERS or not all(map(_is_plain, members)):
        members = ()
    inner, is_users = frames[0], called is None or is_argument(subject, called)
    walk = Walk(
        stack_of(frames), members, inner.f_code, inner.f_lasti, frames[-1].f_code, Record.test, is_users
    )
    if not is_steady:
        _keep((walk.stack, walk.offset, frozenset(members)), walk)
    if (heard := _muted.get(site)) is not None:
        _keep(id(heard), walk._replace(members=heard, stands_for_more=True))


def listen_again() -> None:
    _counts.clear()
    _muted.clear()


def _watch(*, is_on: bool) -> None:
    try:
        from mcheck._native import watch_sets
    except ImportError:  # the first check will say so, and the tests that make none still run
        return
    holders: list[Any] = [set, frozenset, list, BuiltinFunctionType]
    for cls in holders:
        holders += type.__subclasses__(cls)
    holders += [vars(cls)[name] for cls in (set, frozenset) for name in ("__iter__", "__repr__")]
    holders += [vars(list)["__init__"], vars(BuiltinFunctionType)["__hash__"]]
    watch_sets(holders, _note if is_on else None, _muted, builtins)
    Record.is_paused = not is_on


def pause() -> None:
    """For a project that shows no sign of using mcheck."""
    _watch(is_on=False)


def resume() -> None:
    if Record.is_paused:
        Record.is_late = True
        _watch(is_on=True)


def begin() -> None:
    scopes = [vars(each) for each in list(sys.modules.values()) if type(each) is ModuleType]
    Record.first_lines = {str(scope.get("__file__")): sys.maxsize for scope in scopes}
    cells = (cell_name(number) for scope in scopes for number in range(len(scope.get("_ih", ())) - 1))
    Record.first_lines |= dict.fromkeys(cells, sys.maxsize)
    frame: FrameType | None = sys._getframe()
    while frames := users_frames(frame):
        Record.is_late |= frames[0].f_code.co_name != "<module>"
        Record.first_lines[frames[0].f_code.co_filename] = frames[0].f_lineno
        frame = frames[0].f_back
    _watch(is_on=True)


def cell_name(number: int) -> str:
    """What stands for the file of a notebook's cell."""
    return f"<cell {number}>"
