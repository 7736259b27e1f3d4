"""The phrases that every report shares, so that the terminal, the pictures and the page agree."""

from __future__ import annotations

import dataclasses
import os
import re
import shlex
from collections.abc import Mapping, Sequence

from mcheck._results.data import Data, show
from mcheck._results.data import clip as clip
from mcheck._results.result import Choice, Event, PropertyResult, Result, Source, Step, Trace
from mcheck._results.tracefile import Counterexample, show_param
from mcheck._spec.calls import ARRIVES, REPLY_LOST, REQUEST_LOST
from mcheck._spec.kinds import Kind

_ENVELOPE = ("sender", "message")
_FATES = (ARRIVES, REQUEST_LOST, REPLY_LOST)
_ONE_LINE = 72  # a part of a property and its values, if longer, take a line each
_MOST_INDENT = 12


def inert(text: str) -> str:
    """The text on one line, with whatever could drive a terminal or reorder a line spelt out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def inert_lines(text: str) -> list[str]:
    return [inert(line) for line in text.replace("\r\n", "\n").expandtabs(4).rstrip("\n").split("\n")]


def shell_word(path: str) -> str:
    """A path as it would be typed in a command."""
    path = "./" * path.startswith("-") + path
    return f'"{path}"' if os.name == "nt" else shlex.quote(path)


def count(number: int, noun: str) -> str:
    if number.bit_length() > 100:  # a count of schedules can have more digits than Python will print
        return f"over 10^{int((number.bit_length() - 1) * 0.30102)} {noun}s"
    return f"{number:,} {noun}{'s' if number != 1 else ''}"


def extent(result: Result) -> str:
    """How far a search went."""
    if result.executions is not None:
        return count(result.executions, "execution")
    return f"{count(result.states, 'state')}, depth {result.depth}"


def bound(result: Result) -> str:
    """What follows the verdict on a scenario that was searched within a bound."""
    return "" if result.preemptions is None else f" within {count(result.preemptions, 'pre-emption')}"


def left_out(trace: Trace) -> list[str]:
    """What a reader of the initial state has to know if it is not whole."""
    return [f"({count(trace.left_out, 'untouched value')} left out)"] if trace.left_out else []


def capped(lines: Sequence[str], most: int) -> list[str]:
    """At most `most` lines, the last saying how many are left out."""
    return list(lines) if len(lines) <= most else [*lines[: most - 1], f"... {len(lines) - most + 1:,} more"]


def some(names: Sequence[str], most: int) -> str:
    """A list in a sentence. A long one keeps its two ends."""
    if len(names) > most:
        return f"{names[0]}, {names[-1]} and {len(names) - 2:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _call(name: str, args: Mapping[str, str]) -> str:
    return f"{name}({', '.join(f'{key}={value}' for key, value in args.items())})" if args else name


def call(name: str, args: Mapping[str, Data]) -> str:
    return _call(name, {key: show(value) for key, value in args.items()})


def protocol_title(name: str, params: Mapping[str, object]) -> str:
    return _call(name, {key: clip(show_param(value), 80) for key, value in params.items()})


def example_title(example: Counterexample) -> str:
    params = {name: show_param(value) for name, value in example.params.items()} | example.opaque_params
    return _call(example.protocol, {name: clip(text, 80) for name, text in params.items()})


def step_title(step: Step) -> str:
    """The step as a call. A delivery's sender and message are left to its event, which says them better."""
    if step.action == step.actor and not step.args:
        return step.actor
    if step.actor and re.match(rf"(\w+\.)?{re.escape(step.action)}($|\()", step.actor):
        return step.actor  # a process, whose name has its arguments
    arrivals = [event for event in step.events if event.kind in ("deliver", "duplicate", "drop")]
    args = {name: value for name, value in step.args.items() if not arrivals or name not in _ENVELOPE}
    title = call(step.action, args)
    named = step.actor is None or step.action.startswith(f"{step.actor}.") or step.actor in args.values()
    return title if named else f"{step.actor}: {title}"


def is_fault(step: Step) -> bool:
    return step.fault or any(event.fault for event in step.events)


def choice_text(choice: Choice) -> str:
    return f"chose {choice.label + ' = ' if choice.label else ''}{show(choice.value)}"


def choice_texts(step: Step) -> list[str]:
    """A step's choices, but for whether a tool call fails, which the call's own line says."""
    calls = any(event.kind == "call" for event in step.events)
    return [choice_text(choice) for choice in step.choices if not (calls and choice.value in _FATES)]


