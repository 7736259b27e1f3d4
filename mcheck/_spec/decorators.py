"""The decorators that mark methods as steps and properties. They return the method itself."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, TypeAlias, TypeVar, overload

from mcheck._runtime.errors import ModelError
from mcheck._runtime.hosts import Host
from mcheck._runtime.places import place_of
from mcheck._runtime.references import WRAPPERS
from mcheck._spec.formulas import Formula, mistake
from mcheck._spec.kinds import Kind
from mcheck._spec.protocol import Protocol
from mcheck._spec.symmetric import Symmetric

F = TypeVar("F", bound=Callable[..., Any])
Domain: TypeAlias = Iterable[Any] | Callable[[Any], Iterable[Any]]
Strength: TypeAlias = Literal["weak", "strong"]

MAX_INSTANCES = 200_000  # of all steps and properties together
_MARK = "_mc_declaration"
_WRITTEN = "_mc_declared"  # of a class: the methods that were marked in its body
# By id: each iterator that was a domain, and its values. It would be empty for a second decorator.
_drained: dict[int, tuple[Iterator[Any], tuple[Any, ...]]] = {}
_LEADING = {Kind.TRANSITION: ("self", "before"), Kind.HANDLER: ("self", "message", "sender")}  # parameters


class Fairness:
    """One condition for all instances of all the actions that are given it as `fair=`.

    Some member of the group is taken if one stays enabled ("weak"), or is enabled again and again ("strong").
    """

    __module__ = "mcheck"

    def __init__(self, strength: Strength) -> None:
        if strength not in ("weak", "strong"):
            raise mistake(f"Fairness takes 'weak' or 'strong', but was given {strength!r}.")
        self.strength = strength

    def __repr__(self) -> str:
        return f"Fairness({self.strength!r})"


Fair: TypeAlias = Strength | Fairness | None


@dataclass(frozen=True)
class Declaration:
    """What a decorator said about a method."""

    kind: Kind
    domains: dict[str, Domain] = field(default_factory=dict)
    fair: Fair = None
    budget: int | None = None
    optional: bool = False
    idle: bool = False
    fault: bool = False
    within: int | None = None
    counting: str | None = None
    after: Callable[..., object] | None = None
    messages: tuple[type, ...] = ()
    crashes: int | None = None
    daemon: bool = False
    formula: Formula | None = None
    abstract: tuple[type, dict[str, Any]] | None = None  # what is refined, with its parameters

    @property
    def strength(self) -> Strength | None:
        return self.fair.strength if isinstance(self.fair, Fairness) else self.fair


def declarations(cls: type) -> dict[str, tuple[Callable[..., Any], Declaration]]:
    """A class's marked methods in the order written, parents first, with overrides applied."""
    found: dict[str, Declaration] = {}
    for base in reversed(cls.__mro__):
        for name, member in vars(base).items():
            for wrapper, (held, *_) in WRAPPERS.items():
                if issubclass(type(member), wrapper) and hasattr(inner := getattr(member, held), _MARK):
                    raise _error(inner, f"is a {type(member).__name__} in {name}. Make it a plain method.")
            if isinstance(declared := inspect.getattr_static(member, _MARK, None), Declaration):
                found[name] = declared
            elif isinstance(member, Formula) and not _is_a_part(name, member, base):
                found[name] = Declaration(Kind.FORMULA, formula=member)
            elif member is None:
                found.pop(name, None)
        found |= _covered(base)
    _check_nothing_is_ignored(cls, found)
    methods = {name: (getattr(cls, name), declared) for name, declared in found.items()}
    for name, (method, declared) in methods.items():
        if declared.formula is not None:
            if method is not declared.formula:
                raise ModelError(
                    f"{cls.__name__}.{name} replaces a formula with {method!r}. Override it with a formula "
                    f"or a marked method, or remove it with `{name} = None`."
                )
            first = next(part.function for part in declared.formula.walk() if part.function is not None)
            methods[name] = first, declared
            continue
        if not inspect.isfunction(method):
            raise ModelError(
                f"{cls.__name__}.{name} replaces a method marked @{declared.kind} with {method!r}. "
                f"Override it with a method, remove it with `{name} = None`, or use another name."
            )
        _check_signature(method, declared)
    return methods


