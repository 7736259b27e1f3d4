"""Calls into any library, which Python makes for the machine once for each value of their arguments.

native/vm/foreign.c describes the mutable objects among the arguments. They are built here, and the answer
says how the call ended and which of them it changed. The call is run and audited as a step is. It is then
made again on a copy, in other orders, and any difference or doubt leaves the step to Python.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from operator import is_
from typing import Any, NamedTuple

from mcheck._engines.graph.audit.runner import Runner, Stale
from mcheck._engines.graph.layout.slots import Layout
from mcheck._engines.graph.rewriting.standins import callee
from mcheck._engines.graph.tracking.trials import (
    LibraryCall,
    NewCode,
    Record,
    Suspicion,
    Trial,
    splits,
)
from mcheck._engines.graph.translating import prelude
from mcheck._engines.graph.translating.codegen.constants import Constants, Template
from mcheck._engines.graph.translating.codegen.forms import Lent
from mcheck._engines.graph.translating.oracle import foreign
from mcheck._engines.graph.translating.prelude.names import Ending, Reference, Untranslatable, integer
from mcheck._native import count_orders
from mcheck._runtime.errors import Refusal
from mcheck._runtime.hosts import fields, own_dict
from mcheck._values.external.callables import is_cache
from mcheck._values.freeze import Freezer, immutable_term
from mcheck._values.loose import with_loose_sets
from mcheck._values.terms import Term, parts_by_tag
from mcheck._values.thaw import Thawer

_MOST_RETRIES = 8  # of a call that meets code which has yet to be rewritten
_FIRST_AUDITS = 4  # of each kind of call. After those, one is audited each time their number has doubled
# An answer costs as much as several runs of a step in Python, so it pays only if it is used again. At first
# none is, so there is an allowance of about a second. These count the machine's runs that have to pay for it.
_ALLOWANCE, _PRICE_OF_A_CALL, _PRICE_OF_A_LOAN = 32_000, 8, 32
_MORE_THAN_AN_ITERATOR = ("__bool__", "__len__", "__contains__", "__getitem__", "__dict__")

Description = tuple[int, Any, Any, Any]  # of one object, as the arguments of `Forms.rebuild`


class _Ended(NamedTuple):
    ending: int
    result: Any
    record: Record


class Lending:
    def __init__(self, constants: Constants, runner: Runner, layout: Layout, runs: Callable[[], int]) -> None:
        """`runs` says how many runs the machine has begun."""
        self._runs, self._spent = runs, 0
        self._constants, self._runner, self._layout = constants, runner, layout
        self._codec = runner.codec
        self._calls: Counter[tuple[int, type]] = Counter()
        self._seeing: dict[int, Any] = {}  # the functions that have ever looked at their caller, by id
        self._readable: dict[int, BaseException] = {}  # the exceptions that hold only plain values, by id

    def call(self, function: Any, arguments: tuple[Any, ...]) -> Reference:
        """For arguments that are immutable."""
        return self._answer(function, lambda: [arguments], _PRICE_OF_A_CALL)

    def lend(self, function: Any, descriptions: tuple[Description, ...]) -> Reference:
        return self._answer(function, partial(self.build, descriptions), _PRICE_OF_A_LOAN)

    def build(self, descriptions: tuple[Description, ...]) -> list[Any]:
        """The parts of an object are described before it, and the tuple of arguments last."""
        built: list[Any] = []
        for type_, cls, parts, extra in descriptions:
            *real, setting = [built[part.at] if type(part) is Lent else part for part in (*parts, extra)]
            built.append(self._constants.forms.rebuild(type_, cls, tuple(real), setting))
        return built

    def _answer(self, function: Any, build: Callable[[], list[Any]], price: int) -> Reference:
        name = getattr(function, "__qualname__", None) or "a library"
        if self._spent > _ALLOWANCE and self._spent > _ALLOWANCE + self._runs():
            raise Untranslatable("gives a library values that are seldom the same twice")
        self._spent += price
        audited = self._runner.purity.is_wary()
        for _ in range(_MOST_RETRIES):
            if self._runner.purity.has_found_a_change():  # the step's next run, in Python, is refused for it
                break
            try:
                return self._attempt(function, build(), audited)
            except (NewCode, Stale):
                audited = True
            except Refusal:
                break
        raise Untranslatable(Suspicion(f"calls {name}(), which does more than give a value"))

    def _attempt(self, function: Any, objects: list[Any], audited: bool) -> Reference:
        *lent, arguments = objects
        given = self._term_of_arguments(function, arguments)
        template = Template(ordered=True, lent=lent)
        before = [self._constants.state_of(obj, template) for obj in lent]
        key = id(function), type(arguments[0]) if arguments else type(None)
        self._calls[key] += 1
        is_due = self._calls[key] <= _FIRST_AUDITS or self._calls[key].bit_count() == 1
        first = self._run(function, arguments, Trial(audited=audited or is_due))
        has_orders = first.record.widest or parts_by_tag(given)["frozenset"]
        is_on_a_loan = bool(arguments) and id(arguments[0]) in template.lent
        is_setting = foreign.may_be_a_setting(function) and not is_on_a_loan
        if is_setting and first.result is None:
            raise Untranslatable("calls a library for no result, as it would to change a setting")
        if is_due or is_setting or lent or has_orders or not self._is_fixed(first.result):
            self._compare_with_copies(function, given, arguments, first, audited)
        self._check_result(function, first, lent)
        template.seen |= {id(own_dict(obj)): obj for obj in lent if type(obj).__dictoffset__}
        changes: list[Reference] = []
        for at, (obj, old) in enumerate(zip(lent, before, strict=True)):
            new = self._constants.state_of(obj, template)
            if new[0] != old[0] or len(new[1]) != len(old[1]) or not all(map(is_, new[1], old[1])):
                changes += [integer(at), self._constants.contents(obj, template)]
            else:
                self._constants.reserve(obj, template)
        result = self._constants.convert(first.result, template)
        return self._constants.tuple_of(integer(first.ending), result, *changes)

    def _check_result(self, function: Any, ended: _Ended, lent: list[Any]) -> None:
        result = ended.result
        if is_cache(function) and (lent or not (ended.ending == Ending.RAISED or self._is_fixed(result))):
            raise Untranslatable(
                f"calls {function.__name__}(), which is cached, with something that can change"
            )
        if any(isinstance(obj, BaseException) for obj in lent) and not self._is_fixed(result):
            raise Untranslatable("takes something that can change out of an exception")
        if ended.ending == Ending.ITERATES and lent:  # it would have to see what becomes of them
            raise Untranslatable("has a library make an iterator over something that can change")
        # A library's own exception may hold a lent object where nothing shows it, and print it later.
        is_open = isinstance(result, BaseException) and (not lent or type(result).__module__ == "builtins")
        held = immutable_term(self._codec, _held_by(result)) if is_open else None
        if held and not parts_by_tag(held[0])["frozenset"]:  # no copy could vary an order inside it
            self._readable[id(result)] = result

    def _is_fixed(self, value: Any) -> bool:
        return immutable_term(self._codec, value) is not None

    def _freeze(self, value: Any) -> tuple[Term, Freezer]:
        freezer = Freezer(self._codec, exact=True)
        freezer.kept = self._constants.mutable
        term = freezer.freeze(value)
        if freezer.refers:  # nothing would note what is read through it
            raise Untranslatable("hands the protocol or an agent to a library")
        return term, freezer

    def _term_of_arguments(self, function: Any, arguments: tuple[Any, ...]) -> Term:
        term, _ = self._freeze(arguments)
        self._layout.lent_classes.update(part[1][1] for part in parts_by_tag(term)["object"])
        kept = [self._constants.mutable[key] for _, key in parts_by_tag(term)["kept"]]
        named = [self._codec.constants[name] for _, name in parts_by_tag(term)["const"]]
        for constant in (*kept, *named):
            if with_loose_sets(constant) is not constant:  # no copy could vary its order
                raise Untranslatable("hands a constant set to a library")
            if isinstance(constant, BaseException) and not (
                id(constant) in self._readable and foreign.only_reads(function, constant)
            ):
                raise Untranslatable("hands an exception to a library, or looks deep into one")
        return term

    def _run(self, function: Any, arguments: tuple[Any, ...], trial: Trial) -> _Ended:
        record = Record()
        self._runner.uninstrumented = False
        run = LibraryCall("property", (), self._codec, bool(self._layout.identities), trial, record)
        answer, error = self._runner.execute(run, _call_and_drain, function, *prelude.with_names(arguments))
        if run.sees_caller:
            self._seeing[id(function)] = function
        if id(function) in self._seeing:
            raise Untranslatable("makes a call that asks which exception is being handled")
        if run.tells_apart:
            raise Untranslatable("has Python call code that compares objects with `is`")
        if record.skipped or record.named or record.lent or self._runner.uninstrumented:
            raise Untranslatable("has a library call code whose order or names have to be varied")
        if error is None:
            ending, result = answer
            return _Ended(ending, result, record)
        if not foreign.can_be_caught(function, error):
            raise error if type(error) is Untranslatable else Untranslatable("raises an exception")
        return _Ended(Ending.RAISED, error.with_traceback(None), record)

    def _outcome(self, arguments: tuple[Any, ...], ended: _Ended) -> tuple[Term, Freezer]:
        result = ended.result
        if isinstance(result, BaseException):
            result = type(result), held if self._is_fixed(held := _held_by(result)) else None
        return self._freeze((ended.ending, result, arguments))

    def _compare_with_copies(
        self, function: Any, given: Term, arguments: tuple[Any, ...], first: _Ended, audited: bool
    ) -> None:
        """A copy has other addresses, and sets that tell when they are walked."""
        constants = self._constants
        kept = {part: constants.mutable[part[1]] for part in parts_by_tag(given)["kept"]}
        expected, ours = self._outcome(arguments, first)
        variants = [0]
        for variant in variants:
            copy = Thawer(self._codec, kept, loose=True).thaw(given)
            again = self._run(function, copy, Trial(variant, loose=True, audited=audited))
            found, theirs = self._outcome(copy, again)
            if found != expected:
                raise Untranslatable(Suspicion("gets another result from a library when it calls again"))
            if older := [obj for obj in ours.alive if id(obj) in ours.seen and id(obj) in theirs.seen]:
                for obj in older:  # the call did not make it, so it is no value that a step may own
                    constants.constant(obj)
                expected, ours = self._outcome(arguments, first)
            if not variant and again.record.widest:
                variants += [*range(1, count_orders(again.record.widest)), *splits(again.record)]


def _held_by(error: BaseException) -> tuple[Any, ...]:
    return error.args, *fields(error).items()


def _call_and_drain(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[int, Any]:
    result = callee(function)(*arguments, **keywords)
    if not isinstance(result, Iterator):
        return Ending.RETURNED, result
    if any(hasattr(result, name) for name in _MORE_THAN_AN_ITERATOR):
        raise Untranslatable(f"uses a {type(result).__name__}, which is more than an iterator")
    if sys.getrefcount(result) > foreign.UNSHARED:
        raise Untranslatable("takes an iterator that a library also holds")
    try:
        return Ending.ITERATES, prelude.members_of(result)
    except Exception:  # the step might never have got that far
        raise Untranslatable("takes an iterator that is long, or that raises an exception") from None
