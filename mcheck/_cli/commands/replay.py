"""`mcheck replay`."""

from __future__ import annotations

import click

from mcheck._cli.support import common


@click.command("replay")
@click.argument("trace", type=common.FILE)
@click.option("--against", type=common.FILE, metavar="FILE[::Class]", help="Run it on this protocol instead.")
@common.set_option
@click.option("--pdb", is_flag=True, help="Stop in the debugger, inside the failing step.")
@common.unconfined_option
def command(trace: str, against: str | None, settings: tuple[str, ...], pdb: bool, unconfined: bool) -> int:
    """Run a saved trace again, or on a fix.

    It exits with 1 if the violation recurs or a step raises, and otherwise with 0, saying at which step
    the protocol parts from the trace and why. A scenario that cannot follow its trace is searched for the
    same violation, and it exits with 2 if the trace's lines are gone and that search does not finish.
    """
    from mcheck._cli.support.debugger import debug
    from mcheck._cli.support.plan import check_spelling, fixed_params
    from mcheck._engines.choice import replay
    from mcheck._loader import load_for
    from mcheck._real.replay import saved_params
    from mcheck._report.common.paint import Paint
    from mcheck._report.text.replays import report
    from mcheck._results import tracefile
    from mcheck._spec.protocol import parameters

    example = tracefile.load(trace)
    with common.report_stream() as stream:
        target = load_for(example, against)
        [protocol] = target.classes
        given = fixed_params(settings)
        for name, value in given.items():
            check_spelling(name, [value], parameters(protocol).get(name))
        params = saved_params(example, protocol, given)
        with target.active():
            replayed = replay(example, protocol, params, unconfined=unconfined)
            print(report(replayed, example, Paint.for_stream(stream)), file=stream, flush=True)
            if pdb and not replayed:
                debug(example, protocol, params, unconfined=unconfined)
    return 0 if replayed else 1
