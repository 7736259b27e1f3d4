"""What one run of marked code evaluated, as a tree."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import combinations, permutations, product
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any, NamedTuple

from mcheck._real.executor import Executor
from mcheck._real.explaining.marking import Site, marked
from mcheck._runtime.errors import Abort
from mcheck._runtime.execution import current
from mcheck._spec.agent import Agent
from mcheck._spec.tool import Tool
from mcheck._values.loose import ordered

FOLLOWED = object()  # in place of a callee whose body is the record's last child
_MOST_RECORDS = 300_000
_WALKERS = (
    list,
    tuple,
    iter,
    enumerate,
    zip,
    map,
    filter,
    sorted,
    min,
    max,
    combinations,
    permutations,
    product,
)


class Spelt(NamedTuple):
    """A value as text."""

    text: str
    is_roster: bool = False  # a collection of agents or tools, whose text has nothing but their names


class Record:
    """One evaluation of an expression, a statement, a comprehension's member or a function's body."""

    __slots__ = ("callee", "children", "ended", "error", "file", "node", "number", "owner", "truth")

    def __init__(self, site: Site, number: int) -> None:
        self.node, self.file = site
        self.number = number  # in the order in which they began
        self.children: list[Record] = []
        self.ended = False  # whether an expression gave a value, and did not raise
        self.truth: bool | None = None  # the value, if it was a bool
        self.callee: object = None  # what a call or an attribute led to
        self.owner: Agent | Tool | None = None  # whose attribute it is
        self.error: tuple[BaseException, int] | None = (
            None  # what left a function's body, and from which line
        )


class Recorder:
    """Marked code calls this. It holds no values, since the code may go on to change them."""

    def __init__(self, executor: Executor, spell: Callable[[Any], Spelt | None]) -> None:
        self._executor, self._spell = executor, spell
        self._sites: list[Site] = []
        self._marked: dict[CodeType, CodeType | None] = {}
        self.start(())

    def start(self, wanted: Collection[int]) -> None:
        """Begin a run. The values of the records with these numbers are spelt out as they arise."""
        self.root = Record(Site(None, None), 0)  # type: ignore[arg-type]
        self.count = 0
        self.texts: dict[int, Spelt] = {}
        self._wanted = wanted
        self._open = [self.root]
        self._bodies: list[int] = []  # where each running function's body is in `_open`

    def close(self) -> None:
        """Marked code holds this object, and Python never collects a cycle that passes through code."""
        del self._executor, self._spell, self._marked

    def follow(self, function: Any) -> Any:
        """A function that does the same and is recorded, or None if there can be none."""
        if type(function) is MethodType:
            inner = self.follow(function.__func__)
            return inner and MethodType(inner, function.__self__)
        if type(function) is not FunctionType:
            return None
        code = function.__code__
        if any(constant is self for constant in code.co_consts):  # marked code made it
            return function
        if not self._executor.outside.ownership.owns(code, function.__globals__):
            return None
        if code not in self._marked:
            self._marked[code] = marked(self._executor.code.original(code), self, self._sites)
        if (new := self._marked[code]) is None:
            return None
        copy = FunctionType(new, function.__globals__, None, function.__defaults__, function.__closure__)
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy

    # What marked code calls.

    def begin(self, site: int) -> int:
        self.count += 1
        if self.count > _MOST_RECORDS and (run := current.get()):
            run.abort(Abort())
        record = Record(self._sites[site], self.count)
        self._open[-1].children.append(record)
        self._open.append(record)
        return len(self._open) - 1

    def end(self, position: int, value: Any) -> Any:
        record = self._open[position]
        del self._open[position:]
        record.ended = True
        if type(value) is bool:
            record.truth = value
        if record.number in self._wanted and (text := self._spell(value)) is not None:
            self.texts[record.number] = text
        return value

    def statement(self, site: int) -> None:
        del self._open[self._bodies[-1] + 1 :]
        self.begin(site)

    @contextmanager
    def call(self, site: int) -> Iterator[None]:
        position = self.begin(site)
        self._bodies.append(position)
        try:
            yield
        except AssertionError as error:
            inside = error.__traceback__ and error.__traceback__.tb_next
            self._open[position].error = error, inside.tb_lineno if inside else 0
            raise
        finally:
            del self._open[self._bodies.pop() :]

    def callee(self, function: Any) -> Any:
        followed = self.follow(function)
        self._open[-1].callee = FOLLOWED if followed else function
        if any(function is each for each in _WALKERS):
            return partial(_walk_in_order, function)
        return followed or function

    def in_order(self, held: Any) -> Any:
        return ordered(held)

    def owner(self, obj: Any, name: str) -> Any:
        """What to take an attribute from. A `property` of the user's is run here, so as to be recorded."""
        cls: Any = type(obj)
        if issubclass(cls, Agent | Tool):
            self._open[-1].owner = obj
        member = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
        if type(member) is not property or hasattr(cls, "__getattr__") or name.startswith("__"):
            return obj
        getter = cls.__getattribute__ is object.__getattribute__ and self.follow(member.fget)
        if not getter:
            return obj
        self._open[-1].callee = FOLLOWED
        return SimpleNamespace(**{name: getter(obj)})


def _walk_in_order(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """Call a built-in that iterates over its arguments. `min(a, b)` compares them instead."""
    compares = len(args) > 1 and (function is min or function is max)
    return function(*(args if compares else map(ordered, args)), **keywords)
