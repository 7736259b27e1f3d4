"""`mcheck graph`."""

from __future__ import annotations

from typing import Any

import click

from mcheck._cli.support import common


@click.command("graph")
@common.target_argument
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    required=True,
    type=common.FILE,
    metavar="FILE",
    help="Write FILE.",
)
@common.set_option
@common.search_options
def command(target: str, outputs: tuple[str, ...], settings: tuple[str, ...], **search: Any) -> int:
    """Draw or export the graph of all states.

    The ending of FILE picks the format: .svg, .png, .pdf, .dot, .graphml or .npz. Initial, end and violating
    states are marked. Without ::Class it takes the file's first protocol.
    """
    from pathlib import Path

    from mcheck._cli.support.plan import plan_one
    from mcheck._cli.support.progress import progress_line
    from mcheck._engines.graph.state_graph import state_graph
    from mcheck._report.common.outcome import Status
    from mcheck._report.common.wording import inert
    from mcheck._report.export import graphs as graph_export
    from mcheck._report.export.save import write

    endings = {file: graph_export.ending_of(file) for file in outputs}
    if search["max_states"] is None and any(ending in graph_export.PICTURES for ending in endings.values()):
        search["max_states"] = 50 * graph_export.MOST_DRAWN  # a refusal need not wait for the whole search
    options = common.make_options(search)
    with common.report_stream() as stream:
        job = plan_one(target, settings)
        with job.target.active():
            with progress_line(job.protocol.__name__) as progress:
                graph = state_graph(job.protocol, job.runs[0], options, progress)
            contents = {file: graph_export.export(graph, ending) for file, ending in endings.items()}
        for file, data in contents.items():
            print(
                inert(f"wrote {write(Path(file), data)}: {graph_export.summary(graph)}"),
                file=stream,
                flush=True,
            )
    asked = graph.stopped is None or graph.stopped.startswith("--max-depth")
    return Status.OK if asked else Status.INCOMPLETE
