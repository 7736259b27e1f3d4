"""A counterexample as lines of text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby, islice, takewhile

from mcheck._report.common import wording
from mcheck._report.common.diff import Change, step_changes
from mcheck._report.common.paint import PLAIN, Paint
from mcheck._report.common.wording import clip, inert_lines
from mcheck._results.data import Data, show
from mcheck._results.result import Event, PropertyResult, Source, Step, Trace
from mcheck._runtime.origins import origin

_WIDTH = 200  # of one value
_MOST = 24  # changes or attributes under one heading
_MOST_FRAMES = 3  # of libraries in a row. Folding fewer would save next to nothing
_MOST_LANES = 3  # that a fold names
_RACE = {1: "  <- race, first", 2: "  <- race, second"}
_COLUMN = 56  # where a step's file and line go


def trace_lines(found: PropertyResult, paint: Paint = PLAIN) -> list[str]:
    """The steps, then the property that they break."""
    trace = found.trace
    assert trace is not None
    digits = len(str(len(trace.steps)))
    margin = " " * (digits + 2)
    titles = [clip(wording.step_title(step), 2 * _WIDTH) for step in trace.steps]
    shown = [title for title, step in zip(titles, trace.steps, strict=True) if not step.folded]
    column = min(_COLUMN, max(map(len, shown), default=0) + 8 * any(map(wording.is_fault, trace.steps)))

    lines = [f"{paint('0'.rjust(digits), 'dim')}  {paint('start', 'bold')}"]
    body = [paint(clip(wording.choice_text(choice), _WIDTH), "event") for choice in trace.initial_choices]
    body += [paint(line, "dim") for line in _state_lines(trace.initial) + wording.left_out(trace)]
    lines += [f"{margin}  {line}" for line in body]
    lines += [margin + line for line in _marks(found, trace, 0, paint)]
    for number, (step, changes) in enumerate(zip(trace.steps, step_changes(trace), strict=True), 1):
        if step.folded:
            if number == 1 or not trace.steps[number - 2].folded:
                lines.append(margin + paint(_fold(trace, number), "dim"))
            continue
        heading = step_heading(step, titles[number - 1], column, paint)
        lines.append(f"{paint(str(number).rjust(digits), 'dim')}  {heading}")
        lines += [f"{margin}  {line}" for line in step_body(step, changes, paint)]
        lines += [margin + line for line in _marks(found, trace, number, paint)]
    if trace.loop is not None:
        lines.append(margin + paint(f"-- {wording.loop_text(trace)}", "yellow"))
    return [*lines, "", *_failure(found, trace, paint)] if found.verdict == "violated" else lines


def _fold(trace: Trace, first: int) -> str:
    """The line that stands for the run of folded steps which begins with this one."""
    steps = list(takewhile(lambda step: step.folded, islice(trace.steps, first - 1, None)))
    lanes = wording.some(list(dict.fromkeys(map(wording.step_title, steps))), _MOST_LANES)
    numbers = f"steps {first} to {first + len(steps) - 1}" if steps[1:] else f"step {first}"
    return f"... {numbers} folded: {lanes}"


def step_heading(step: Step, title: str, column: int, paint: Paint) -> str:
    fault = wording.is_fault(step)
    title += " [fault]" if fault else ""
    where = " " * max(2, column + 2 - len(title)) + wording.place(step.source) if step.source else ""
    return paint(title, "fault" if fault else "bold") + paint(where, "dim")


def step_body(step: Step, changes: list[Change], paint: Paint) -> Iterator[str]:
    if code := _code(step.source):
        yield paint(f"> {code}", "dim")
    for choice in wording.choice_texts(step):
        yield paint(clip(choice, _WIDTH), "event")
    events = wording.merged_sends(step.events)
    is_long = step.action == step.actor and len(events) > _MOST  # a loop on one line of a scenario
    middle = range(_MOST // 4, len(events) - _MOST // 4) if is_long else ()
    for is_folded, run in groupby(enumerate(events), lambda each: each[0] in middle and _is_plain(each[1])):
        if is_folded:
            yield paint(f"... {wording.count(len(list(run)), 'more event')}", "dim")
        else:
            yield from (_event_line(event, paint) for _, event in run)
    for change in changes[:_MOST]:
        path, old, new = change.parts(_WIDTH)
        yield paint(path) + paint(old, "dim" if new else "red") + paint(new, "new")
    if len(changes) > _MOST:
        yield paint(f"... {wording.count(len(changes) - _MOST, 'more change')}", "dim")
    if step.error:
        yield from (paint(line, "red") for line in inert_lines(_abridged(step.error)))
    elif not changes and not step.events and not (step.choices and step.action == step.actor):
        yield paint("(nothing changed)", "dim")


def _is_plain(event: Event) -> bool:
    return not (event.race or event.fault)


def _event_line(event: Event, paint: Paint) -> str:
    text = paint(clip(wording.event_text(event), 2 * _WIDTH), "fault" if event.fault else "event")
    return text + paint(_RACE[event.race], "bad") if event.race in _RACE else text


def _abridged(error: str) -> str:
    """A traceback in which a long run of frames in libraries has only its last."""
    parts = re.split(r'(?m)^(?=  File "|\S)', error)
    kept: list[str] = []
    for is_library, group in groupby(parts, _is_library_frame):
        run = list(group)
        is_long = is_library and len(run) > _MOST_FRAMES
        kept += [f"  ... {len(run) - 1} frames in libraries\n", run[-1]] if is_long else run
    return "".join(kept)


def _is_library_frame(text: str) -> bool:
    frame = re.match(r'  File "(.*)", line', text)
    return frame is not None and origin(frame[1]) in ("installed", "standard")


def _code(source: Source | None) -> str:
    """The source line, unless it is a header, which would only repeat the name."""
    text = source.text.strip() if source else ""
    return "" if text.startswith(("@", "def ", "async def ")) else clip(text, _WIDTH)


def _state_lines(state: dict[str, Data]) -> list[str]:
    """The attributes, several to a line while they fit."""
    lines: list[str] = []
    for name, value in state.items():
        text = clip(f"{name} = {show(value)}", _WIDTH)
        if lines and len(lines[-1]) + len(text) < 76:
            lines[-1] += f"; {text}"
        else:
            lines.append(text)
    return wording.capped(lines, _MOST)


def _marks(found: PropertyResult, trace: Trace, index: int, paint: Paint) -> Iterator[str]:
    if index == trace.owed_from:
        yield paint(f"-- {wording.call(found.name, found.args)} is owed from here", "yellow")
    if index == trace.loop and index < len(trace.steps):
        yield paint("-- the loop starts here", "yellow")


def _failure(found: PropertyResult, trace: Trace, paint: Paint) -> Iterator[str]:
    first, *rest = inert_lines(found.message)
    where = paint(f"  {wording.place(found.source)}", "dim") if found.source else ""
    yield paint(wording.failure_title(found), "bad") + paint(first and f": {first}", "red") + where
    yield from (f"  {paint(line, 'red')}" for line in rest)
    if code := _code(found.source):
        yield "  " + paint(f"> {code}", "dim")
    for detail in wording.failure_details(found):
        yield from (f"  {line}" for line in inert_lines(detail))
