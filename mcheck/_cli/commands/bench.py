"""`mcheck bench`."""

from __future__ import annotations

from typing import Any

import click

from mcheck._cli.support import common

_DEFAULT_SECONDS = 60


@click.command("bench")
@common.targets_argument
@common.set_option
@common.sweep_option
@click.option("--repeat", type=click.IntRange(1), default=1, metavar="N", help="Time each variant N times.")
@common.json_option
@click.option("--markdown", is_flag=True, help="Print Markdown.")
@click.option("--plot", type=common.FILE, metavar="FILE", help="Plot growth against the last --sweep.")
@click.option("--baseline", type=common.FILE, metavar="FILE", help="Fail if worse than this earlier --json.")
@common.search_options
@common.unconfined_option
def command(
    targets: tuple[str, ...],
    settings: tuple[str, ...],
    sweeps: tuple[str, ...],
    repeat: int,
    as_json: bool,
    markdown: bool,
    plot: str | None,
    baseline: str | None,
    **search: Any,
) -> int:
    """Compare fixes side by side.

    Each variant is checked for every property, and then given the others' counterexamples. A long sweep is
    shown as bands. A broken variant may have no end of states, so without a --max option each run stops
    after 60 seconds. Only --baseline makes a violation exit with 1.
    """
    import shutil
    from pathlib import Path

    from mcheck._cli.comparing.compare import compare
    from mcheck._cli.support.plan import plan
    from mcheck._report.common.paint import Paint
    from mcheck._report.comparison import baseline as baselines
    from mcheck._report.comparison import plot as plots
    from mcheck._report.comparison import tables as comparison_text
    from mcheck._report.comparison.data import document

    if as_json and markdown:
        raise click.UsageError("--json and --markdown both choose the output. Keep one.")
    if plot and not sweeps:
        raise click.UsageError("--plot shows growth against a parameter, so it needs --sweep NAME=VALUES.")
    if all(value is None for name, value in search.items() if name.startswith("max_")):
        search["max_seconds"] = _DEFAULT_SECONDS
    options = common.make_options(search | {"keep_going": True})
    ending = plots.plot_ending(plot) if plot else ""
    earlier = None if baseline is None else baselines.load(baseline)
    with common.report_stream(exclusive=as_json or markdown) as stream:
        comparison = compare(plan(targets, settings, sweeps), options, repeat)
        if earlier is not None and not comparison.interrupted:
            comparison.regressions = baselines.regressions(earlier, comparison)
        if as_json or markdown:
            report = (document if as_json else comparison_text.markdown)(comparison)
        else:
            width = shutil.get_terminal_size((120, 24)).columns
            report = comparison_text.text(comparison, Paint.for_stream(stream), width)
        print(report, file=stream, flush=True)
    if plot:
        from mcheck._report.export.save import write

        swept = sweeps[-1].partition("=")[0].strip()
        click.echo(f"wrote {write(Path(plot), plots.plot(comparison, swept, ending))}", err=True)
    return comparison.status()
