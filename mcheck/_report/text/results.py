"""A result as text, for the terminal and for `mcheck.check`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from mcheck._report.common import wording
from mcheck._report.common.outcome import Status, is_sample, status
from mcheck._report.common.paint import PLAIN, Paint
from mcheck._report.common.wording import count, inert_lines
from mcheck._results.result import Cost, PropertyResult, Result
from mcheck._spec.kinds import Kind

if TYPE_CHECKING:
    from mcheck._report.common.saved import Saved

STYLES = {Status.OK: "good", Status.FAILED: "bad", Status.INCOMPLETE: "warn"}


def report(result: Result, saved: Mapping[str, Saved] | None = None, paint: Paint = PLAIN) -> str:
    """The verdict, each property, then each counterexample. `saved` has their files, by property."""
    title = paint(wording.protocol_title(result.protocol, result.params), "bold")
    lines = [paint(figures(result), "dim"), *_properties(result, paint), *remarks(result, paint)]
    lines += [paint(f"warning: {warning}", "warn") for warning in _emptiness(result)]
    for found in result.properties:
        if found.trace is not None:
            lines += ["", *counterexample(found, (saved or {}).get(found.name), paint)]
    if result.profile:
        lines += ["", *_profile(result.profile, paint)]
    return "\n".join(
        [
            f"{title}  {paint(headline(result), 'warn' if is_sample(result) else STYLES[status(result)])}",
            *indented(lines),
        ]
    )


def indented(lines: Sequence[str]) -> list[str]:
    return [line and f"  {line}" for line in lines]


def headline(result: Result) -> str:
    violated = [found.name for found in result.properties if found.verdict == "violated"]
    outcome = status(result)
    if outcome is Status.INCOMPLETE:
        return f"incomplete: stopped at {wording.extent(result)}" + (
            f" ({result.stopped})" if result.stopped else ""
        )
    if is_sample(result):
        return f"incomplete, as asked: no violation in a sample of {wording.extent(result)}"
    if not result.violates:
        return f"holds{wording.bound(result)}" if outcome is Status.OK else f"violated: {', '.join(violated)}"
    if outcome is Status.OK:
        return f"control caught: {', '.join(result.violates)} violated, as expected"
    missed = [name for name in result.violates if name not in violated]
    others = ", ".join(name for name in violated if name not in result.violates)
    if not missed:
        return f"violated: {others}, which this control does not expect"
    instead = f"; violated instead: {others}" if others else ""
    return (
        f"control not caught: {', '.join(missed)} should have been violated{wording.bound(result)}{instead}"
    )


def figures(result: Result) -> str:
    if result.executions is not None:
        return (
            f"{count(result.executions, 'execution')} of up to "
            f"{count(result.depth, 'step')}, {result.seconds:.2f} s"
        )
    parts = [count(result.states, "state") + (" up to symmetry" if result.symmetry else "")]
    parts += [count(result.transitions, "transition"), f"depth {result.depth}"]
    if result.cut:
        parts.append(f"cut at {count(result.cut, 'state')}")
    if result.schedules is not None:
        parts.append(count(result.schedules, "schedule"))
    return ", ".join([*parts, f"{result.seconds:.2f} s"])


def verdict_text(found: PropertyResult, finished: bool = True) -> str:
    """The verdict on one property. A run that did not finish never says "holds"."""
    if found.verdict == "incomplete":
        return "undecided"
    if found.verdict == "violated":
        if found.trace is None:
            return f"violated: {found.message}" if found.message else "violated"
        steps = count(len(found.trace.steps), "step")
        if found.trace.loop is not None:
            return f"violated by a loop, in {steps}"
        return f"violated in {steps}" if found.trace.steps else "violated at the start"
    if not finished:
        return "reached" if found.kind is Kind.SOMETIMES else "not violated"
    if found.worst_case is None:
        return "holds, but vacuously" if found.message else "holds"
    bound = "" if found.within is None else f", bound {found.within:,}"
    return f"holds: at most {wording.steps_text(found, found.worst_case)}{bound}"


def _properties(result: Result, paint: Paint) -> Iterator[str]:
    finished = status(result) is not Status.INCOMPLETE and not is_sample(result)
    shown = [
        found
        for found in result.properties
        if found.kind is not Kind.BUILT_IN or found.verdict != "incomplete" or not result.as_expected
    ]
    width = max((len(found.name) for found in shown), default=0)
    for found in shown:
        expected = found.name in result.violates
        style = {"holds": "new", "violated": "red", "incomplete": "yellow"}[found.verdict]
        if expected and found.verdict == "holds":
            style = "red"
        first, *rest = inert_lines(verdict_text(found, finished))
        yield f"{paint(found.name.ljust(width))}  {paint(first, style)}"
        if found.trace is None and found.verdict == "violated":
            rest += [line for detail in wording.failure_details(found) for line in inert_lines(detail)]
        yield from (" " * (width + 2) + line for line in rest)


def remarks(result: Result, paint: Paint) -> Iterator[str]:
    if result.never_fired:
        early = result.stopped or any(found.verdict == "incomplete" for found in result.properties)
        label = "never fired before the search stopped" if early else "never fired"
        yield paint(f"{label}: {', '.join(result.never_fired)}", "dim" if early else "yellow")
    for label, texts, style in (("note", result.notes, "yellow"), ("assumed", result.assumed, "dim")):
        for text in texts:
            for number, line in enumerate(inert_lines(text)):
                yield paint(f"  {line}" if number else f"{label}: {line}", style)


def _emptiness(result: Result) -> Iterator[str]:
    """A pass that says little, as when a decorator was forgotten."""
    if result.executions is not None:
        if result.verdict == "holds" and result.executions == 1:
            yield "there was only one schedule. Is a tool(), a second thread or a watch= missing?"
    elif result.verdict == "holds" and not result.transitions:
        yield "no step can happen, so only the start was checked. Is an @action or @process missing?"
    elif result.verdict == "holds" and [found.name for found in result.properties] == ["no_exceptions"]:
        yield "it has no property, so only exceptions were looked for. Add an @invariant or an @at_end."


def _profile(costs: Sequence[Cost], paint: Paint) -> Iterator[str]:
    width = max(len(name) for name in ["profile", *(cost.name for cost in costs)])
    yield paint(
        f"{'profile':{width}}  Python calls  native runs  learned paths  seconds  widest read", "bold"
    )
    for cost in costs:
        read = f"{count(cost.width, 'value')} of {cost.attribute}" if cost.attribute else "-"
        where = paint(f"  {wording.place(cost.source)}", "dim") if cost.source else ""
        yield (
            paint(
                f"{cost.name:{width}}  {cost.calls:12,}  {cost.native_runs:11,}  {cost.paths:13,}  "
                f"{cost.seconds:7.3f}  {read}"
            )
            + where
        )
        if cost.advice:
            yield paint(f"  {cost.advice}", "yellow")


def counterexample(found: PropertyResult, saved: Saved | None, paint: Paint) -> list[str]:
    from mcheck._report.text.traces import trace_lines

    lines = trace_lines(found, paint)
    if saved is not None:
        files = {"diagram": saved.sequence or saved.diagram, "page": saved.page}
        files["replay"] = f"mcheck replay {wording.shell_word(saved.trace)}"
        lines += [f"{paint(label.ljust(7), 'dim')}  {paint(text)}" for label, text in files.items() if text]
        lines += [paint(saved.problem, "yellow")] if saved.problem else []
    return lines


def tally(results: Sequence[Result], errors: int, skipped: int, paint: Paint = PLAIN) -> str:
    """The last line of a run of several protocols."""
    kinds = Counter((status(result), bool(result.violates)) for result in results if not is_sample(result))
    sampled = sum(map(is_sample, results))
    holding, caught, missed = kinds[Status.OK, False], kinds[Status.OK, True], kinds[Status.FAILED, True]
    incomplete = kinds[Status.INCOMPLETE, False] + kinds[Status.INCOMPLETE, True]
    parts = [
        (errors, count(errors, "error"), "bad"),
        (kinds[Status.FAILED, False], f"{kinds[Status.FAILED, False]} violated", "bad"),
        (missed, f"{count(missed, 'control')} not as expected", "bad"),
        (incomplete, f"{incomplete} incomplete", "warn"),
        (sampled, f"{sampled} only sampled", "warn"),
        (skipped, f"{skipped} not checked", "warn"),
        (holding, f"{holding} {'holds' if holding == 1 else 'hold'}", "good"),
        (caught, f"{count(caught, 'control')} caught", "good"),
    ]
    return ", ".join(paint(text, style) for number, text, style in parts if number)
