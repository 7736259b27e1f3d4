"""What a run found. Every report, and the exit status, is drawn from these."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from mcheck._results.data import Data
from mcheck._spec.kinds import Kind

Verdict: TypeAlias = Literal["holds", "violated", "incomplete"]


@dataclass(frozen=True)
class Source:
    """A line of the user's code."""

    file: str
    line: int
    text: str


@dataclass(frozen=True)
class Choice:
    """One answer of `choose`: the option, and its position among the options."""

    label: str | None
    value: Data
    index: int


@dataclass(frozen=True)
class Event:
    """Something a step did that a sequence diagram shows. `source` and `target` name lanes.

    | kind | source, target | text | outcome |
    |---|---|---|---|
    | send, deliver, drop, duplicate | sender, recipient | the message | |
    | crash, stop, timer, wait | the agent or process | the timer or condition | |
    | partition, heal | | who is cut off | |
    | call | caller, tool | `method(arguments)` | the result or exception |
    | elapsed | the process | the sleep or timeout that ended | |
    | resumes | the process | the graph node that made the next call | |
    | graph | the process | | the graph it begins to run, as JSON: [[from, to, is conditional], ...] |
    | node | the process | the name of a graph node that started | its superstep |
    | read, write, use | the thread or task | what it accesses, or calls in a library | the value read |
    | sync, file, sql | the thread or task | what it does, as a phrase | the rows or the error |
    | clock | | how far it moves, and to what | |
    | kill | the process | what is lost | |

    A duplicate is a delivery that leaves the message in flight. `fault` marks an injected failure.

    In a scenario's trace, `race` is 1 and 2 on the two events whose order decides the failure. There is no 2
    if the failure came before the second could happen.
    """

    kind: str
    source: str = ""
    target: str = ""
    text: str = ""
    outcome: str | None = None
    fault: bool = False
    race: int = 0


@dataclass(frozen=True)
class Step:
    """One step of a trace. `changes` has the new value of each attribute that changed."""

    action: str
    args: dict[str, Data]
    changes: dict[str, Data]
    removed: list[str] = field(default_factory=list)  # attributes that the step deleted
    choices: list[Choice] = field(default_factory=list)
    source: Source | None = None
    actor: str | None = None  # the agent or process that took the step
    fault: bool = False
    events: list[Event] = field(default_factory=list)
    error: str | None = None  # the traceback, if the step raised
    others: list[str] = field(default_factory=list)  # steps that were enabled instead, such as "abort(r=rm2)"
    folded: bool = False  # it does not bear on a scenario's failure, so a report may leave it out


@dataclass(frozen=True)
class Turn:
    """A stretch of a scenario's schedule: one thread, reply or timer runs, and its choices take these
    options.

    It lasts until it comes to the operation `until` for the `times`th time, or else as long as it can.
    """

    actor: str
    choices: list[int] = field(default_factory=list)
    until: str | None = None
    times: int = 1


@dataclass(frozen=True)
class Trace:
    """A path from an initial state. State 0 is `initial`, and step i leads to state i + 1."""

    initial: dict[str, Data]
    steps: list[Step]
    loop: int | None = None  # the earlier state that the last one equals
    initial_choices: list[Choice] = field(default_factory=list)
    owed_from: int | None = None  # the state from which an @eventually was owed
    schedule: list[Turn] | None = None  # of a scenario, whose `steps` show only what matters
    left_out: int = 0  # attributes and keys of a scenario that the states lack, since nothing touched them

    def states(self) -> list[dict[str, Data]]:
        """Every state on the path, whole."""
        states = [self.initial]
        for step in self.steps:
            merged = states[-1] | step.changes
            states.append({name: value for name, value in merged.items() if name not in step.removed})
        return states


@dataclass(frozen=True)
class Part:
    """An expression of a property with its truth, or without one, a loop or a call that led to a failure."""

    code: str
    truth: bool | None = None
    values: dict[str, str] = field(default_factory=dict)  # expressions and their values, as text
    depth: int = 0  # a part explains the nearest one before it that is less deep
    source: Source | None = None


@dataclass(frozen=True)
class Explanation:
    """The parts that make a property false in the state of its trace with this index."""

    state: int
    parts: list[Part]


@dataclass(frozen=True)
class PropertyResult:
    """The verdict on one property. A violated `@sometimes`, or one "never checked", has no trace."""

    name: str
    kind: Kind
    verdict: Verdict
    worst_case: int | None = None
    trace: Trace | None = None
    message: str = ""  # why it failed: the assertion's message, or a sentence
    args: dict[str, Data] = field(default_factory=dict)  # the instance that failed
    source: Source | None = None
    within: int | None = None
    counting: str | None = None
    starved: list[str] = field(default_factory=list)  # enabled on a lasso's loop and never taken
    hint: str = ""
    explanation: Explanation | None = None


@dataclass(frozen=True)
class Cost:
    """What `__init__`, a step or a property cost.

    In Python, its widest read took `width` slots of `attribute`.
    """

    name: str
    calls: int
    paths: int  # learned, and so never run again
    seconds: float
    width: int
    attribute: str
    source: Source | None  # of the widest read, or else of the definition
    advice: str = ""
    native_runs: int = 0  # by the core, beside the `calls` in Python


@dataclass(frozen=True)
class Skip:
    """A scenario left off by one of a test framework's exceptions, and so decided nothing."""

    how: Literal["pytest.skip", "pytest.xfail", "unittest.SkipTest", "hypothesis.reject"]
    reason: str


@dataclass(frozen=True)
class Result:
    """The verdict on one protocol, for one set of parameters. It is true when `as_expected` is."""

    protocol: str
    params: dict[str, Any]  # every parameter, defaults included
    verdict: Verdict
    as_expected: bool
    states: int
    transitions: int
    depth: int
    python_calls: int
    seconds: float
    assumed: list[str]
    properties: list[PropertyResult]
    violates: list[str] = field(default_factory=list)  # not empty for a control
    file: str | None = None
    symmetry: bool = False  # whether `states` counts up to renaming
    never_fired: list[str] = field(default_factory=list)
    stopped: str | None = None  # the limit that cut the run short, as a phrase
    notes: list[str] = field(default_factory=list)
    schedules: int | None = None  # complete schedules covered, for processes whose graph has no cycle
    fired: list[str] = field(default_factory=list)
    profile: list[Cost] = field(default_factory=list)  # the dearest first, if asked for
    cut: int = 0  # states that failed a constraint, and so were checked but not counted or expanded
    executions: int | None = None  # of a scenario
    preemptions: int | None = None  # the bound within which a scenario was searched, if it has one
    skip: Skip | None = None  # if that is why a scenario is incomplete

    def __bool__(self) -> bool:
        return self.as_expected

    # Notebooks find these by name.
    def _repr_html_(self) -> str:
        return displays["html"](self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(displays["text"](self))

    def __getitem__(self, name: str) -> PropertyResult:
        """The result of the property with this name."""
        for found in self.properties:
            if found.name == name:
                return found
        raise KeyError(name)


@dataclass(frozen=True)
class Replay:
    """What became of a saved counterexample. It is true if nothing went wrong this time.

    `property` has the steps that were run. If the violation does not recur, `reason` says why, and `step`
    is where the protocol parts from the trace, if it does: 0 is the start.
    """

    __module__ = "mcheck"

    protocol: str
    params: dict[str, Any]
    recurs: bool
    property: PropertyResult
    step: int | None = None
    reason: str = ""
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.property.verdict != "violated"


# How a notebook shows a result. Reports are a layer above results, so the public interface fills this in.
displays: dict[str, Callable[[Result], str]] = {}
