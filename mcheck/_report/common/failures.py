"""Where a path fails and why, as the pictures and the page tell it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

from mcheck._report.common import wording
from mcheck._results.result import PropertyResult, Step, Trace
from mcheck._results.tracefile import Counterexample, short_path

# An absolute path that a line number follows, as in a message or in a traceback.
_PLACE = r"""(?<![^\s("'`])(?:{known}[A-Za-z]:|)[/\\][^\s"'`:]+\.py(?=:\d|", line \d)"""
_LIBRARY = re.compile(r".*/(?:(?:site|dist)-packages|lib/python3\.\d+t?)/(.+)")


@dataclass(frozen=True, kw_only=True)
class Walk(Counterexample):
    """A path through the explorer. It may violate nothing, or go on past several violations."""

    violations: Sequence[PropertyResult]


class Failure(NamedTuple):
    """A violation, with the part of the path that leads to it."""

    found: PropertyResult
    trace: Trace

    @property
    def step(self) -> int:
        return len(self.trace.steps)

    def texts(self) -> list[str]:
        """The message, and then the details."""
        return short_places([self.found.message, *wording.failure_details(self.found)], self.trace)


def failures(example: Counterexample) -> list[Failure]:
    """In the order in which they happen."""
    every = example.violations if isinstance(example, Walk) else [example.property]
    return [Failure(found, found.trace) for found in every if found.verdict == "violated" and found.trace]


def marks(example: Counterexample) -> dict[int, list[str]]:
    """By state: that a property is owed from it, or that a loop starts in it."""
    marked: dict[int, list[str]] = {}
    for found, trace in failures(example):
        for state, text in [
            (trace.owed_from, f"{found.name} is owed from here"),
            (trace.loop, "the loop starts here"),
        ]:
            if state is not None and text not in marked.setdefault(state, []):
                marked[state].append(text)
    return marked


def race_label(order: int) -> str:
    """What marks one of the two accesses whose order decides the failure. `order` is `Event.race`."""
    return f"race, {'first' if order == 1 else 'second'}" if order else ""


def races(step: Step) -> bool:
    return any(event.race for event in step.events)


def step_notes(step: Step) -> list[tuple[str, int]]:
    """A step's choices and events as text, each with its order in the race if it has one."""
    notes = [(text, 0) for text in wording.choice_texts(step)]
    return notes + [(wording.event_text(event), event.race) for event in wording.merged_sends(step.events)]


def file_name(example: Counterexample) -> str:
    """The file that defines the class, with its folders if it is under the working directory."""
    path = PurePath(short_path(example.file or ""))
    return path.name if path.is_absolute() or ".." in path.parts else path.as_posix().removesuffix(".")


def short_places(texts: Sequence[str], trace: Trace) -> list[str]:
    """The texts, with each absolute path to a line of code cut to the end that tells it from the others."""
    # Only the folders that the trace is known to use can be recognised in spite of a space in their names.
    files = {step.source.file for step in trace.steps if step.source}
    folders = {os.path.dirname(os.path.abspath(file)) for file in files} | {os.path.expanduser("~")}
    known = "".join(f"{re.escape(folder)}|" for folder in folders if " " in folder)
    place = re.compile(_PLACE.format(known=known))
    paths = {path: path.replace("\\", "/") for text in texts for path in place.findall(text)}
    return [place.sub(lambda path: _ending(paths[path[0]], list(paths.values())), text) for text in texts]


def _ending(path: str, paths: Sequence[str]) -> str:
    if library := _LIBRARY.fullmatch(path):
        return library[1]
    parts = path.split("/")
    for length in range(1 + (parts[-1] == "__init__.py"), len(parts)):
        ending = "/".join(parts[-length:])
        if not any(other != path and other.endswith(f"/{ending}") for other in paths):
            return ending
    return path
