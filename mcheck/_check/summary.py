"""Gathers what a run found into its Result."""

from __future__ import annotations

import inspect
from collections import Counter
from typing import Any, NamedTuple

from mcheck._check.describe import source_at, source_of
from mcheck._check.result import Cost, PropertyResult, Result, Verdict
from mcheck._check.session import Session, all_params
from mcheck._compile.compiled import Compiled
from mcheck._model.rules import BUILT_IN

_WIDE = 8  # slots in one read
_MANY_CALLS = 2_000
_SLOW = 50_000  # misses


class Usage(NamedTuple):
    """What running the steps showed, in this process or in others."""

    fired: dict[str, bool]
    assumed: list[str]

    def join(self, other: Usage) -> Usage:
        fired = {name: did or other.fired.get(name, False) for name, did in self.fired.items()}
        return Usage(fired, list(dict.fromkeys([*self.assumed, *other.assumed])))


def usage_of(compiled: Compiled) -> Usage:
    blind = sorted({title for (title, _), tally in compiled.tallies.items() if tally.blind})
    atomic = ["each tool call is atomic"] * compiled.catalogue.has_processes
    return Usage(
        _fired(compiled), [*atomic, *compiled.auditor.assumed(blind), *sorted(compiled.stage.assumed)]
    )


def blank_properties(compiled: Compiled) -> dict[str, PropertyResult]:
    """Every property that is checked, undecided."""
    found = {
        name: PropertyResult(
            name,
            rule.kind,  # type: ignore[arg-type]
            "incomplete",
            source=source_of(rule.function),
            within=rule.declared.within,
            counting=rule.declared.counting,
        )
        for name, rule in compiled.catalogue.properties.items()
    }
    built_in = BUILT_IN if compiled.catalogue.can_deadlock else BUILT_IN[:1]
    return found | {name: PropertyResult(name, "builtin", "incomplete") for name in built_in}


def summarise(session: Session, compiled: Compiled, properties: list[PropertyResult], **rest: Any) -> Result:
    """`rest` has the counts, and any other fields that the caller knows better."""
    expected = compiled.catalogue.violates
    violated = {found.name for found in properties if found.verdict == "violated"}
    decided = not rest.get("stopped") and all(found.verdict != "incomplete" for found in properties)
    verdict: Verdict = "violated" if violated else "holds" if decided else "incomplete"
    fired, assumed = rest.pop("usage", None) or usage_of(compiled)
    notes = [*rest.pop("notes", []), *_slow_steps(compiled, rest["states"])]
    if session.shape.full_graph and session.limits.options.symmetry:
        notes.append(f"symmetry was not used, because {session.shape.full_graph}")
    known: dict[str, Any] = {
        "protocol": session.cls.__name__,
        "params": all_params(session.cls, session.params),
        "verdict": verdict,
        "as_expected": violated == set(expected) if expected else verdict == "holds",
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
        "profile": _profile(compiled) if session.limits.options.profile else [],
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
        if rule.kind == "action":
            key = (rule.name, rule.title if rule.title.endswith(f".{rule.name}") else rule.name)
            fired[key] = fired.get(key, False) or any(did[instance.step] for instance in family.instances)
    uses = Counter(name for name, _ in fired)
    return {name if uses[name] == 1 else title: value for (name, title), value in fired.items()}


def _advice(width: int, attribute: str) -> str:
    if width < _WIDE:
        return "It depends on many values at once. Split it into instances with a domain, each reading less."
    return (
        f"It reads {width} values of {attribute} at once. Look up single keys, narrow it with a "
        "comprehension or select(), or give it a domain so that each instance reads one member."
    )


def _profile(compiled: Compiled) -> list[Cost]:
    costs = {}
    for family in compiled.families:
        rule, tally = family.rule, family.tally
        if tally.calls and tally not in costs:
            width, attribute, line = tally.wide
            name = rule.title if rule.title.endswith(rule.name) else f"{rule.title} ({rule.name})"
            advice = _advice(width, attribute) if tally.calls > _MANY_CALLS else ""
            source = source_at(line) or source_of(rule.function)
            costs[tally] = Cost(
                name, tally.calls, tally.paths, tally.seconds, width, attribute, source, advice
            )
    return sorted(costs.values(), key=lambda cost: -cost.seconds)


def _slow_steps(compiled: Compiled, states: int) -> list[str]:
    notes = {}
    for family in compiled.families:
        if family.tally.paths + family.tally.unrecorded > max(_SLOW, states // 4):
            width, attribute, line = family.tally.wide
            source = source_at(line) or source_of(family.rule.function)
            where = f" (line {source.line})" if source else ""
            notes[family.rule.title] = (
                f"{family.rule.title}{where} ran in Python for most states, which is slow. "
                + _advice(width, attribute)
            )
    return list(notes.values())
