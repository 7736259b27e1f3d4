"""The one door through which the user's code is called."""

from __future__ import annotations

import errno
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Self

from mcheck._runtime.errors import Abandoned, Abort, Disabled, ModelError, Refusal
from mcheck._runtime.execution import Run, current, enter
from mcheck._runtime.patching import Patches
from mcheck._runtime.places import call_user_code, place, place_of, raising_line, user_traceback
from mcheck._runtime.unwinding import stop_forcing
from mcheck._runtime.watchdog import Watchdog
from mcheck._spec.tool import mistaken_tool
from mcheck._values.codec import Codec, Uncapturable
from mcheck._values.external.state import AsWritten, ExternalState


def model_error(title: str, function: object, fact: str, line: tuple[str, int] | None = None) -> ModelError:
    return ModelError(f"{title} ({place(*line) if line else place_of(function)}) {fact}")


def raised(error: BaseException, advice: str) -> Refusal:
    """The refusal for an exception from code that may not raise one."""
    fact = f"raised {type(error).__name__}. {advice}".rstrip()
    return Refusal(f"{fact}\n{user_traceback(error)}", raising_line(error.__traceback__))


def refuse_optimised_python() -> None:
    if sys.flags.optimize:
        raise ModelError(
            "Python is running with -O or PYTHONOPTIMIZE, which removes every assert, so a property "
            "could pass unchecked. Run it without."
        )


def _sleep(original: Callable[..., None], /, *args: Any) -> None:
    """In a step it returns at once. The real one is left to raise the error for a wrong argument."""
    if current.get() is None or len(args) != 1 or not (isinstance(args[0], int | float) and args[0] >= 0):
        original(*args)


def _unless_unwinding(original: Callable[..., None], /, *args: Any, **keywords: Any) -> None:
    """An execution that mcheck cuts short passes through handlers, which would report it as an error."""
    run = current.get()
    if not (run and isinstance(run.aborted, Abandoned)):
        original(*args, **keywords)


def _quiet_logs() -> Patches:
    patches = Patches()
    if logging := sys.modules.get("logging"):
        emit = logging.Logger.callHandlers
        patches.replace(logging.Logger, "callHandlers", lambda *args: _unless_unwinding(emit, *args))
    return patches


_patches = Patches()
_patches.intercept(time.sleep, _sleep)
_patches.intercept(print, _unless_unwinding)
_patches.add(_quiet_logs)


class Executor:
    """Runs the user's code as it was written. Use it in a `with` block.

    It changes Python in two ways: `time.sleep` returns at once in a step, and unwinding prints nothing.
    """

    def __init__(self, code: AsWritten | None = None) -> None:
        refuse_optimised_python()
        self.codec = Codec()
        self.code = code or AsWritten()
        self.outside = ExternalState(self.codec, self.code)
        self.calls = 0
        self._running: Run | None = None
        self._stack = ExitStack()

    def _in_force(self) -> list[AbstractContextManager[object]]:
        return [_patches, Watchdog(lambda: self._running)]

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for each in self._in_force():
                stack.enter_context(each)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def execute(
        self, run: Run, body: Callable[..., Any], *arguments: Any
    ) -> tuple[Any, BaseException | None]:
        """The answer and the exception, which is Disabled if a guard failed. Other aborts are raised."""
        self.calls += 1
        outer, self._running = enter(run), run
        try:
            answer, error = self._call(run, body, arguments)
        finally:
            self._running = None
            enter(outer)
        error = run.aborted or error
        if (isinstance(error, Abort) and type(error) is not Disabled) or isinstance(error, Uncapturable):
            raise error
        if type(error) is RecursionError:
            fact = "calls itself too deeply for Python's stack. Does the recursion always end?"
            raise Refusal(fact, raising_line(error.__traceback__))
        if error and mistaken_tool(error):
            fact = (
                f"gives a tool to code that takes only the real object ({error}). Do that in a method of a "
                "class, and make the tool of that, or give it copy.copy(tool)."
            )
            raise Refusal(fact, raising_line(error.__traceback__))
        if isinstance(error, ModelError):
            raise Refusal(f"cannot be checked: {error}", raising_line(error.__traceback__))
        return answer, error

    def _call(
        self, run: Run, body: Callable[..., Any], arguments: tuple[Any, ...]
    ) -> tuple[Any, BaseException | None]:
        try:
            return call_user_code(body, arguments), None
        except (KeyboardInterrupt, MemoryError):
            raise
        except BaseException as error:
            if isinstance(error, BrokenPipeError) and error.errno == errno.EPIPE:
                raise  # a print to a closed pipe is no fault of the protocol
            return None, error
        finally:
            stop_forcing()
