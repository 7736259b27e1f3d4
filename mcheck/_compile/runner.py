"""The one door through which the user's code is called."""

from __future__ import annotations

import errno
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from mcheck._compile.execution import Execution
from mcheck._compile.guarding.guard import Guard
from mcheck._compile.rewriting.instrument import Instruments
from mcheck._compile.values.codec import Codec
from mcheck._compile.values.freeze import Uncapturable
from mcheck._model.errors import ModelError
from mcheck._model.places import place, place_of, raising_line, user_traceback
from mcheck._model.runtime import Abort, Disabled, Refusal, current


class Stale(Abort):
    """An execution met code or objects that mcheck had yet to prepare. It has to run again."""


def call_user_code(body: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """Searches for the user's line stop at this frame."""
    return body(*arguments)


def model_error(title: str, function: object, fact: str, line: tuple[str, int] | None = None) -> ModelError:
    return ModelError(f"{title} ({place(*line) if line else place_of(function)}) {fact}")


def raised(error: BaseException, advice: str) -> Refusal:
    """The refusal for an exception from code that may not raise one."""
    fact = f"raised {type(error).__name__}. {advice}".rstrip()
    return Refusal(f"{fact}\n{user_traceback(error)}", raising_line(error.__traceback__))


class Runner:
    """What lasts as long as a run, however often its search starts again."""

    def __init__(self) -> None:
        if sys.flags.optimize:
            raise ModelError(
                "Python is running with -O or PYTHONOPTIMIZE, which removes every assert, so a property "
                "could pass unchecked. Run it without."
            )
        self.codec = Codec()
        self.instruments = Instruments()
        self.guard = Guard(self.codec, self.instruments)
        self.calls = 0
        self.blind = False  # set by a watched execution that ran code without hooks
        self._stack = ExitStack()

    def __enter__(self) -> Runner:
        with ExitStack() as stack:
            stack.enter_context(self.instruments)
            stack.enter_context(self.guard)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def execute(
        self, run: Execution, body: Callable[..., Any], *arguments: Any
    ) -> tuple[Any, BaseException | None]:
        """The answer and the exception, which is Disabled if a guard failed. Other aborts are raised."""
        self.calls += 1
        guard, token, stale = self.guard, current.set(run), False
        guard.running = run
        try:
            if run.trial.audited:
                with guard.watching(run) as sighting:
                    answer, error = _call(body, arguments)
                stale = sighting.stale  # then it met code that has only now been given hooks
                self.blind = self.blind or (sighting.blind and not stale)
            else:
                answer, error = _call(body, arguments)
        finally:
            guard.running = None
            current.reset(token)
        error = run.aborted or error
        if isinstance(error, Abort) and type(error) is not Disabled:
            raise error
        if stale:
            raise Stale()
        if isinstance(error, Uncapturable):
            raise error
        if type(error) is RecursionError:
            fact = "calls itself too deeply for Python's stack. Does the recursion always end?"
            raise Refusal(fact, raising_line(error.__traceback__))
        if isinstance(error, ModelError):
            raise Refusal(f"cannot be checked: {error}", raising_line(error.__traceback__))
        return answer, error


def _call(body: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, BaseException | None]:
    try:
        return call_user_code(body, arguments), None
    except (KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:
        if isinstance(error, BrokenPipeError) and error.errno == errno.EPIPE:
            raise  # a print to a closed pipe is no fault of the protocol
        return None, error
