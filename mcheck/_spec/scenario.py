"""The base class of scenarios, and the class that stands behind the short form."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from types import new_class
from typing import Any, NamedTuple, TypeAlias

from mcheck._runtime.errors import ModelError
from mcheck._runtime.hosts import Host
from mcheck._runtime.places import place_of
from mcheck._spec.process import process
from mcheck._spec.protocol import Protocol, names_given

_INHERITED: Any = object()
SHORT_FORM = "_mc_scenario"  # the attribute under which a `@scenario` function keeps its class


Teardown: TypeAlias = tuple[int, Callable[[], Any]]  # with a number other than 0, for a refusal to name it by

# These are called when a scenario is defined. The engines are a layer above, so one of them fills this in.
on_definition: list[Callable[[], None]] = []


class Prepared(NamedTuple):
    """Where a test's fixtures have left off, for executions to go on from there."""

    time: float
    monotonic: float
    random_state: Any  # if they have seeded `random`


@dataclass(frozen=True)
class Harness:
    """What the test that a scenario stands for adds to each execution."""

    folder: str | None = None  # the test's own, which executions may change in place of an empty one
    teardowns: Callable[[frozenset[int]], Iterable[Teardown]] | None = (
        None  # all but those with these numbers
    )
    prepared: Prepared | None = None  # if any code of the user's has run before its body
    loop: Any = None  # the event loop that its async fixtures have run on
    # After a pass, the engine says which teardowns remove something real, and which must not run again.
    removing: set[int] = field(default_factory=set)
    unsafe: set[int] = field(default_factory=set)


class Scenario(Host):
    """Real code to check as it is. `__init__` and the processes run afresh for each schedule.

    `watch="pkg"` checks an installed package like your own code. `preemptions=k` covers the executions with
    at most k pre-emptions, and None all of them. `stall=seconds` is how long, in all, threads that could run
    may be held up while the clock goes on. `sample=n` stops after n executions, and passes with no proof if
    none has failed. These are inherited; `violates=` makes a control, and is not.
    """

    __module__ = "mcheck"
    _mc_violates: tuple[str, ...] = ()
    _mc_watch: tuple[str, ...] = ()
    _mc_preemptions: int | None = None
    _mc_stall: float = 1
    _mc_sample: int | None = None
    _mc_harness = Harness()
    _mc_rest: dict[str, Any] = {}  # what a `@scenario` function is given for its `*` and `**` parameters

    def __init_subclass__(
        cls,
        violates: str | tuple[str, ...] | None = None,
        watch: str | tuple[str, ...] | None = _INHERITED,
        preemptions: int | None = _INHERITED,
        stall: float = _INHERITED,
        sample: int | None = _INHERITED,
        **others: Any,
    ) -> None:
        if issubclass(cls, Protocol):
            raise ModelError(f"{cls.__name__} is both a Protocol and a Scenario. Keep one of the two.")
        try:
            super().__init_subclass__(**others)
        except TypeError:
            raise ModelError(
                f"{cls.__name__} has the keyword {next(iter(others))}=. A scenario takes violates=, watch=, "
                "preemptions=, stall= and sample=."
            ) from None
        cls._mc_violates = names_given(cls, "violates", violates, "a property's name")
        if watch is not _INHERITED:
            cls._mc_watch = names_given(cls, "watch", watch or None, "a package's name")
        if preemptions is not _INHERITED:
            cls._mc_preemptions = _count_given(cls, "preemptions", preemptions, least=0)
        if sample is not _INHERITED:
            cls._mc_sample = _count_given(cls, "sample", sample, least=1)
        if stall is not _INHERITED:
            if type(stall) not in (int, float) or not 0 <= stall < math.inf:
                raise ModelError(f"{cls.__name__} has stall={stall!r}. Give a number of seconds, 0 or more.")
            cls._mc_stall = stall
        for notify in on_definition:
            notify()


def _count_given(cls: type, keyword: str, count: int | None, *, least: int) -> int | None:
    if count is not None and (type(count) is not int or count < least):
        raise ModelError(
            f"{cls.__name__} has {keyword}={count!r}. Give a whole number, {least} or more, or None."
        )
    return count


Checkable: TypeAlias = Protocol | Scenario


def class_behind(value: Any) -> Any:
    """The class of a `@scenario` function. Anything else is given back."""
    return getattr(value, SHORT_FORM, value) if inspect.isroutine(value) else value


def class_for(
    function: Callable[..., Any],
    keywords: dict[str, Any],
    call: Callable[[], Any] | None = None,
    given: Container[str] = (),
) -> type[Scenario]:
    """A scenario whose one process is this function, and whose parameters are the function's.

    `call` is one call of it, which has the parameters in `given`. A decorator may supply the others.
    """
    if not inspect.isfunction(function):
        raise ModelError(f"@scenario goes on a function and takes only keywords, but was given {function!r}.")
    signature = inspect.signature(function)
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    title = f"{function.__name__} ({place_of(function)})"
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ModelError(f"{title} is a generator, so calling it would run nothing. Remove its yield.")
    taken = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for name, parameter in signature.parameters.items()
        if parameter.kind in named and (not call or name in given or parameter.default is not parameter.empty)
    ]

    def initialise(scenario: Any, /, **params: Any) -> None:
        scenario._mc_arguments = params

    def run(scenario: Any) -> Any:
        return call() if call else function(**scenario._mc_arguments)

    receiver = inspect.Parameter("_mc_scenario", inspect.Parameter.POSITIONAL_ONLY)
    initialise.__signature__ = signature.replace(  # type: ignore[attr-defined]
        parameters=[receiver, *taken]
    )
    members = {
        "__init__": initialise,
        "__module__": function.__module__,
        "__qualname__": function.__qualname__,
        "_mc_function": staticmethod(function),
        "main": process(run),
    }
    return new_class(function.__name__, (Scenario,), keywords, lambda body: body.update(members))
