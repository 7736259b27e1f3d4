"""Runs a failing property twice: to find the parts that decided it, and then to take down their values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, MappingView, Sequence
from functools import partial
from types import MappingProxyType, ModuleType
from typing import Any

from mcheck._real.describe import Describer, source_at
from mcheck._real.executor import Executor
from mcheck._real.explaining.reasons import Reason, reasons, text_of
from mcheck._real.explaining.recording import Record, Recorder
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
        recorder.start({record.number for reason in found for record in (*reason.bound, *reason.inputs)})
        again, other = call(recorded)
    except (Abort, ModelError, RecursionError, Uncapturable):
        return []
    finally:
        recorder.close()
    if (again, type(other), recorder.count) != (answer, type(error), count):
        return []
    return list(_parts(found, recorder.texts))


def _few(found: list[Reason]) -> list[Reason]:
    """Leave out the deepest reasons until the rest are few enough."""
    while len(found) > _MOST_PARTS and (deepest := max(reason.depth for reason in found)):
        found = [reason for reason in found if reason.depth < deepest]
    return found[-_MOST_PARTS:]


def _parts(found: list[Reason], texts: dict[int, str]) -> Iterator[Part]:
    told: dict[str, str] = {}
    for reason in found:
        inputs = [pair for pair in _values(reason.inputs, texts).items() if told.get(pair[0]) != pair[1]]
        values = _values(reason.bound, texts) | dict(inputs[:_MOST_INPUTS])
        told |= values
        source = source_at((reason.record.file.name, reason.record.node.lineno))
        yield Part(clip(reason.code, _WIDTH), reason.truth, values, reason.depth, source)


def _values(records: Sequence[Record], texts: dict[int, str]) -> dict[str, str]:
    """Each expression with its value. One that had two values, or that spells its own, is left out."""
    spelt = [(clip(text_of(one), _WIDTH), texts[one.number]) for one in records if one.number in texts]
    values = Counter(code for code, _ in set(spelt))
    return {code: text for code, text in spelt if values[code] == 1 and code not in (text, "self")}


def _spell(describer: Describer, value: Any) -> str | None:
    """A value as a trace shows it, or None if it would tell the reader nothing."""
    if isinstance(value, Host):
        return str(value.id) if isinstance(value, Agent) else None
    if callable(value) or isinstance(value, Iterator | ModuleType):
        return None
    if isinstance(value, MappingView | MappingProxyType):  # their own text has sets in the order of hashes
        value = dict(value) if isinstance(value, MappingProxyType) else list(value)  # type: ignore[call-overload]
    return clip(show(describer.value(value)), _WIDTH)
