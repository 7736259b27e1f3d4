"""Answers the machine's questions. It keeps each answer for good, so none may depend on a state."""

from __future__ import annotations

import typing
from collections.abc import Callable
from types import UnionType
from typing import Any

from mcheck import _native
from mcheck._engines.graph.audit.runner import Runner, Stale
from mcheck._engines.graph.rewriting.standins import callee
from mcheck._engines.graph.tracking.tracked import ProxySet
from mcheck._engines.graph.tracking.trials import RECORDED, Execution, NewCode, Record, Trial
from mcheck._engines.graph.translating.codegen import classes
from mcheck._engines.graph.translating.codegen.constants import Constants, rebuild
from mcheck._engines.graph.translating.oracle import foreign
from mcheck._engines.graph.translating.oracle.functions import Functions
from mcheck._engines.graph.translating.oracle.members import Members
from mcheck._engines.graph.translating.oracle.slots import Slots
from mcheck._engines.graph.translating.prelude.names import Reference, Untranslatable
from mcheck._runtime.errors import Abort, Refusal
from mcheck._runtime.execution import enter
from mcheck._spec.network_runtime import FIXED
from mcheck._values.codec import Uncapturable, is_nan
from mcheck._values.external.callables import is_cache
from mcheck._values.freeze import immutable_term
from mcheck._values.terms import ABSENT

_MOST_RETRIES = 8  # of a cached function that meets code which has yet to be rewritten


class Oracle:
    """`offer` is told of each value that a domain takes, with the number that `entries` gave the domain."""

    absent = ABSENT
    rebuild = staticmethod(rebuild)

    def __init__(
        self, proxy_set: ProxySet, runner: Runner, offer: Callable[[int, Any], None], records: bool
    ) -> None:
        proxy_set.layout.core.attach(self, records, bool(proxy_set.layout.shape.loose))
        self._codec, self._offered = proxy_set.layout.codec, offer
        self._runner, self._symmetric = runner, bool(proxy_set.layout.identities)
        self.constants = Constants(proxy_set.layout.core, proxy_set)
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
        if is_cache(function):
            return self._cached(function, *arguments)
        if function in FIXED:
            return self._fixed(function, arguments)
        result = foreign.call(function, arguments)
        if is_nan(result):
            raise Untranslatable("makes a NaN")  # which would be one object wherever this answer is used
        if type(result) in (list, tuple):
            return self.constants.template(result, ordered=True)
        return self.constants.constant(result)

    def _fixed(self, function: Any, arguments: tuple[Any, ...]) -> Reference:
        """One of the network's. If it refuses, the step runs in Python, which can name the line."""
        outer = enter(Execution("property", (), self._codec, False, RECORDED, Record()))
        try:
            return self.constants.constant(function(*arguments))
        except (Abort, Exception):
            raise Untranslatable("makes a mistake in its use of the network") from None
        finally:
            enter(outer)

    def _cached(self, cache: Any, arguments: tuple[Any, ...], keywords: tuple[Any, ...]) -> Reference:
        """This runs the user's code, so it is audited as a step is. Any doubt leaves the step to Python."""
        if immutable_term(self._codec, (arguments, keywords)) is None:
            raise Untranslatable(f"gives something that can change to {cache.__name__}(), which is cached")
        for audited in (False, *[True] * _MOST_RETRIES):
            record = Record()
            run = Execution("property", (), self._codec, self._symmetric, Trial(audited=audited), record)
            try:
                answer, error = self._runner.execute(run, lambda: callee(cache)(*arguments, **dict(keywords)))
            except (NewCode, Stale):
                continue
            except Refusal:
                break
            is_in_doubt = record.sensitive or record.skipped or record.named or record.lent
            if error or is_in_doubt or immutable_term(self._codec, answer) is None:
                break
            return self.constants.constant(answer)
        raise Untranslatable(f"calls {cache.__name__}(), which is cached and does more than give a value")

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
