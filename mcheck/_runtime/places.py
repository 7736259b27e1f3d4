"""Names places in the user's code, for messages and traces."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, TracebackType
from typing import Any

from mcheck._runtime.masking import mask
from mcheck._runtime.origins import author, is_users, origin


def call_user_code(body: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """Every execution is called through here, so that this frame marks where its stack begins."""
    return body(*arguments)


def step_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """The frames of the execution that this frame is part of, innermost first."""
    while frame is not None and frame.f_code is not call_user_code.__code__:
        yield frame
        frame = frame.f_back


def code_of(function: object) -> CodeType | None:
    """The code that the user wrote for a function, under any decorators."""
    for _ in range(100):
        if not hasattr(function, "__wrapped__"):
            break
        function = function.__wrapped__
    return getattr(function, "__code__", None)


def def_line(code: CodeType) -> int:
    """The line of the `def` itself, past its decorators."""
    for line in range(code.co_firstlineno, code.co_firstlineno + 40):
        text = linecache.getline(code.co_filename, line).lstrip()
        if text.startswith((f"def {code.co_name}", f"async def {code.co_name}")):
            return line
    return code.co_firstlineno


def place(filename: str, line: int) -> str:
    """`file.py:14`, relative to the working directory when the file is inside it."""
    try:
        return f"{filename.removeprefix(os.getcwd() + os.sep)}:{line}"
    except OSError:
        return f"{filename}:{line}"


def place_of(function: object) -> str:
    code = code_of(function)
    return place(code.co_filename, def_line(code)) if code else "built in"


def _best(lines: list[tuple[str, int]]) -> tuple[str, int] | None:
    for wanted in ("user", "installed"):
        for filename, line in lines:
            if origin(filename) == wanted and not filename.startswith("<string"):
                return filename, line
    return next((found for found in lines if origin(found[0]) == "user"), None)


def user_line(frame: FrameType | None = None) -> tuple[str, int] | None:
    """The innermost line of the user's code in the step that is running."""
    frame = frame or sys._getframe(1)
    for each in step_frames(frame):
        if is_users(each.f_code.co_filename) and author(each.f_code, each.f_globals) == "user":
            return each.f_code.co_filename, each.f_lineno
    return _best([(each.f_code.co_filename, each.f_lineno) for each in step_frames(frame)])


def raising_line(traceback: TracebackType | None) -> tuple[str, int] | None:
    """The innermost line of the user's code in a traceback."""
    lines = []
    while traceback:
        lines.append((traceback.tb_frame.f_code.co_filename, traceback.tb_lineno))
        traceback = traceback.tb_next
    return _best(lines[::-1])


def user_traceback(error: BaseException) -> str:
    """The traceback as Python would print it, without mcheck's own frames and without secrets."""
    import traceback

    report = traceback.TracebackException.from_exception(error)
    pending = [report]
    while pending:
        part = pending.pop()
        part.stack[:] = [
            traceback.FrameSummary(frame.filename, frame.lineno, frame.name)
            for frame in part.stack
            if origin(frame.filename) != "mcheck"
        ]
        pending += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    return mask("".join(report.format()).rstrip())
