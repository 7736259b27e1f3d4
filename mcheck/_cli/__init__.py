"""The `mcheck` command."""

from __future__ import annotations

import atexit
import errno
import gc
import os
import sys
from typing import Any

import click

from mcheck._cli.commands import bench, explore, graph, new, render, replay, simulate, verify
from mcheck._cli.support.common import complain

_ERROR, _INTERRUPTED, _CLOSED_PIPE = 2, 3, 141
_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF)


def _discard(*streams: int) -> None:
    """Python would complain again when it flushes these at exit."""
    for stream in streams:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


class _Commands(click.Group):
    """Turns every way in which a command can end into a message and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0].partition("::")[0].endswith(".py") and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}. To check it, run: mcheck verify {args[0]}")
        if args[0] in ("check", "run", "test") and not ctx.resilient_parsing:
            ctx.fail(f"No such command {args[0]!r}. To check a protocol, run: mcheck verify FILE")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        """Exit with the status that the command returns. Nothing but a violation may exit with 1."""
        from mcheck._runtime.errors import ModelError

        try:
            status = super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except ModelError as error:
            complain(str(error))
            status = _ERROR
        except KeyboardInterrupt:
            click.echo("\nincomplete: stopped by Ctrl-C", err=True)
            status = _INTERRUPTED
        except BrokenPipeError:
            _discard(1, 2)
            status = _CLOSED_PIPE
        except Exception as error:
            if isinstance(error, OSError) and error.errno in _CANNOT_WRITE:
                _discard(1)
                complain(f"Cannot write {error.filename or 'the output'}: {error.strerror}.")
                ctx.exit(_ERROR)
            import traceback

            complain(f"mcheck itself failed. Please report this.\n{traceback.format_exc()}")
            status = _ERROR
        ctx.exit(int(status or 0))


@click.group("mcheck", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mcheck", message="mcheck %(version)s")
def cli() -> None:
    """Check every schedule of a protocol written in plain Python.

    \b
    Exit status: 0 all as expected, 1 a violation or a control that was
    not caught, 2 a wrong call or a model error, 3 incomplete.
    """


for _module in (new, verify, replay, render, explore, bench, graph, simulate):
    cli.add_command(_module.command)


def main() -> None:
    if sys.stdout is None:
        complain("Cannot write the output: it is closed.")
        sys.exit(_ERROR)
    gc.set_threshold(20_000)  # a search makes many objects and few cycles
    atexit.register(gc.freeze)  # which spares Python a last collection
    cli(prog_name="mcheck")