def _check_nothing_is_ignored(cls: type, found: dict[str, Declaration]) -> None:
    """Things that look as if they declared or changed something, and would not."""
    used = {
        part.function: name
        for name, declared in found.items()
        if declared.formula is not None
        for part in declared.formula.walk()
    }
    for name, member in [pair for base in cls.__mro__ for pair in vars(base).items()]:
        if isinstance(member, Fairness) and getattr(cls, name) is not member:
            for action in [action for action, declared in found.items() if declared.fair is member]:
                raise ModelError(
                    f"{cls.__name__}.{name} replaces a fairness group, but {action} keeps the one that it "
                    f"was marked with. Mark {action} again in {cls.__name__}."
                )
        if inspect.isfunction(member) and member in used and getattr(cls, name) is not member:
            raise ModelError(
                f"{cls.__name__}.{name} replaces a method, but the formula {used[member]} keeps the one "
                f"that it was given. In the formula, write `lambda s: s.{name}()`."
            )
        is_a_namespace = isinstance(member, type) and not (
            issubclass(member, Host) or type.__subclasses__(member)
        )
        if is_a_namespace and member.__qualname__.endswith(f"{cls.__name__}.{name}"):
            for inner, part in vars(member).items():
                if type(part) is Formula or (inspect.isfunction(part) and hasattr(part, _MARK)):
                    raise ModelError(
                        f"{cls.__name__}.{name}.{inner} is in a nested class, where it would not be checked. "
                        f"Move it to the body of {cls.__name__}."
                    )
        is_collection = type(member) in (list, tuple, set, frozenset)
        held = member.values() if type(member) is dict else member if is_collection else ()
        if not name.startswith("_") and any(type(part) is Formula for part in held):
            raise ModelError(
                f"{cls.__name__}.{name} is a {type(member).__name__} of formulas, and only a formula is a "
                "property. Use ltl.forall, or join them with &."
            )


def _is_a_part(name: str, formula: Formula, cls: type) -> bool:
    """Whether a private formula only serves to build others."""
    others = [other for other in vars(cls).values() if isinstance(other, Formula) and other is not formula]
    return name.startswith("_") and any(part is formula for other in others for part in other.walk())


def _covered(cls: type) -> dict[str, Declaration]:
    """Declarations in a class's body that another decorator has hidden, as one without `wraps` does."""
    found, members = {}, vars(cls)
    visible = [inspect.getattr_static(member, _MARK, None) for member in members.values()]
    for method in members.get(_WRITTEN, ()):
        name, declared = method.__name__, vars(method)[_MARK]
        member = members.get(name)
        if member is None or any(other is declared for other in visible):
            continue
        if inspect.isfunction(member) and inspect.unwrap(member) is inspect.unwrap(method):
            continue  # it was wrapped and marked anew
        if inspect.isfunction(member) and inspect.unwrap(member).__qualname__ == method.__qualname__:
            raise _error(
                method, f"is replaced by a later method of the same name, at {place_of(member)}. Rename one."
            )
        found[name] = declared
    return found


def _note_in_class_body(method: Any) -> None:
    """Only the class's body knows of a method that is about to be covered or replaced."""
    owner, frame = method.__qualname__.rpartition(".")[0], inspect.currentframe()
    while frame and frame.f_code.co_qualname != owner:
        frame = frame.f_back
    if frame and not frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        frame.f_locals[_WRITTEN] = (*frame.f_locals.get(_WRITTEN, ()), method)


def _error(function: Any, fact: str) -> ModelError:
    return ModelError(f"{getattr(function, '__qualname__', function)} ({place_of(function)}) {fact}")


