"""Runs a failing property twice: to find the parts that decided it, and then to take down their values."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterator, MappingView, Sequence
from functools import partial
from types import MappingProxyType, ModuleType
from typing import Any

from mcheck._real.describe import Describer, source_at
from mcheck._real.executor import Executor
from mcheck._real.explaining.reasons import Reason, reasons, text_of
from mcheck._real.explaining.recording import Record, Recorder, Spelt
from mcheck._results.data import clip, show
from mcheck._results.result import Part
from mcheck._runtime.errors import Abort, ModelError
from mcheck._runtime.hosts import Host
from mcheck._spec.agent import Agent
from mcheck._values.codec import Uncapturable

# Calls a function as the property would be called, and gives its answer and its exception.
Caller = Callable[[Callable[..., Any]], tuple[Any, BaseException | None]]

_MOST_PARTS = 12
_MOST_INPUTS = 6  # of one part
_MOST_READS = 12  # of one part: enough for two attributes of each of six agents
_WIDTH = 100  # of a value, or a piece of code


def failing_parts(function: object, call: Caller, executor: Executor, describer: Describer) -> list[Part]:
    """The parts of a property that make it fail. There are none if that cannot be told for certain."""
    recorder = Recorder(executor, partial(_spell, describer))
    try:
        recorded = recorder.follow(function)
        if recorded is None:
            return []
        answer, error = call(recorded)
        if not (answer is False or isinstance(error, AssertionError)) or not recorder.root.children:
            return []
        found, count = _few(list(reasons(recorder.root.children[-1], error))), recorder.count
        shown = (
            one for reason in found for one in (*reason.bound, *reason.inputs, *reason.reads[:_MOST_READS])
        )
        recorder.start({record.number for record in shown})
        again, other = call(recorded)
    except (Abort, ModelError, RecursionError, Uncapturable):
        return []
    finally:
        recorder.close()
    if (again, type(other), recorder.count) != (answer, type(error), count):
        return []
    return list(_parts(found, recorder.texts, describer))


def _few(found: list[Reason]) -> list[Reason]:
    """Leave out the deepest reasons until the rest are few enough."""
    while len(found) > _MOST_PARTS and (deepest := max(reason.depth for reason in found)):
        found = [reason for reason in found if reason.depth < deepest]
    return found[-_MOST_PARTS:]


def _parts(found: list[Reason], texts: dict[int, Spelt], describer: Describer) -> Iterator[Part]:
    told: dict[str, str] = {}
    for reason in found:
        given, held = reason.inputs, _held(reason, texts, describer)
        if held:  # these name the agents, so a variable that only lists them adds nothing
            given = [one for one in given if not _is_roster(one, texts)]
        inputs = [pair for pair in _values(given, texts).items() if told.get(pair[0]) != pair[1]]
        held = {code: text for code, text in held.items() if told.get(code) != text}
        values = _values(reason.bound, texts) | dict(inputs[:_MOST_INPUTS]) | held
        told |= values
        source = source_at((reason.record.file.name, reason.record.node.lineno))
        yield Part(clip(reason.code, _WIDTH), reason.truth, values, reason.depth, source)


def _held(reason: Reason, texts: dict[int, Spelt], describer: Describer) -> dict[str, str]:
    """What was read of agents and tools, if the part's values would otherwise give only their names."""
    reads = [(describer.name(read.owner), read) for read in reason.reads if read.number in texts]
    said = " ".join(_values(reason.inputs, texts).values())
    if not any(re.search(rf"(?<![\w']){re.escape(name)}(?![\w'])", said) for name, _ in reads):
        return {}
    return {f"{name}.{read.node.attr}": texts[read.number].text for name, read in reads}


def _is_roster(record: Record, texts: dict[int, Spelt]) -> bool:
    is_variable = isinstance(record.node, ast.Name | ast.Attribute)
    return is_variable and record.number in texts and texts[record.number].is_roster


def _values(records: Sequence[Record], texts: dict[int, Spelt]) -> dict[str, str]:
    """Each expression with its value. One that had two values, or that spells its own, is left out."""
    spelt = [(clip(text_of(one), _WIDTH), texts[one.number].text) for one in records if one.number in texts]
    values = Counter(code for code, _ in set(spelt))
    return {code: text for code, text in spelt if values[code] == 1 and code not in (text, "self")}


def _spell(describer: Describer, value: Any) -> Spelt | None:
    """A value as a trace shows it, or None if it would tell the reader nothing."""
    if isinstance(value, Host):
        return Spelt(str(value.id)) if isinstance(value, Agent) else None
    if callable(value) or isinstance(value, Iterator | ModuleType):
        return None
    if isinstance(value, MappingView | MappingProxyType):  # their own text has sets in the order of hashes
        value = dict(value) if isinstance(value, MappingProxyType) else list(value)  # type: ignore[call-overload]
    members = value.values() if type(value) is dict else value if type(value) in (list, tuple, set) else ()
    is_roster = bool(members) and all(issubclass(type(member), Host) for member in members)
    return Spelt(clip(show(describer.value(value)), _WIDTH), is_roster)
