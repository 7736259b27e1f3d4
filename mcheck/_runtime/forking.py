"""A copy of this process as it is now, which later answers calls."""

from __future__ import annotations

import os
import pickle
import select
import signal
import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import Any, BinaryIO

from mcheck._runtime.errors import ModelError, Refusal


class ForkedServer:
    """Forks on entering. Whatever this process then does to its globals and caches, the copy never sees.

    The copy sleeps until the first call. It then enters `serve()`, and answers with that object's methods.
    """

    def __init__(self, serve: Callable[[], AbstractContextManager[object]]) -> None:
        self._serve = serve

    def __enter__(self) -> ForkedServer:
        (asked, ask), (answered, answer) = os.pipe(), os.pipe()
        with warnings.catch_warnings(action="ignore"):  # about other threads, which the copy does without
            try:
                self._pid = os.fork()
            except OSError:
                for end in (asked, ask, answered, answer):
                    os.close(end)
                raise
        if not self._pid:
            try:
                os.close(ask)
                self._serve_calls(os.fdopen(asked, "rb"), os.fdopen(answer, "wb"))
            finally:
                os._exit(0)
        os.close(asked)
        os.close(answer)
        self._questions, self._answers = os.fdopen(ask, "wb"), os.fdopen(answered, "rb")
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):  # an application that ignores SIGCHLD has no children to wait for
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
        self._answers.close()
        with suppress(OSError):
            self._questions.close()

    def call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call a method of the served object's class, on that object."""
        self.ask(method, *arguments)
        return self.answer()

    def ask(self, method: Callable[..., Any], *arguments: Any) -> None:
        """Begin such a call. `answer` waits for it."""
        with suppress(BrokenPipeError):
            pickle.dump((method, arguments), self._questions)
            self._questions.flush()

    def has_answered(self, seconds: float) -> bool:
        """Wait at most so long for `answer` to have something to read, or to find the copy gone."""
        waiting = select.poll()
        waiting.register(self._answers, select.POLLIN)
        return bool(waiting.poll(seconds * 1000))

    def answer(self) -> Any:
        try:
            result, error = pickle.load(self._answers)
        except (EOFError, pickle.UnpicklingError):
            raise ModelError(
                "The process that runs the protocol on real objects ended suddenly. Does a step exit, or "
                "use an extension module that does not survive os.fork()?"
            ) from None
        if error:
            raise error
        return result

    def _serve_calls(self, questions: BinaryIO, answers: BinaryIO) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nowhere, stream)
        sys.stdout = sys.stderr = os.fdopen(nowhere, "w", errors="ignore")
        with ExitStack() as stack:
            served = None
            while True:
                method, arguments = pickle.load(questions)
                try:
                    served = served or stack.enter_context(self._serve())
                    reply = pickle.dumps((method(served, *arguments), None))
                except ModelError as error:
                    reply = pickle.dumps((None, ModelError(str(error))))
                except Refusal as refusal:
                    reply = pickle.dumps((None, ModelError(f"On real objects, the protocol {refusal.fact}")))
                except BaseException:
                    import traceback

                    reply = pickle.dumps((None, RuntimeError(traceback.format_exc())))
                answers.write(reply)
                answers.flush()
