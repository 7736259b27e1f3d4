"""`@scenario`, which makes a check of one function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, overload

from mcheck._api import check
from mcheck._spec.scenario import SHORT_FORM, class_for

P = ParamSpec("P")
Names = str | tuple[str, ...] | None


@overload
def scenario(function: Callable[P, Any], /) -> Callable[P, None]: ...
@overload
def scenario(
    *, violates: Names = None, watch: Names = None, preemptions: int | None = None
) -> Callable[[Callable[P, Any]], Callable[P, None]]: ...
def scenario(function: Any = None, /, **keywords: Any) -> Any:
    """Check a function, `def` or `async def`, along every schedule. It takes the keywords of `Scenario`.

    The function is the one process, and its asserts are the properties. Calling the result runs the check
    and raises AssertionError with the trace, so pytest runs it like any test, with fixtures.
    """

    def decorate(body: Any) -> Any:
        cls = class_for(body, keywords)

        @functools.wraps(body)
        def checked(*arguments: Any, **named: Any) -> None:
            __tracebackhide__ = True
            check(cls, inspect.signature(body).bind(*arguments, **named).arguments)

        setattr(checked, SHORT_FORM, cls)
        return checked

    return decorate if function is None else decorate(function)
