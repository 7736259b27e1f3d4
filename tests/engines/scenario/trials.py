"""For tests that find out by trial what Python's own functions do: a safe place to call them, and a way to
compare what comes out. Nothing here uses the engine.
"""

import contextlib
import importlib.util
import io
import multiprocessing
import os
import queue
import re
import resource
import sys
import tempfile
import traceback
import warnings
import weakref
from asyncio import CancelledError
from collections import deque
from collections.abc import Iterator, MappingView
from contextvars import Context
from itertools import islice
from types import FunctionType, MappingProxyType, ModuleType

import psutil

_MEMORY = 2**27  # bytes. A list that is extended by its own iterator takes all that there are
SCRATCH_FILE = "scratch"  # the one name that a trial may open
_HARMLESS = (
    *("builtins.id", "builtins.input", "builtins.breakpoint", "compile", "exec", "array.__new__"),
    *("object.__", "code.__new__", "function.__new__", "sys._getframe", "sys.setprofile"),
    *("_thread.start_", "cpython.PyThreadState_", "sys.unraisablehook", "time.sleep"),
)
rejected = []  # the events that the audit hook has refused


def _audit(event, arguments):
    if not event.startswith(_HARMLESS) and not (event == "open" and arguments[0] == SCRATCH_FILE):
        rejected.append(event)
        raise PermissionError(f"a trial may not cause {event}")


def confined(function, *arguments, seconds=600):
    """Call a function in a child, in an empty folder, where all audit events but a few harmless ones fail."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def work():
        os.chdir(folder)
        for descriptor in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        limit = psutil.Process().memory_info().data + _MEMORY
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
        warnings.simplefilter("ignore")
        sys.addaudithook(_audit)
        try:
            theirs.send((function(*arguments), None))
        except BaseException as error:
            lines = [
                f"{frame.f_code.co_name}:{line}" for frame, line in traceback.walk_tb(error.__traceback__)
            ]
            theirs.send((None, f"{error!r} in {lines}"))

    with tempfile.TemporaryDirectory() as folder, ours:
        with theirs:
            (child := context.Process(target=work)).start()
        try:
            assert ours.poll(seconds), "the trials have not ended"
            result, failure = ours.recv()
        finally:
            child.kill()
            child.join()
    assert not failure, failure
    return result


@contextlib.contextmanager
def imported(path, text):
    """A module with this text, in a file, from which the engine can give it hooks."""
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
        yield module
    finally:
        del sys.modules[path.stem]


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except (Exception, CancelledError) as error:
        return type(error)


def describe(value, depth=6):
    """All that can be seen of a value, as text with no address in it. This uses up iterators and queues."""
    kind = type(value)
    if kind in (int, bool, float) or value is None:
        return repr(value)
    if kind in weakref.ProxyTypes:
        return describe(attempt(lambda: value.__reduce_ex__.__self__), depth)
    if isinstance(value, type):
        return f"{value.__name__} {vars(value).get('n', '')}".strip()
    if not depth or kind in (FunctionType, ModuleType):
        return kind.__name__
    parts = attempt(_parts, value)
    if isinstance(parts, type):
        return f"{kind.__name__} that raises {parts.__name__}"
    if parts is None:
        return re.sub(r"0x[0-9a-f]{6,}", "", str(attempt(repr, value)))
    return f"{kind.__name__}({', '.join([describe(part, depth - 1) for part in parts])})"


def _parts(value):
    if isinstance(value, dict | MappingProxyType | Context):
        return [item for item in value.items() if item[0] != "__builtins__"]  # which `eval` adds
    if isinstance(value, set | frozenset):
        members = attempt(sorted, value)
        return sorted(value, key=repr) if members is TypeError else members
    if isinstance(value, list | tuple | deque | MappingView):
        return list(value)
    if isinstance(value, io.IOBase):
        return [attempt(value.tell), attempt(lambda: (value.seek(0), value.read()))]
    if isinstance(value, Iterator):
        members = []
        return [attempt(members.extend, islice(value, 8)), *members]
    if isinstance(value, queue.SimpleQueue):
        return [value.get() for _ in range(value.qsize())]
    if hasattr(value, "digest"):
        return [attempt(value.digest), attempt(value.digest, 4)]
    if hasattr(value, "getstate"):
        return [hash(value.getstate()[-9:])]
    if hasattr(type(value), "cache_info"):
        return [type(value).cache_info(value)]
    if getattr(value, "__dict__", None):
        return [vars(value)]
    return None
