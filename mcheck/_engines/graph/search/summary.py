"""Gathers what a run found into its Result."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.processes.resume import is_position
from mcheck._engines.graph.search import profile
from mcheck._engines.graph.search.hidden_orders import Note, notes_of
from mcheck._engines.graph.search.session import Session
from mcheck._engines.verdicts import overall
from mcheck._results.result import PropertyResult, Result
from mcheck._spec.kinds import Kind
from mcheck._spec.network import Network
from mcheck._spec.protocol import all_params
from mcheck._spec.rules import LEDGER


class Usage(NamedTuple):
    """What running the steps showed, in this process or in others."""

    fired: dict[str, bool]
    assumed: list[str]
    orders: frozenset[Note] = frozenset()

    def join(self, other: Usage) -> Usage:
        fired = {name: did or other.fired.get(name, False) for name, did in self.fired.items()}
        return Usage(fired, list(dict.fromkeys([*self.assumed, *other.assumed])), self.orders | other.orders)


def usage_of(compiled: Compiled, is_alone: bool = True) -> Usage:
    uninstrumented = sorted(
        {title for (title, _), stats in compiled.rule_stats.items() if stats.uninstrumented}
    )
    atomic = ["each tool call is atomic"] if compiled.catalogue.has_processes else []
    return Usage(
        _fired(compiled),
        [
            *atomic,
            *_one_step_processes(compiled),
            *compiled.auditor.assumed(uninstrumented),
            *sorted(compiled.proxy_set.assumed),
            *_libraries(compiled),
            *_undone(compiled),
        ],
        frozenset(notes_of(compiled, is_alone)),
    )


def _libraries(compiled: Compiled) -> Iterator[str]:
    if names := ", ".join(sorted(compiled.runner.outside.libraries)):
        yield (
            f"nothing changes that is kept or read outside the state by {names}, and no set made there is "
            "used in an order by compiled code: mcheck cannot see all of that"
        )


def undone_by_crashes(compiled: Compiled) -> dict[str, bool]:
    """Each thing that the protocol's `__init__` set and a crash takes back, with whether it is wiring."""
    networks = [host for host in compiled.proxy_set.world.hosts.values() if issubclass(type(host), Network)]
    return dict(sorted(pair for network in networks for pair in network._undone.items()))


def _undone(compiled: Compiled) -> Iterator[str]:
    if names := ", ".join(undone_by_crashes(compiled)):
        yield (
            f"a crash puts {names} back as the agent's own __init__ had it, and not as the protocol's then "
            "set it. What a restart should keep belongs in `durable`, or in a keyword of spawn()"
        )


def _one_step_processes(compiled: Compiled) -> Iterator[str]:
    if not compiled.catalogue.has_processes:
        return
    pauses: dict[str, bool] = {}
    for (_, name, *_), slot in compiled.layout.cell(LEDGER, "processes").items.items():
        if len(slot.terms) > 1:
            pauses[name] = pauses.get(name, False) or any(map(is_position, slot.terms))
    if names := sorted(name for name, paused in pauses.items() if not paused):
        yield (
            f"{', '.join(names)} {'runs' if len(names) == 1 else 'each run'} as one step, so no other step "
            "happens in the middle. Others get a turn only between tool calls; a Scenario also switches "
            "between lines"
        )


def summarise(session: Session, compiled: Compiled, properties: list[PropertyResult], **rest: Any) -> Result:
    """`rest` has the counts, and any other fields that the caller knows better."""
    expected = compiled.catalogue.violates
    verdict, as_expected = overall(properties, expected, rest.get("stopped"))
    fired, assumed, _ = rest.pop("usage", None) or usage_of(compiled)
    notes = [*rest.pop("notes", []), *profile.slow_steps(compiled, rest["states"])]
    if session.shape.full_graph and session.limits.options.symmetry:
        notes.append(f"symmetry was not used, because {session.shape.full_graph}")
    if session.shape.in_python:
        notes.append(
            "every step ran in Python, which is slow, because the core's translation of "
            f"{session.shape.in_python} did not agree with it. This is a bug in mcheck; the verdict does not "
            "rest on the translation"
        )
    if session.shape.identity:
        notes.append(
            f"every step ran in Python, which is slow, because of the `is` between equal values at "
            f"{session.shape.identity}. With == there, they would run in the core"
        )
    known: dict[str, Any] = {
        "protocol": session.cls.__name__,
        "params": all_params(session.cls, session.params),
        "verdict": verdict,
        "as_expected": as_expected,
        "python_calls": session.runner.calls,
        "seconds": session.limits.seconds,
        "assumed": assumed,
        "properties": properties,
        "violates": list(expected),
        "file": _file(session.cls),
        "symmetry": compiled.symmetric,
        "never_fired": [name for name, did in fired.items() if not did],
        "fired": [name for name, did in fired.items() if did],
        "notes": notes,
        "profile": profile.costs(compiled, rest["states"]) if session.limits.options.profile else [],
    }
    return Result(**known | rest)


def _file(cls: type) -> str | None:
    try:
        return inspect.getfile(cls)
    except (TypeError, OSError):
        return None


def _fired(compiled: Compiled) -> dict[str, bool]:
    """Whether each action did. It goes by its class too where two classes use one name."""
    did = compiled.core.fired()
    fired: dict[tuple[str, str], bool] = {}
    for family in compiled.families:
        rule = family.rule
        if rule.kind is Kind.ACTION:
            key = (rule.name, rule.title if rule.title.endswith(f".{rule.name}") else rule.name)
            fired[key] = fired.get(key, False) or any(did[instance.step] for instance in family.instances)
    uses = Counter(name for name, _ in fired)
    return {name if uses[name] == 1 else title: value for (name, title), value in fired.items()}