def merged_sends(events: Sequence[Event]) -> list[Event]:
    """The events, with a broadcast as one send to several."""
    merged: list[Event] = []
    for event in events:
        if event.kind == "graph":  # only the picture of the graph uses it
            continue
        if event.kind == "send" and merged and dataclasses.replace(merged[-1], target=event.target) == event:
            merged[-1] = dataclasses.replace(event, target=f"{merged[-1].target}, {event.target}")
        else:
            merged.append(event)
    return merged


def event_text(event: Event) -> str:
    source, target, text = event.source, event.target, event.text
    who = source or target
    phrases = {
        "send": f"{source} sends {text} to {target}",
        "deliver": f"{target} receives {text} from {source}",
        "drop": f"{text} from {source} to {target} is lost",
        "duplicate": f"{target} receives {text} from {source}, and a duplicate stays in flight",
        "crash": f"{who} crashes and restarts",
        "stop": f"{who} stops for good",
        "timer": f"{who} times out{text and ': ' + text}",
        "wait": f"{who} has waited{text and ' until ' + text}",
        "partition": f"the network is partitioned{text and ': ' + text}",
        "heal": "the network heals",
        "call": f"{source} calls {target}{'' if text.startswith('[') else '.'}{text}",
        "node": f"{who} starts {text}",
        "elapsed": f"{text} ends",
        "read": f"{who} reads {text}",
        "write": f"{who} writes {text}",
        "use": f"{who} calls {text}",
        "kill": f"{who} is killed and starts again{text and ': ' + text}",
        "clock": text,
        **dict.fromkeys(("sync", "file", "sql"), f"{who} {text}"),
    }
    phrase = phrases.get(event.kind) or " ".join(filter(None, [source, event.kind, target, text]))
    return phrase if event.outcome is None or event.kind == "node" else f"{phrase} -> {event.outcome}"


def place(source: Source) -> str:
    return f"{os.path.basename(source.file)}:{source.line}"


def error_summary(error: str) -> str:
    """The exception at the end of a traceback, with all the lines of its message."""
    lines = error.strip().split("\n")
    frames = [index for index, line in enumerate(lines) if line.startswith("  File ")]
    rest = lines[frames[-1] :] if frames else lines
    start = next((index for index, line in enumerate(rest) if not line.startswith(" ")), 0)
    return "\n".join(rest[start:])


def failure_title(found: PropertyResult) -> str:
    return f"{call(found.name, found.args)} is violated"


def state_name(index: int) -> str:
    return f"step {index}" if index else "the start"


def loop_text(trace: Trace) -> str:
    """What a lasso means."""
    assert trace.loop is not None
    first, last = trace.loop + 1, len(trace.steps)
    if first > last:
        return "it stays in this state for ever"
    steps = f"step {last} repeats" if first == last else f"steps {first} to {last} repeat"
    return f"back in the state {'after' if trace.loop else 'at'} {state_name(trace.loop)}: {steps} for ever"


def explanation_lines(found: PropertyResult) -> list[str]:
    """The parts of a property that failed, each with its place unless the one before has the same."""
    if found.explanation is None:
        return []
    state, name_state = found.explanation.state, found.kind is Kind.EVENTUALLY
    lines = [f"{'after' if state else 'at'} {state_name(state)}:"] if name_state else []
    source = found.source
    for part in found.explanation.parts:
        margin = "  " * (min(part.depth, _MOST_INDENT) + name_state)
        claim = margin + part.code + {True: " is true", False: " is false", None: ""}[part.truth]
        values = [f"{code} = {text}" for code, text in part.values.items()]
        where = f"  {place(part.source)}" if part.source and part.source != source else ""
        source = part.source
        together = f"{claim}, where {', '.join(values)}" if values else claim
        if len(together) <= _ONE_LINE:
            lines.append(together + where)
        else:
            lines.append(claim + where)
            lines += [f"{margin}  {'  and' if at else 'where'} {value}" for at, value in enumerate(values)]
    return list(map(inert, lines))


def failure_details(found: PropertyResult) -> list[str]:
    """What else explains a violation, after its message."""
    details = explanation_lines(found)
    if found.within is not None:
        most = "no bound exists" if found.worst_case is None else f"the worst case is {found.worst_case:,}"
        details.append(f"allowed {steps_text(found, found.within)}; {most}")
    if found.starved:
        details.append(f"enabled on the loop but never taken: {', '.join(capped(found.starved, 8))}")
    if found.hint:
        details.append(f"hint: {found.hint}")
    return details


def steps_text(found: PropertyResult, number: int) -> str:
    return count(number, f"{found.counting} step" if found.counting else "step")
