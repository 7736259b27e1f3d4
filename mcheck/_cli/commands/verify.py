"""`mcheck verify`."""

from __future__ import annotations

from typing import Any

import click

from mcheck._cli.support import common


@click.command("verify")
@common.targets_argument
@common.set_option
@common.sweep_option
@common.json_option
@common.out_option
@click.option("--keep-going", is_flag=True, help="Find a shortest trace for each violated property.")
@common.search_options
@common.unconfined_option
@click.option("--profile", is_flag=True, help="Show what each step and property costs, and why.")
@click.option("--checkpoint", type=common.FILE, metavar="DIR", help="Save the search there as it goes.")
@click.option("--checkpoint-seconds", type=float, metavar="N", help="Save every N seconds.  [default: 60]")
@click.option("--resume", type=common.FILE, metavar="DIR", help="Go on from a checkpoint, and keep saving.")
@click.option("--workers", type=int, metavar="N", help="Share the search among N Dask workers.")
@click.option("--scheduler", metavar="ADDRESS", help="Use the workers of this Dask scheduler.")
def command(
    targets: tuple[str, ...],
    settings: tuple[str, ...],
    sweeps: tuple[str, ...],
    as_json: bool,
    out: str | None,
    **search: Any,
) -> int:
    """Check protocols, and show a shortest counterexample.

    Every protocol class that a FILE defines is checked, in order, unless its name starts with an underscore.
    """
    from mcheck._cli.support.batch import Batch
    from mcheck._cli.support.plan import out_folder, plan

    options, folder = common.make_options(search), out_folder(out)
    with common.report_stream(exclusive=as_json) as stream:
        return Batch(options, folder, stream, as_json).run(plan(targets, settings, sweeps))
