"""`mcheck new`."""

from __future__ import annotations

import click

from mcheck._cli.support import common

STYLES = ("actions", "agents", "processes", "scenario")


@click.command("new")
@click.argument("name", type=common.FILE)
@click.option(
    "--style", type=click.Choice(STYLES), default=STYLES[0], show_default=True, help="How it is written."
)
def command(name: str, style: str) -> None:
    """Write a small working protocol to start from.

    NAME.py gets a protocol that holds and a broken control that mcheck catches. Use actions for an
    algorithm's atomic steps, agents for messages over a faulty network, processes for straight-line code that
    calls shared tools, and scenario for real code as it is, with its threads, clocks and frameworks.
    """
    import os
    import re
    from pathlib import Path

    from mcheck._report.common.wording import inert, shell_word
    from mcheck._report.export.save import write
    from mcheck._runtime.errors import UsageError

    path = Path(name if name.endswith(".py") else f"{name}.py")
    template = Path(__file__).with_name("templates").joinpath(f"{style}.py").read_text("utf-8")
    words = re.findall(r"[^\W_]+", path.name.removesuffix(".py"))
    if not words:
        raise UsageError(f"{name!r} cannot name a protocol. Try: mcheck new my_protocol")
    title = "".join(word[0].upper() + word[1:] for word in words)
    if not title.isidentifier():
        title = f"Protocol{title}" if f"Protocol{title}".isidentifier() else "MyProtocol"
    code = re.sub(r'(?s)""".*?"""|#[^\n]*', "", template)
    if title in {"True", "False", "None", *re.findall(r"\w+", code)} - {"Starter"}:
        title += "Protocol"
    if os.path.lexists(path):
        raise UsageError(f"Cannot write {path}: it exists already. Choose another name.")
    write(path, template.replace("Starter", title).encode())
    with common.report_stream() as stream:
        lines = f"wrote {path}", f"check it with: mcheck verify {shell_word(str(path))}"
        print(*map(inert, lines), sep="\n", file=stream, flush=True)
