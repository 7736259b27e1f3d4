"""Answers the machine's questions. It keeps each answer for good, so none may depend on a state."""

from __future__ import annotations

import typing
from collections.abc import Callable
from types import FunctionType, UnionType
from typing import Any

from mcheck import _native
from mcheck._engines.graph.audit.runner import Runner
from mcheck._engines.graph.tracking.tracked import ProxySet
from mcheck._engines.graph.tracking.trials import RECORDED, Execution, Record
from mcheck._engines.graph.translating.codegen import classes
from mcheck._engines.graph.translating.codegen.constants import Constants
from mcheck._engines.graph.translating.oracle import foreign
from mcheck._engines.graph.translating.oracle.functions import Functions
from mcheck._engines.graph.translating.oracle.lending import Description, Lending
from mcheck._engines.graph.translating.oracle.members import Members
from mcheck._engines.graph.translating.oracle.slots import Slots
from mcheck._engines.graph.translating.prelude.names import Ending, Reference, Untranslatable, integer
from mcheck._runtime.errors import Abort
from mcheck._runtime.execution import enter
from mcheck._spec.network_runtime import FIXED
from mcheck._values.codec import Uncapturable, is_nan
from mcheck._values.terms import ABSENT


class Oracle:
    """`offer` is told of each value that a domain takes, with the number that `entries` gave the domain."""

    absent = ABSENT

    def __init__(
        self,
        proxy_set: ProxySet,
        runner: Runner,
        offer: Callable[[int, Any], None],
        runs: Callable[[], int],
        records: bool,
    ) -> None:
        proxy_set.layout.core.attach(self, records, bool(proxy_set.layout.shape.loose))
        self._codec, self._offered = proxy_set.layout.codec, offer
        self.constants = Constants(proxy_set.layout.core, proxy_set)
        self.rebuild = self.constants.forms.rebuild
        self._lending = Lending(self.constants, runner, proxy_set.layout, runs)
        self.functions = Functions(self.constants, runner.instruments)
        slots = Slots(self.constants, proxy_set)
        members = Members(self.constants, self.functions, slots)
        answers: dict[str, Callable[[Any, Any], Reference]] = {
            "member": members.member,
            "setter": members.setter,
            "attribute": members.attribute,
            "operator": members.operator,
            "callable": lambda obj, _: self.functions.callable(obj),
            "foreign": self._foreign,
            "lend": self._lend,
            "subclass": self._subclass,
            "sorted": self._sorted,
            "offer": self._offer,
            "item": slots.item,
            "load": slots.load,
            "header": slots.header,
            "number": slots.number,
            "ordered_number": slots.number,
        }
        self._answers = {_native.QUESTIONS.index(name): answer for name, answer in answers.items()}

    def ask(self, question: int, a: Any, b: Any) -> Reference:
        try:
            return self._answers[question](a, b)
        except Untranslatable as why:
            return self.constants.refusal(why.args[0])
        except Uncapturable:
            return self.constants.refusal("leaves something in the state that cannot be captured")

    def refuse_closure(self) -> Reference:
        return self.constants.refusal("puts a function in the state, or hands one to Python")

    def _foreign(self, function: Any, arguments: tuple[Any, ...]) -> Reference:
        if type(function) is FunctionType and function in FIXED:
            result = self._fixed(function, arguments)
        elif not foreign.is_plain_call(function, arguments):
            return self._lending.call(function, arguments)
        else:
            try:
                result = function(*arguments)
            except Exception:
                return self._lending.call(function, arguments)
            if is_nan(result):
                raise Untranslatable("makes a NaN")  # which would be one object wherever this answer is used
        is_new = type(result) in (list, tuple) and function not in FIXED
        converted = self.constants.template(result, True) if is_new else self.constants.constant(result)
        return self.constants.tuple_of(integer(Ending.RETURNED), converted)

    def _fixed(self, function: Any, arguments: tuple[Any, ...]) -> Any:
        """One of the network's. If it refuses, the step runs in Python, which can name the line."""
        outer = enter(Execution("property", (), self._codec, False, RECORDED, Record()))
        try:
            return function(*arguments)
        except (Abort, Exception):
            raise Untranslatable("makes a mistake in its use of the network") from None
        finally:
            enter(outer)

    def _lend(self, function: Any, descriptions: tuple[Description, ...]) -> Reference:
        if type(function) is FunctionType and function in FIXED:
            return self._foreign(function, self._lending.build(descriptions)[-1])
        return self._lending.lend(function, descriptions)

    def _subclass(self, cls: type, wanted: Any) -> Reference:
        """`isinstance`, or that function itself if a metaclass could have its own idea of the matter."""
        pending = [wanted]
        while pending:
            part = pending.pop()
            if type(part) in (tuple, UnionType):
                pending += typing.get_args(part) or part
            elif type(part) not in classes.METACLASSES:
                return self.constants.constant(isinstance)
        return self.constants.constant(issubclass(cls, wanted))

    def _sorted(self, _: None, members: Any) -> Reference:
        """A set's members in the order that a run in Python gives them."""
        run = Execution("init", (), self._codec, False, RECORDED, Record())
        return self.constants.constant(tuple(run.sorted(members)))

    def _offer(self, domain: int, value: Any) -> Reference:
        self._offered(domain, value)
        return self.constants.constant(True)
