"""Answers the machine's questions. It keeps each answer for good, so none may depend on a state."""

from __future__ import annotations

import typing
from collections.abc import Callable
from types import UnionType
from typing import Any

from mcheck import _native
from mcheck._engines.graph.rewriting.instrument import Instruments
from mcheck._engines.graph.tracking.tracked import ProxySet
from mcheck._engines.graph.tracking.trials import RECORDED, Execution, Record
from mcheck._engines.graph.translating.codegen import classes
from mcheck._engines.graph.translating.codegen.constants import Constants, rebuild
from mcheck._engines.graph.translating.oracle import foreign
from mcheck._engines.graph.translating.oracle.functions import Functions
from mcheck._engines.graph.translating.oracle.members import Members
from mcheck._engines.graph.translating.oracle.slots import Slots
from mcheck._engines.graph.translating.prelude.names import Reference, Untranslatable
from mcheck._values.codec import Uncapturable
from mcheck._values.terms import ABSENT


class Oracle:
    """`offer` is told of each value that a domain takes, with the number that `entries` gave the domain."""

    absent = ABSENT
    rebuild = staticmethod(rebuild)

    def __init__(
        self, proxy_set: ProxySet, instruments: Instruments, offer: Callable[[int, Any], None], records: bool
    ) -> None:
        proxy_set.layout.core.attach(self, records)
        self._codec, self._offered = proxy_set.layout.codec, offer
        self.constants = Constants(proxy_set.layout.core, proxy_set)
        self.functions = Functions(self.constants, instruments)
        slots = Slots(self.constants, proxy_set)
        members = Members(self.constants, self.functions, slots)
        answers: dict[str, Callable[[Any, Any], Reference]] = {
            "member": members.member,
            "setter": members.setter,
            "attribute": members.attribute,
            "operator": members.operator,
            "callable": lambda obj, _: self.functions.callable(obj),
            "foreign": self._foreign,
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
            return self.constants.refusal(str(why))
        except Uncapturable:
            return self.constants.refusal("leaves something in the state that cannot be captured")

    def refuse_closure(self) -> Reference:
        return self.constants.refusal("puts a function in the state, or hands one to Python")

    def _foreign(self, function: Any, arguments: tuple[Any, ...]) -> Reference:
        result = foreign.call(function, arguments)
        if type(result) in (list, tuple):
            return self.constants.template(result, ordered=True)
        return self.constants.constant(result)

    def _subclass(self, cls: type, wanted: Any) -> Reference:
        """`isinstance`, unless a metaclass could have its own idea of that."""
        pending = [wanted]
        while pending:
            part = pending.pop()
            if type(part) in (tuple, UnionType):
                pending += typing.get_args(part) or part
            elif type(part) not in classes.METACLASSES:
                raise Untranslatable(f"gives a {type(part).__name__} to isinstance()")
        return self.constants.constant(issubclass(cls, wanted))

    def _sorted(self, _: None, members: Any) -> Reference:
        """A set's members in the order that a run in Python gives them."""
        run = Execution("init", (), self._codec, False, RECORDED, Record())
        return self.constants.constant(tuple(run.sorted(members)))

    def _offer(self, domain: int, value: Any) -> Reference:
        self._offered(domain, value)
        return self.constants.constant(True)