def _check_signature(function: Callable[..., Any], declared: Declaration) -> None:
    inner = inspect.unwrap(function)
    lazy = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    if lazy or (declared.kind is not Kind.PROCESS and inspect.iscoroutinefunction(inner)):
        raise _error(function, "is async or a generator, so calling it would run nothing. Use a plain def.")
    leading = _LEADING.get(declared.kind, ("self",))
    try:
        inspect.signature(function, follow_wrapped=False).bind(*leading, **declared.domains)
    except TypeError as error:
        wanted = ", ".join([*leading, *declared.domains])
        raise _error(
            function,
            f"cannot be called as ({wanted}): {error}. Each further parameter needs a domain of the "
            "same name in the decorator, and each domain a parameter.",
        ) from None


def _domain(function: Any, name: str, domain: Any) -> Domain:
    if isinstance(domain, Symmetric | set | frozenset):
        return domain
    if isinstance(domain, Iterable):
        values = tuple(islice(domain, MAX_INSTANCES + 1))
        if isinstance(domain, Iterator):
            values = _drained.setdefault(id(domain), (domain, values))[1]
        if len(values) > MAX_INSTANCES:
            raise _error(
                function, f"has more than {MAX_INSTANCES:,} values for {name}. Use a few typical ones."
            )
        return values
    if callable(domain):
        return typing.cast(Domain, domain)
    raise _error(
        function,
        f"has {name}={domain!r}, which is no option and no domain (an iterable, or a function of the state).",
    )


def _check_options(function: Any, declared: Declaration) -> None:
    if declared.strength not in (None, "weak", "strong"):
        raise _error(function, f"has fair={declared.fair!r}. Use 'weak' or 'strong', or a Fairness group.")
    if declared.fair and declared.optional:
        raise _error(
            function, "is optional, so it never has to happen and cannot be fair. Remove one of the two."
        )
    for name in ("budget", "within", "crashes"):
        count = getattr(declared, name)
        if count is not None and (type(count) is not int or not 0 <= count < 2**31):
            raise _error(function, f"has {name}={count!r}. Give a whole number, 0 or more.")
    if type(declared.optional) is not bool or type(declared.idle) is not bool:
        raise _error(function, "needs True or False for optional= and idle=.")
    if declared.counting is not None and (declared.within is None or not isinstance(declared.counting, str)):
        raise _error(
            function, "needs an action's name for counting=, and a bound: within=5, counting='tick'."
        )
    if declared.after is not None and not callable(declared.after):
        raise _error(function, "needs a function of the state for after=, as in after=lambda s: s.asked.")


def declare(function: Any, kind: Kind, domains: dict[str, Any], **options: Any) -> Any:
    """Mark a function, or give the decorator that will."""

    def mark(method: Any) -> Any:
        if not inspect.isfunction(method):
            raise ModelError(
                f"@{kind} goes on a plain method and takes only keywords, but was given {method!r}."
            )
        if _MARK in vars(method) and not hasattr(method, "__wrapped__"):
            raise _error(method, "has two mcheck decorators. Write one method for each.")
        known = {name: _domain(method, name, domain) for name, domain in domains.items()}
        declared = Declaration(kind, known, **options)
        _check_options(method, declared)
        _check_signature(method, declared)
        setattr(method, _MARK, declared)
        _note_in_class_body(method)
        return method

    return mark if function is None else mark(function)


@overload
def action(method: F, /) -> F: ...
@overload
def action(
    *,
    fair: Fair = None,
    budget: int | None = None,
    optional: bool = False,
    idle: bool = False,
    **domains: Domain,
) -> Callable[[F], F]: ...
def action(
    method: Any = None,
    /,
    *,
    fair: Fair = None,
    budget: int | None = None,
    optional: bool = False,
    idle: bool = False,
    **domains: Domain,
) -> Any:
    """An atomic step, with one instance for each combination of its domains' values.

    `fair` keeps each instance from being starved, `budget` bounds how often it fires on a path, an
    `optional` action never has to happen, and an `idle` one waits until nothing else has to.
    """
    return declare(method, Kind.ACTION, domains, fair=fair, budget=budget, optional=optional, idle=idle)


@overload
def fault(method: F, /) -> F: ...
@overload
def fault(*, budget: int | None = None, **domains: Domain) -> Callable[[F], F]: ...
def fault(method: Any = None, /, *, budget: int | None = None, **domains: Domain) -> Any:
    """An optional action that traces draw as a fault."""
    return declare(method, Kind.ACTION, domains, budget=budget, optional=True, fault=True)


