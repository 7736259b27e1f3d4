"""`@scenario`, which makes a check of one function."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, overload

from mcheck._harness import check_as_test
from mcheck._spec.protocol import parameters
from mcheck._spec.scenario import SHORT_FORM, class_for

P = ParamSpec("P")
Names = str | tuple[str, ...] | None


class _Finished:
    """The result for a decorator that awaits the `async def` beneath it."""

    def __await__(self) -> Iterator[None]:
        return iter(())


@overload
def scenario(function: Callable[P, Any], /) -> Callable[P, None]: ...
@overload
def scenario(
    *,
    violates: Names = None,
    watch: Names = None,
    preemptions: int | None = None,
    stall: float = 1,
    sample: int | None = None,
) -> Callable[[Callable[P, Any]], Callable[P, None]]: ...
def scenario(function: Any = None, /, **keywords: Any) -> Any:
    """Check a function, `def` or `async def`, along every schedule. It takes the keywords of `Scenario`.

    The function is the one process, and its asserts are the properties. Calling the result runs the check
    and raises AssertionError with the trace, so pytest runs it like any test, with fixtures.
    """

    def decorate(body: Any) -> Any:
        @functools.wraps(body)
        def checked(*arguments: Any, **named: Any) -> Any:
            __tracebackhide__ = True
            given = inspect.signature(body).bind_partial(*arguments, **named).arguments
            cls = class_for(body, keywords, functools.partial(body, *arguments, **named), given)
            params = {name: given.pop(name) for name in parameters(cls) if name in given}
            cls._mc_rest = given
            check_as_test(cls, params, arguments)
            is_awaited = (
                inspect.iscoroutinefunction(body) and sys._getframe(1).f_code.co_flags & inspect.CO_COROUTINE
            )
            return _Finished() if is_awaited else None

        setattr(checked, SHORT_FORM, class_for(body, keywords))
        return checked

    return decorate if function is None else decorate(function)
