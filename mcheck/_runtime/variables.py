"""Reads a frame's local variables without keeping their values alive."""

from __future__ import annotations

import sys
from inspect import CO_OPTIMIZED
from types import FrameType
from typing import Any

_OURS_ALONE = 3  # references to a snapshot: the frame's, our variable and the argument of `getrefcount`


def variables_of(frame: FrameType) -> dict[str, Any]:
    """Before 3.13, `f_locals` is a snapshot that stays on the frame, and would outlast a `del`."""
    held, code = frame.f_locals, frame.f_code
    copy = dict(held)
    # In a module or a class body it is the real namespace. And the code may hold it, from `locals()`.
    if type(held) is dict and code.co_flags & CO_OPTIMIZED and sys.getrefcount(held) <= _OURS_ALONE:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            held.pop(name, None)
    return copy
