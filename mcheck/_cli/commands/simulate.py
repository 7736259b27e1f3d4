"""`mcheck simulate`."""

from __future__ import annotations

from functools import partial
from typing import Any

import click

from mcheck._cli.support import common


@click.command("simulate")
@common.targets_argument
@common.set_option
@common.json_option
@common.out_option
@click.option("--seed", type=int, metavar="S", help="Repeat an earlier simulation.  [default: a new seed]")
@click.option("--runs", type=int, metavar="N", help="How many walks to take.  [default: 10000]")
@click.option(
    "--depth",
    type=int,
    metavar="N",
    help=(
        "The most steps in a walk, or for a scenario the orderings that a bug may need.  [default: 100, or 3]"
    ),
)
@click.option("--keep-going", is_flag=True, help="Look for a trace for each property.")
@click.option("--max-seconds", type=float, metavar="N", help="Stop after N seconds.")
@click.option("--max-memory", metavar="SIZE", help="Stop at a size such as 500M or 2G.")
@common.unconfined_option
def command(
    targets: tuple[str, ...],
    settings: tuple[str, ...],
    as_json: bool,
    out: str | None,
    seed: int | None,
    runs: int | None,
    depth: int | None,
    **search: Any,
) -> int:
    """Look for a violation along random schedules.

    For a protocol with too many states to verify. Finding nothing is incomplete, never a pass.
    """
    from mcheck._cli.support.batch import Batch
    from mcheck._cli.support.plan import out_folder, plan
    from mcheck._engines.choice import simulate
    from mcheck._engines.options import RUNS, Walks, new_seed

    walks = Walks(new_seed() if seed is None else seed, RUNS if runs is None else runs, depth)
    options, folder = common.make_options(search), out_folder(out)
    with common.report_stream(exclusive=as_json) as stream:
        batch = Batch(options, folder, stream, as_json, engine=partial(simulate, walks=walks))
        return batch.run(plan(targets, settings))
