"""Colour for terminals. All text that is printed passes through here, and comes out inert."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any, TextIO

import click

from mcheck._report.common.wording import inert

_STYLES: dict[str, dict[str, Any]] = {
    "bold": {"bold": True},
    "dim": {"dim": True},
    "bad": {"bold": True, "fg": "red"},
    "good": {"bold": True, "fg": "green"},
    "warn": {"bold": True, "fg": "yellow"},
    "fault": {"bold": True, "fg": "magenta"},
    "red": {"fg": "red"},
    "new": {"fg": "green"},
    "event": {"fg": "cyan"},
    "yellow": {"fg": "yellow"},
}


@dataclass(frozen=True)
class Paint:
    """Call it with some text and the name of a style."""

    colour: bool = False

    @classmethod
    def for_stream(cls, stream: TextIO) -> Paint:
        if os.environ.get("NO_COLOR"):
            return cls(False)
        forced = os.environ.get("FORCE_COLOR", "") not in ("", "0")
        return cls(forced or (stream.isatty() and os.environ.get("TERM") != "dumb"))

    def __call__(self, text: str, style: str = "") -> str:
        text = inert(text)
        return click.style(text, **_STYLES[style]) if self.colour and style and text else text


PLAIN = Paint()
