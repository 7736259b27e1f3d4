"""The state that Python keeps in its modules, and which of it is no business of a scenario's."""

from __future__ import annotations

import asyncio
import concurrent.futures.thread
import dis
import logging
import sys
import threading
from contextlib import suppress
from types import BuiltinFunctionType, FrameType, FunctionType, MethodType
from typing import Any

from mcheck import _native
from mcheck._engines.scenario.memory.objects import GENERATOR_FRAMES, Nature, nature
from mcheck._engines.scenario.memory.roles import by_file, role_of
from mcheck._engines.scenario.memory.unwatched import Listener
from mcheck._engines.scenario.world.kernel import world
from mcheck._runtime.origins import module_origin

# A function of a module in C counts as a change to that module's state, except in these. The first have no
# state that a caller can change, and what the others do is scheduled in `system/`.
STATELESS_MODULES = """
    _bisect _collections _functools _hashlib _heapq _json _md5 _operator _pickle _sha1 _sha2 _sha256
    _sha512 _sre _stat _statistics _string _struct _typing _weakref binascii builtins cmath itertools math
    unicodedata zlib
"""
_SCHEDULED_MODULES = "_asyncio _contextvars _io _sqlite3 _thread fcntl io posix select time"
_WITHOUT_STATE = {*STATELESS_MODULES.split(), *_SCHEDULED_MODULES.split()}
_ABOUT_THIS_THREAD = (sys._getframe, sys.exc_info, sys.exception, sys.intern)

# The numbers that `native/scenario/scenario.h` has for the natures.
_INERT, _CHANNEL, _HOLDER, _COMPARABLE, _OPAQUE, _EXTENSION = range(6)
_NUMBERS: dict[Nature, int] = {
    "inert": _INERT,
    "channel": _CHANNEL,
    "code": _HOLDER,
    "holder": _HOLDER,
    "instance": _COMPARABLE,
    "container": _COMPARABLE,
    "comparable": _COMPARABLE,
    "generator": _OPAQUE,
    "opaque": _OPAQUE,
    "extension": _EXTENSION,
}
_INSTRUCTIONS = {"CALL": 1, "CALL_KW": 1, "CALL_FUNCTION_EX": 1, "IMPORT_NAME": 2}  # as in `profile.c`


def keeps_state(function: BuiltinFunctionType) -> bool:
    """For a function of a module in C."""
    module: Any = function.__self__
    if module.__name__ == "_codecs":
        return not function.__name__.endswith(("encode", "decode", "lookup"))
    return module.__name__ not in _WITHOUT_STATE and not any(function is each for each in _ABOUT_THIS_THREAD)


def _classify(subject: Any) -> tuple[int, bool, int]:
    if type(subject) is not BuiltinFunctionType:
        return _NUMBERS[nature(subject)], bool(subject.__dictoffset__), subject.__basicsize__
    if module_origin(subject.__self__) not in ("standard", "mcheck"):
        return _EXTENSION, False, 0
    return _OPAQUE if keeps_state(subject) else _INERT, False, 0


def prepare() -> None:
    """Call this once in the fork server."""
    names = world.names
    _native.stop_recycling()
    _native.start_numbering(
        _classify, names.origins, names.escaped, FunctionType, MethodType, FrameType, GENERATOR_FRAMES
    )
    instructions = bytes(_INSTRUCTIONS.get(name, 0) for name in dis.opname[:256])
    _native.start_following(Listener(), role_of, by_file, instructions, lambda *_: None)
    tasks = [vars(asyncio.tasks).get(name) for name in ("_all_tasks", "_scheduled_tasks")]
    threads = vars(threading)["_dangling"], concurrent.futures.thread._threads_queues
    for registry in filter(lambda each: each is not None, (sys.modules, *tasks, *threads)):
        _native.ignore(registry)
    # Every logger leads to this, and from there to all the others, though it never looks at them.
    _native.ignore(logging.Logger.manager.loggerDict, True)
    # A logger fills a cache as it is first used. Two threads or tasks that log would race to do so.
    for logger in (logging.root, *logging.Logger.manager.loggerDict.values()):
        if type(logger) in (logging.Logger, logging.RootLogger):
            for level in logging.getLevelNamesMapping().values():
                logger.isEnabledFor(level)  # type: ignore[union-attr]
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(OSError, ValueError, AttributeError):
            stream.fileno()  # type: ignore[union-attr]
            _native.ignore(stream)  # what is printed there is never read
