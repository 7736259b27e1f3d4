"""Refuses a look at the traceback of an exception that has come out of a state, which keeps no frames."""

from __future__ import annotations

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from mcheck._engines.graph.tracking.trials import Execution, LibraryCall
from mcheck._runtime.execution import current, refuse
from mcheck._runtime.origins import REPORTERS, origin, package_of
from mcheck._runtime.places import step_frames

_BUILT_IN = vars(BaseException)["__traceback__"]


def _read(error: BaseException) -> Any:
    run, traceback = current.get(), _BUILT_IN.__get__(error)
    if isinstance(run, Execution) and _is_copied(run, error, traceback) and _could_use_it(sys._getframe(1)):
        refuse(
            f"uses the __traceback__ of a {type(error).__name__} that is in the state, which keeps none. "
            "Take what is needed from it where it is caught, as traceback.format_exception() does, and keep "
            "that."
        )
    return traceback


def _is_copied(run: Execution, error: BaseException, traceback: object) -> bool:
    """The machine keeps no traceback either, and leaves the step to Python if a call is refused."""
    is_the_machines = traceback is None and type(run) is LibraryCall
    return is_the_machines or id(error) in run.copied_errors or id(error) in run.codec.known


def _could_use_it(reader: FrameType) -> bool:
    """The rest of the standard library only passes one on, and what is logged or printed is no state."""
    if package_of(reader) != "traceback" and origin(reader.f_code.co_filename) in ("mcheck", "standard"):
        return False
    return not any(
        package_of(frame) in REPORTERS
        or (
            package_of(frame) == "traceback"
            and frame.f_locals.get("file", 0) in (None, sys.stdout, sys.stderr)
        )
        for frame in step_frames(reader)
    )


def _install(descriptor: object) -> None:
    (namespace,) = gc.get_referents(vars(BaseException))
    namespace["__traceback__"] = descriptor
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(BaseException))


@contextmanager
def watching_tracebacks() -> Iterator[None]:
    _install(property(_read, _BUILT_IN.__set__, _BUILT_IN.__delete__))
    try:
        yield
    finally:
        _install(_BUILT_IN)