@overload
def invariant(method: F, /) -> F: ...
@overload
def invariant(**domains: Domain) -> Callable[[F], F]: ...
def invariant(method: Any = None, /, **domains: Domain) -> Any:
    """True in every reachable state."""
    return declare(method, Kind.INVARIANT, domains)


@overload
def transition(method: F, /) -> F: ...
@overload
def transition(**domains: Domain) -> Callable[[F], F]: ...
def transition(method: Any = None, /, **domains: Domain) -> Any:
    """True across every step: `def p(self, before)`."""
    return declare(method, Kind.TRANSITION, domains)


@overload
def at_end(method: F, /) -> F: ...
@overload
def at_end(**domains: Domain) -> Callable[[F], F]: ...
def at_end(method: Any = None, /, **domains: Domain) -> Any:
    """True in every state where no step that has to happen changes anything."""
    return declare(method, Kind.AT_END, domains)


@overload
def sometimes(method: F, /) -> F: ...
@overload
def sometimes() -> Callable[[F], F]: ...
def sometimes(method: Any = None, /) -> Any:
    """True in some reachable state. It catches a protocol that passes by doing nothing."""
    return declare(method, Kind.SOMETIMES, {})


@overload
def eventually(method: F, /) -> F: ...
@overload
def eventually(
    *,
    within: int | None = None,
    counting: str | None = None,
    after: Callable[..., object] | None = None,
    **domains: Domain,
) -> Callable[[F], F]: ...
def eventually(
    method: Any = None,
    /,
    *,
    within: int | None = None,
    counting: str | None = None,
    after: Callable[..., object] | None = None,
    **domains: Domain,
) -> Any:
    """Becomes true: on every fair path, or on every path in at most `within` steps.

    It is owed from the initial states, or from every state where `after` is true. With `counting`,
    only the steps of the action with that name count towards the bound.
    """
    return declare(method, Kind.EVENTUALLY, domains, within=within, counting=counting, after=after)


@overload
def constraint(method: F, /) -> F: ...
@overload
def constraint(**domains: Domain) -> Callable[[F], F]: ...
def constraint(method: Any = None, /, **domains: Domain) -> Any:
    """Bounds the search. A state where it is false is checked by invariants, but is not counted or expanded.

    The step to that state still counts as enabled, so a bound makes no end state and no liveness violation.
    """
    return declare(method, Kind.CONSTRAINT, domains)


def refines(abstract: type, /, **params: Any) -> Callable[[F], F]:
    """The protocol behaves as `abstract` does. The method gives that protocol's attributes, as a dict."""
    if not (isinstance(abstract, type) and issubclass(abstract, Protocol)):
        raise mistake(
            f"@refines takes a Protocol class, as in @refines(Mutex, n=3), but was given {abstract!r}."
        )
    return typing.cast(Callable[[F], F], declare(None, Kind.REFINES, {}, abstract=(abstract, params)))


@overload
def on(*messages: type) -> Callable[[F], F]: ...
@overload
def on(method: F, /) -> F: ...
def on(*messages: Any) -> Any:
    """An agent's handler for messages of these classes: `def handle(self, message, sender)`.

    Used bare, it takes the class that its message is annotated with, or else every message.
    """
    if len(messages) == 1 and inspect.isfunction(messages[0]):
        return declare(messages[0], Kind.HANDLER, {})
    classes = tuple(cls for message in messages for cls in typing.get_args(message) or [message])
    if not all(isinstance(cls, type) for cls in classes):
        raise ModelError(f"@on takes message classes, as in @on(Vote), but was given {messages!r}.")
    return declare(None, Kind.HANDLER, {}, messages=classes)


@overload
def timer(method: F, /) -> F: ...
@overload
def timer() -> Callable[[F], F]: ...
def timer(method: Any = None, /) -> Any:
    """An agent's method that runs when the timer set by `self.set_timer(name, ticks)` runs out."""
    return declare(method, Kind.TIMER, {})
