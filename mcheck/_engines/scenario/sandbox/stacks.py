"""Where an execution was when it died or was ended, from the stack that `faulthandler` wrote for it.

That needs neither the interpreter's lock nor any help from the thread, so it works in the midst of C code.
"""

from __future__ import annotations

import os
import re
import signal
from typing import NamedTuple

from mcheck._engines.scenario.steps import Line
from mcheck._runtime.origins import library_among, origin

DUMP_SIGNAL = signal.SIGVTALRM  # it makes an execution write its stack, and then ends it
_LONGEST_DUMP = 1 << 17  # bytes. `faulthandler` writes at most 100 frames of 1,000 characters


class Stack(NamedTuple):
    line: Line | None  # the innermost of the user's
    library: str | None  # that the user's code had called


def text(descriptor: int) -> str:
    return os.pread(descriptor, _LONGEST_DUMP, 0).decode("unicode_escape", "replace")


def take(descriptor: int) -> Stack:
    """Read the file that stacks are written to, and empty it for the next."""
    dump = text(descriptor)
    os.ftruncate(descriptor, 0)
    lines = [(file, int(line)) for file, line in re.findall(r'File "(.*)", line (\d+)', dump)]
    # The stack goes on through mcheck into the caller, which may be the user's too.
    calls = re.findall(r'File ".*", line \d+ in (.*)', dump)
    del lines[calls.index("call_user_code") if "call_user_code" in calls else len(lines) :]
    line = next((line for line in lines if origin(line[0]) == "user" and line[0] != "<string>"), None)
    return Stack(line, library_among(file for file, _ in lines))
