"""Colour for terminals. All text that is printed passes through here, and comes out inert."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TextIO

from mcheck._report.wording import inert

_CODES = {
    "bold": "1",
    "dim": "2",
    "bad": "1;31",
    "red": "31",
    "good": "1;32",
    "warn": "1;33",
    "fault": "1;35",
}
_CODES |= {"new": "32", "event": "36", "yellow": "33"}


@dataclass(frozen=True)
class Paint:
    colour: bool = False

    @classmethod
    def for_stream(cls, stream: TextIO) -> Paint:
        if os.environ.get("NO_COLOR"):
            return cls(False)
        forced = os.environ.get("FORCE_COLOR", "") not in ("", "0")
        return cls(forced or (stream.isatty() and os.environ.get("TERM") != "dumb"))

    def __call__(self, text: str, style: str = "") -> str:
        text = inert(text)
        return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if self.colour and style and text else text


PLAIN = Paint()
