"""`mcheck explore`."""

from __future__ import annotations

import click

from mcheck._cli.support import common


@click.command("explore")
@common.target_argument
@common.set_option
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Listen on this port.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def command(target: str, settings: tuple[str, ...], port: int, no_browser: bool) -> None:
    """Click through a protocol's steps in a browser.

    The page is served to this machine only, until Ctrl-C. Without ::Class it shows the file's first protocol.
    """
    import threading
    import webbrowser

    from mcheck._cli.support.plan import plan_one
    from mcheck._cli.support.server import Server
    from mcheck._real.interactive import InteractiveSession
    from mcheck._real.model import as_written
    from mcheck._report.common.wording import inert, shell_word
    from mcheck._report.web.explorer import Explorer

    job = plan_one(target, settings)
    with (
        common.report_stream() as stream,
        job.target.active(),
        as_written(job.protocol, job.runs[0]) as model,
    ):
        explorer = Explorer(InteractiveSession(model), str(job.target.path))
        explorer.view([0])  # a protocol that cannot start is refused here, not in the browser
        with Server(port) as server:
            address = f"http://127.0.0.1:{server.port}/"
            print(f"Exploring {inert(explorer.title)} at {address}  (Ctrl-C stops)", file=stream, flush=True)
            if stream.isatty() and not no_browser:
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            words = [shell_word(target), *(f"--set {shell_word(setting)}" for setting in settings)]
            again = f"mcheck explore {' '.join(words)} --port {server.port} --no-browser"
            server.serve(explorer.page(again), explorer.view)
