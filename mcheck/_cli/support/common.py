"""What the commands share: their options, and the two output streams."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

import click

if TYPE_CHECKING:
    from mcheck._engines.options import Options

_Command = TypeVar("_Command", bound=Callable[..., Any])

FILE = click.Path(readable=False)  # completed by the shell; whoever opens it reports what is wrong

targets_argument = click.argument("targets", nargs=-1, required=True, type=FILE, metavar="FILE[::Class]...")
target_argument = click.argument("target", type=FILE, metavar="FILE[::Class]")
set_option = click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="A parameter: a Python literal, or text."
)
sweep_option = click.option(
    "--sweep", "sweeps", multiple=True, metavar="NAME=VALUES", help="Run for each of 0..100, or of a,b,c."
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document and nothing else."
)
out_option = click.option(
    "--out", type=FILE, metavar="DIR", help="Where traces and diagrams go.  [default: mcheck-out]"
)

unconfined_option = click.option(
    "--unconfined", is_flag=True, help="Run a scenario even where the kernel cannot keep it from the world."
)

# Each is passed to the command under the name of its field in Options.
_SEARCH_OPTIONS = [
    click.option("--no-symmetry", "symmetry", flag_value=False, default=True, help="Do not merge renamings."),
    click.option("--threads", type=int, metavar="N", help="Search with N threads."),
    click.option("--max-states", type=int, metavar="N", help="Stop, incomplete, at N states."),
    click.option("--max-depth", type=int, metavar="N", help="Stop, incomplete, at N steps."),
    click.option("--max-seconds", type=float, metavar="N", help="Stop, incomplete, after N seconds."),
    click.option("--max-memory", metavar="SIZE", help="Stop, incomplete, at a size such as 500M or 2G."),
]


def search_options(command: _Command) -> _Command:
    """Add the search options. Take them as `**search` and pass them to `make_options`."""
    for option in reversed(_SEARCH_OPTIONS):
        command = option(command)
    return command


def make_options(search: dict[str, Any]) -> Options:
    from mcheck._engines.options import Options

    return Options(**{name: value for name, value in search.items() if value is not None})


def complain(message: str) -> None:
    """Print an error on standard error."""
    from mcheck._report.common.paint import Paint
    from mcheck._report.common.wording import inert_lines
    from mcheck._runtime.masking import mask

    label = Paint.for_stream(sys.stderr)("error:", "bad")
    print(label, "\n".join(inert_lines(mask(message))), file=sys.stderr, flush=True)


@contextmanager
def report_stream(*, exclusive: bool = False) -> Iterator[TextIO]:
    """Standard output. If `exclusive`, whatever anyone else writes there goes to standard error.

    The descriptor is never given back: C buffers and exit handlers are flushed after the command ends.
    """
    stream: TextIO = sys.stdout
    real = stream is sys.__stdout__
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    if not exclusive:
        yield stream
    elif not real:
        with redirect_stdout(sys.stderr):
            yield stream
    else:
        stream.flush()
        with open(os.dup(1), "w", encoding="utf-8") as private, redirect_stdout(sys.stderr):
            os.dup2(2, 1)
            yield private
