"""Sets aside a test's mocks of the functions that the sandbox needs, and gives them to each execution.

Under `mock.patch("os.unlink")` or `mock_open`, a folder would otherwise not be put back as it was.
"""

from __future__ import annotations

import builtins
import io
import os
import select
import shutil
import signal
import socket
import tempfile
import threading
import time
from pathlib import Path
from types import BuiltinFunctionType, FunctionType
from typing import Any

from mcheck._runtime.origins import is_standard_module

_REAL = [
    (holder, name, value)
    for holder in (builtins, io, os, os.path, select, shutil, signal, socket, tempfile, threading, time, Path)
    for name, value in vars(holder).items()
    if isinstance(value, BuiltinFunctionType | FunctionType | type) and not name.startswith("_")
    if is_standard_module(str(value.__module__))
]
_set_aside: list[tuple[Any, str, Any]] = []


def set_aside() -> None:
    for holder, name, real in _REAL:
        if (mock := vars(holder).get(name, real)) is not real:
            _set_aside.append((holder, name, mock))
            setattr(holder, name, real)


def put_back() -> None:
    while _set_aside:
        setattr(*_set_aside.pop())
