"""The ways in which a run is refused, and in which one execution is cut short."""

from __future__ import annotations

from mcheck._runtime.masking import mask
from mcheck._runtime.stored import stored_as

AS_A_SCENARIO = "To check the code as it is, subclass mcheck.Scenario in place of Protocol."


@stored_as("mcheck._model.errors:ModelError")
class ModelError(Exception):
    """The protocol cannot be checked as it is written. The message names the place and the way out."""

    __module__ = "mcheck"

    def __init__(self, *message: object) -> None:
        super().__init__(*(mask(part) if isinstance(part, str) else part for part in message))


class UsageError(ModelError, ValueError):
    """The call is wrong: an unknown parameter, a missing file, an unreadable trace."""


class TeardownRefused(ModelError):
    """What cannot be checked is not the test, but one of the teardowns that follow it."""

    def __init__(self, message: str, teardown: int) -> None:
        super().__init__(message)
        self.teardown = teardown


class Abort(BaseException):
    """Ends an execution. It is also noted on the run, so that a bare `except:` cannot undo it."""


class Disabled(Abort):
    """A `require` failed."""


class Refusal(Abort):
    """A model error on its way out of the user's code. `fact` goes on from the step's name."""

    def __init__(self, fact: str, line: tuple[str, int] | None = None) -> None:
        super().__init__(fact)
        self.fact = fact
        self.line = line


class Abandoned(Abort):
    """The rest of the process is not wanted. What its `finally` blocks do now counts for nothing."""
