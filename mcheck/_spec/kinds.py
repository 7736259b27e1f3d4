"""The kinds of thing that a protocol can declare, and when each is looked at."""

from __future__ import annotations

from enum import Enum, StrEnum, auto


class When(Enum):
    """When a rule is evaluated. Its verdict also depends on its kind."""

    STEP = auto()  # it is taken, and leads to other states
    STATE = auto()  # in every state
    END = auto()  # in every state where nothing more has to happen
    EDGE = auto()  # across every step
    PATH = auto()  # in states, for a verdict about whole paths
    PATH_EDGE = auto()  # across steps, for such a verdict
    IMAGE = auto()  # in every state, for the value that it gives
    LIMIT = auto()  # in every state, to see whether the search goes on from it
    NEVER = auto()  # it becomes rules of other kinds first


class Kind(StrEnum):
    """A kind of declaration or rule. Results, trace files and checkpoints contain its text."""

    when: When
    is_property: bool  # whether users declare it, and get a verdict under its name

    def __new__(cls, text: str, when: When = When.NEVER, is_property: bool = False) -> Kind:
        kind = str.__new__(cls, text)
        kind._value_, kind.when, kind.is_property = text, when, is_property
        return kind

    @property
    def is_about_paths(self) -> bool:
        """Whether its verdict needs the graph, and not only each state or step."""
        return self in (Kind.EVENTUALLY, Kind.FORMULA, Kind.REFINES)

    def __repr__(self) -> str:
        return repr(self.value)

    ACTION = "action", When.STEP
    PROCESS = "process"
    HANDLER = "on"
    TIMER = "timer"

    INVARIANT = "invariant", When.STATE, True
    TRANSITION = "transition", When.EDGE, True
    AT_END = "at_end", When.END, True
    SOMETIMES = "sometimes", When.STATE, True
    EVENTUALLY = "eventually", When.PATH, True
    FORMULA = "ltl", When.NEVER, True
    REFINES = "refines", When.IMAGE, True
    CONSTRAINT = "constraint", When.LIMIT

    AFTER = "after", When.PATH  # true where an @eventually begins to be owed
    ATOM = "atom", When.PATH  # a function of the state in a formula
    STEP_ATOM = "step atom", When.PATH_EDGE  # a function of the states before and after a step
    STUCK = "stuck", When.END  # a step that violates no_deadlock if it is disabled in an end state
    BOUND = "bound", When.STATE  # false where the state has outgrown a limit
    BUILT_IN = "builtin"  # what results call no_exceptions and no_deadlock
