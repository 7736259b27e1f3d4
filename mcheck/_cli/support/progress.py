"""The live line that shows a search's progress on a terminal."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mcheck._engines.options import Progress
from mcheck._report.common.wording import clip, inert

if TYPE_CHECKING:
    from rich.live import Live

_QUIET_SECONDS = 0.3  # a search that ends sooner shows nothing, and never imports rich


@contextmanager
def progress_line(title: str, *, at_once: bool = False) -> Iterator[Callable[[Progress], None] | None]:
    """The callback for a search, or None when either stream is piped. The line is gone on exit.

    `at_once` shows the title without delay, for one of many runs that are each too short to show.
    """
    if not (sys.stdout.isatty() and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        yield None
        return
    live: Live | None = None
    terminal = sys.stderr
    if at_once:
        print(clip(inert(title), shutil.get_terminal_size().columns - 1), end="\r", file=terminal, flush=True)

    def update(progress: Progress) -> None:
        nonlocal live
        if progress.seconds < _QUIET_SECONDS:
            return
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        if live is None:
            plain = bool(os.environ.get("NO_COLOR"))
            live = Live(
                console=Console(file=terminal, color_system=None if plain else "auto"),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            live.start()
        figures = (
            f"  {progress.states:,} states, {progress.states / progress.seconds:,.0f}/s, "
            f"depth {progress.depth}, {progress.memory / 2**20:,.0f} MB, {progress.seconds:.0f} s"
            + (f"; {inert(progress.remark)}" if progress.remark else "")
        )
        name = Text(inert(title))
        name.truncate(max(12, live.console.width - len(figures) - 1), overflow="ellipsis")
        name.stylize("bold")
        live.update(Text.assemble(name, figures, no_wrap=True, overflow="ellipsis"), refresh=True)

    try:
        yield update
    finally:
        if live is not None:
            live.stop()
        if at_once:
            print("\x1b[K", end="", file=terminal, flush=True)
