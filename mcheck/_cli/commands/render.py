"""`mcheck render`."""

from __future__ import annotations

import click

from mcheck._cli.support import common


@click.command("render")
@click.argument("trace", type=common.FILE)
@click.option(
    "-o", "--output", "outputs", multiple=True, type=common.FILE, metavar="FILE", help="Write FILE."
)
@click.option("--view", type=click.Choice(["states", "sequence", "graph"]), help="Which diagram to draw.")
@click.option("--branches", is_flag=True, help="Also draw the steps that were not taken.")
def command(trace: str, outputs: tuple[str, ...], view: str | None, branches: bool) -> None:
    """Draw a saved trace.

    The ending of FILE picks the format: .svg, .png, .pdf, .dot, .html, .mmd (Mermaid) or .itf.json.
    Without -o the trace is printed as text.
    """
    from pathlib import Path

    from mcheck._report.common.paint import Paint
    from mcheck._report.common.wording import example_title
    from mcheck._report.export.render import ending_of, render
    from mcheck._report.export.save import write
    from mcheck._report.text.traces import trace_lines
    from mcheck._results import tracefile
    from mcheck._results.masked import masked

    if not outputs and (view or branches):
        raise click.UsageError("--view and --branches choose a picture, so they need -o FILE.")
    endings = {file: ending_of(file) for file in outputs}
    example = masked(tracefile.load(trace))  # an earlier release may have saved it
    if any(Path(file).exists() and Path(file).samefile(trace) for file in outputs):
        raise click.UsageError(f"{trace} is the trace itself. Choose another name for the output.")
    drawn = {file: render(example, ending, view, branches=branches) for file, ending in endings.items()}
    with common.report_stream() as stream:
        paint = Paint.for_stream(stream)
        lines = [paint(f"wrote {write(Path(file), contents)}") for file, contents in drawn.items()]
        lines = lines or [paint(example_title(example), "bold"), *trace_lines(example.property, paint)]
        print("\n".join(lines), file=stream, flush=True)
