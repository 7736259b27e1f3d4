"""In the caller: repeats what needs it under each order, and finds the values that follow the hash seed."""

from __future__ import annotations

import dis
import inspect
import os
import sys
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any, NamedTuple, NoReturn
from weakref import WeakKeyDictionary

from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.preamble.caller import CALLER, other_arguments, preparations
from mcheck._engines.scenario.preamble.modules import behind, names_in
from mcheck._engines.scenario.preamble.traces import line_of, real_walks, with_traces
from mcheck._engines.scenario.preamble.unrecorded import CutShort, may_escape_the_record
from mcheck._engines.scenario.steps import (
    ARGUMENTS,
    FIXTURES,
    INPUTS,
    Difference,
    Fingerprint,
    Holder,
    Inherited,
    Job,
    Line,
    Outcome,
    Preamble,
    Repeated,
    Route,
    other_orders,
)
from mcheck._runtime.errors import ModelError
from mcheck._runtime.places import code_of, place
from mcheck._runtime.walks import Record, Walk

# Enough for every order of four members, and for each single change to the choices of one execution.
_MOST_REPETITIONS = 32
_MOST_PLACES = 5  # that an assumption lists
_UNREPEATED = "no value follows the order of a set in {}, which could not be run again"
_UNSEEN = "nothing that the scenario uses follows the order of the set that was walked at {}"
_SOME_ORDERS = "the sets that imports and fixtures walk were tried in some orders only"
_CUT_SHORT = (
    "{} before the scenario begins. What comes of that may be different under another PYTHONHASHSEED, and "
    "mcheck could not run {} again to find out. {}, or move that line away from the code that cannot be run "
    "again, such as what writes a file or connects."
)

Run = Callable[[Job], Outcome | None]  # None if the job was cut short


class _Findings(NamedTuple):
    inherited: Inherited = {}
    first: Repeated | None = None  # None if no repetition came to an end
    has_same_rounds: bool = False  # each order gives the same tests or checks, if in another order
    is_partial: bool = False  # some orders were left out
    failed: tuple[Line, ...] = ()
    cut: tuple[Line, ...] = ()


# A suite pays once for each test module's imports, each function's parameters and each list of fixtures.
_known: WeakKeyDictionary[object, dict[object, _Findings]] = WeakKeyDictionary()
_warned_of: set[Line] = set()


def _reordered(prints: list[Fingerprint | None]) -> dict[Route, list[str]] | None:
    """The ways to the lists and dicts whose order is a set's. None if the value differs in anything else."""
    known = [each for each in prints if each]
    first = known[0]
    if len(known) < len(prints) or any(each.digest != first.digest for each in known):
        return None
    routes = {
        route: sorted(order)
        for route, (order, _) in first.orders.items()
        if any(each.orders[route][0] != order for each in known)
    }
    return routes if all(each.orders[route][1] for each in known for route in routes) else None


def _differences(prints: list[dict[Holder, Fingerprint]]) -> dict[Holder, dict[Route, list[str]] | None]:
    holders = dict.fromkeys(holder for each in prints for holder in each)
    return {holder: _reordered([each.get(holder) for each in prints]) for holder in holders}


def _repeated(run: Run, preamble: Preamble) -> _Findings:
    jobs, reports, turned = [Job(turns=[], repeats=preamble)], [], None
    for job in jobs:
        if (outcome := run(job)) and outcome.repeated:
            reports.append(outcome.repeated)
            jobs += other_orders(job, outcome)
            if outcome.repeated.own_parts:
                again = run(Job(turns=[], repeats=preamble._replace(turns_libraries=True)))
                turned = again.repeated if again else None
        if job is jobs[min(_MOST_REPETITIONS, len(jobs)) - 1]:
            break
    if not reports:
        return _Findings()
    first, found = reports[0], _differences([each.fingerprints for each in reports])
    is_partial = len(reports) < len(jobs) or bool(first.own_parts and not turned)
    if turned:  # what a library makes of its own sets is its affair, unless that shows in the user's values
        reports.append(turned)
        for holder, routes in _differences([first.own_parts, turned.own_parts]).items():
            known = found.get(holder, {})
            found[holder] = None if routes is None or known is None else known | routes
    return _Findings(
        {holder: Difference(routes, first.walked_at) for holder, routes in found.items() if routes != {}},
        first,
        bool(first.rounds) and all(each.rounds == first.rounds for each in reports),
        is_partial,
        tuple(line for each in reports for line in each.failed),
        tuple(line for each in reports for line in each.cut),
    )


def _variables_read(function: Callable[..., Any]) -> set[str] | None:
    """None if it may get at any of them."""
    code = function.__code__
    read = {*code.co_cellvars}
    for each in dis.get_instructions(code):
        if "LOAD_FAST" in each.opname:
            read.update(each.argval if isinstance(each.argval, tuple) else [each.argval])
    is_open = {"locals", "vars", "eval", "exec", "_getframe", "currentframe"} & {*code.co_names}
    is_wrapper = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    return None if is_open or is_wrapper or "request" in read else read


def _inputs_of(blueprint: Blueprint) -> dict[str, Any]:
    """A scenario that a runner calls has most of them from fixtures, or as part of its module."""
    call, function, values = blueprint.call, blueprint.function, blueprint.fixtures.values
    inputs = call.inputs() if call else {}
    if not function or (call and call.frames and not blueprint.harness.teardowns):
        return inputs
    is_the_test = blueprint.harness.teardowns or inspect.unwrap(blueprint.fixtures.test or bool) is function
    cells = function.__code__.co_freevars if is_the_test else ()
    return {
        name: each
        for name, each in inputs.items()
        if name not in cells and not (name in values and values[name] is each)
    }


class _Inquiry:
    """Each stage is taken only if those before it leave something open."""

    def __init__(self, blueprint: Blueprint, run: Run) -> None:
        self._blueprint, self._run = blueprint, run
        self._fixtures, self._parameters = preparations(blueprint), blueprint.fixtures.parameters
        self._frames = blueprint.call.frames if blueprint.call else []
        functions = [*blueprint.functions(), *(each.function for each in self._fixtures)]
        functions += [*self._parameters.hooks, *filter(None, [blueprint.fixtures.test])]
        roots = {blueprint.cls.__module__, *(function.__module__ for function in functions)}
        roots |= {str(frame.f_globals.get("__name__")) for frame in self._frames}
        self._modules = tuple(module.__name__ for module in behind(roots))
        self._codes = [code_of(each.function) for each in self._fixtures if each.name != CALLER]
        self._class: type = type(blueprint.fixtures.values.get("self"))
        self._walks = [walk for walk in real_walks() if walk.is_users or self._is_own(walk)]
        self._preamble = Preamble(self._modules, has_real_walks=bool(self._walks))
        self._unrepeated = list(self._walks)
        self._has_settled_parameters = True
        self._inputs = _inputs_of(blueprint)

    def _preparing(self) -> list[CodeType]:
        """The code of the fixtures, of the hooks that make parameters, and of the caller."""
        codes = [*self._codes, *map(code_of, self._parameters.hooks), *(f.f_code for f in self._frames[-1:])]
        return [code for code in codes if code]

    def _repeat(self, preamble: Preamble, key: object) -> _Findings:
        """The findings are kept for other tests with the same `key`, unless that is None."""
        home, options = sys.modules.get(self._blueprint.cls.__module__), self._blueprint.options
        is_running = "__main__" in self._modules or any(f.f_code.co_name == "<module>" for f in self._frames)
        known = {} if key is None or home is None or is_running else _known.setdefault(home, {})
        key = key, preamble, options.max_seconds, options.unconfined
        if key not in known:
            known[key] = _repeated(self._run, preamble)
        if first := known[key].first:
            self._unrepeated = [
                walk
                for walk in self._unrepeated
                if walk.stack not in first.walks
                or (walk.stands_for_more and (first.cut or (self._fixtures and not preamble.fixtures)))
            ]
            self._walks = [walk for walk in self._walks if walk.is_users or walk.stack not in first.walks]
        return known[key]

    def _is_own(self, walk: Walk) -> bool:
        """As against one that another test, or a module that only other tests import, has made."""
        if walk.outermost.co_name == "<module>":
            names = [name for name, _ in (walk.stack if walk.stands_for_more else walk.stack[-1:])]
            return not {*self._modules, "__main__"}.isdisjoint(names)
        return walk.test in (0, Record.test, Record.collection) or walk.outermost in self._codes

    def _is_suspect(self, holder: Holder, walk: Walk) -> bool:
        """Another test can hand its order on only in something that outlasts it."""
        is_shared = any((FIXTURES, each.name) == holder and each.is_shared for each in self._fixtures)
        return self._is_own(walk) or is_shared or holder[0] not in (FIXTURES, INPUTS, ARGUMENTS)

    def _may_copy(self, holder: Holder, walk: Walk, is_remade: bool) -> bool:
        """A repetition starts without what other tests have left, so it cannot copy from that."""
        if holder[0] in (FIXTURES, INPUTS):
            return self._is_own(walk) or not is_remade
        is_running = any(
            frame.f_code is walk.outermost and frame.f_lineno == walk.stack[-1][1] for frame in self._frames
        )
        is_on_import = walk.outermost.co_name == "<module>" and self._is_own(walk) and not is_running
        return is_on_import and walk in self._unrepeated

    def _with_traces(self, found: _Findings) -> Inherited:
        values, direct = self._blueprint.fixtures.values, self._parameters.direct
        held: dict[Holder, Any] = {(INPUTS, name): each for name, each in self._inputs.items()}
        held |= {(FIXTURES, name): each for name, each in values.items()}
        remade = dict(found.first.places) if found.first else {}
        if not (found.first and found.first.has_arrived_by_import):
            held |= {(ARGUMENTS, name): each for name, each in other_arguments(self._blueprint).items()}
        for holder in [(scope, name) for scope in (FIXTURES, INPUTS) for name in direct]:
            if not self._has_settled_parameters:
                remade.pop(holder, None)
            elif held.get(holder) is values[holder[1]]:
                held.pop(holder, None)
        if self._walks:
            modules = {*self._modules, *(holder[0] for holder in remade if holder[0] in sys.modules)}
            names = (pair for name in sorted(modules) for pair in names_in(sys.modules[name]))
            held |= {holder: each for holder, each in names if holder[-1] != "pytestmark"}

        return with_traces(found.inherited, held, remade, self._walks, self._is_suspect, self._may_copy)

    def _of_parameters(self, imports: _Findings) -> bool:
        """Whether they may differ in more than the order of the tests."""

        def are_open() -> bool:
            return any(
                self._is_own(walk) and walk.test in (0, Record.collection) for walk in self._unrepeated
            )

        if not self._parameters.values or not (imports.inherited or are_open()):
            return False
        test = self._blueprint.fixtures.test, self._class
        found = self._repeat(self._preamble._replace(parameters=True, rounds=True), test)
        self._has_settled_parameters = bool(found.first and found.first.rounds) and not are_open()
        return not found.has_same_rounds

    def _may_differ(self, inherited: Inherited) -> bool:
        """Whether fixtures or the caller may have taken an order, or used one that was taken before."""
        return (
            any(holder[-1] != "pytestmark" for holder in inherited)
            or Record.is_late
            or any(map(self._is_own, self._unrepeated))
            or may_escape_the_record(self._modules)
        )

    def _findings(self) -> tuple[_Findings, Inherited]:
        found = self._repeat(self._preamble, ()) if self._modules else _Findings()
        has_parameters = self._of_parameters(found)
        if not found.inherited and not has_parameters:  # the walks so far have left nothing
            self._walks = self._unrepeated
        inherited, preamble = self._with_traces(found), self._preamble
        has_arrived = found.first and found.first.has_arrived_by_import
        if has_parameters or (self._fixtures and not has_arrived and self._may_differ(inherited)):
            preamble = preamble._replace(parameters=has_parameters, fixtures=True)
            is_alone = has_parameters or any(each.knows_the_test for each in self._fixtures)
            key = (
                tuple(self._codes),
                tuple(each.name for each in self._fixtures),
                self._class,
                bool(self._blueprint.harness.teardowns),
            )
            again = self._repeat(preamble, None if is_alone else key)
            lines = ((code.co_filename, code.co_firstlineno) for code in self._codes if code)
            callers = ((frame.f_code.co_filename, frame.f_lineno) for frame in self._frames[-1:])
            begun = tuple((code.co_filename, code.co_firstlineno) for code in self._preparing())
            lost = found._replace(failed=(*found.failed, *lines, *callers), cut=(*found.cut, *begun))
            found = again if again.first else lost
            inherited = self._with_traces(found)
        differing = [
            holder for holder, each in found.inherited.items() if holder[0] == INPUTS and not each.routes
        ]
        if differing and self._repeat(preamble._replace(rounds=True), None).has_same_rounds:
            inherited = {holder: each for holder, each in inherited.items() if holder not in differing}
        return found, inherited

    def _is_within_reach(self, holder: Holder, found: _Findings) -> bool:
        """A fixture that is not given can still act through modules and libraries, which are holders too."""
        scope, name, blueprint = holder[0], holder[-1], self._blueprint
        if scope not in (FIXTURES, INPUTS):
            return scope != ARGUMENTS
        if not (blueprint.function and blueprint.harness.teardowns):
            has_inputs = bool(blueprint.call and blueprint.call.inputs())
            return scope == INPUTS or (has_inputs and not (found.first and found.first.has_arrived))
        read = _variables_read(blueprint.function)
        functions = [inspect.unwrap(each.function) for each in self._fixtures if each.name != CALLER]
        has_teardown = any(
            inspect.isgeneratorfunction(each) or inspect.isasyncgenfunction(each) for each in functions
        )
        has_teardown |= any(each.knows_the_test for each in self._fixtures)
        return read is None or name in read or has_teardown or scope == INPUTS or name == "self"

    def _listed(self, lines: Iterable[Line]) -> str:
        places = [place(*line).removeprefix(self._blueprint.home + os.sep) for line in dict.fromkeys(lines)]
        more = len(places) - _MOST_PLACES
        return ", ".join(places[:_MOST_PLACES]) + (f" and {more} more" if more > 0 else "")

    def _leads_here(self, walk: Walk) -> bool:
        """Whether it is in code that a repetition runs. Without pytest, all tests go by the same number."""
        if walk.outermost.co_name == "<module>" or (walk.stands_for_more and not walk.test):
            return self._is_own(walk)
        if not walk.test:
            return walk.outermost in self._preparing()
        shared = [code_of(each.function) for each in self._fixtures if each.is_shared]
        return walk.test in (Record.test, Record.collection) or walk.outermost in shared

    def _refuse_what_is_unknown(self, found: _Findings) -> None:
        """Code that could not be run again may have put an order anywhere, even into a file."""
        has_arrived = found.first and found.first.has_arrived
        are_inputs_given = self._inputs and (not has_arrived or other_arguments(self._blueprint))
        if found.first and not found.cut and not are_inputs_given:
            return
        where = self._listed(found.failed) or "the code that leads to the check"

        def refuse(line: Line, act: str, advice: str) -> NoReturn:
            restart = " Then restart the notebook's kernel." * ("ipykernel" in sys.modules)
            raise ModelError(self._blueprint.refusal(_CUT_SHORT.format(act, where, advice) + restart, line))

        for walk in self._unrepeated:
            if walk.is_users and self._leads_here(walk):
                refuse(line_of(walk), "walks a set or calls hash()", "Use sorted(...) or zlib.crc32 there")
        if found.first and not found.cut:
            return
        code = CutShort(self._modules, found.cut if found.first else None)
        if use := code.use_of(found.inherited):
            act = f"uses {use[1]}, which follows the order of a set,"
            refuse(use[0], act, "Walk sorted(...) where that is made")
        if line := code.unpacking():
            refuse(
                line, "unpacks what may be a set", "Write *sorted(...) there for a set and *list(...) if not"
            )
        if line := code.early_set():
            refuse(line, "makes a set or calls hash(), unseen,", "Import mcheck before that runs")

    def result(self) -> tuple[Inherited, list[str]]:
        found, inherited = self._findings()
        self._refuse_what_is_unknown(found)
        assumed = [_SOME_ORDERS] * found.is_partial
        if found.failed or (self._modules and not found.first):
            assumed.append(_UNREPEATED.format(self._listed(found.failed) or "the imports and fixtures"))
        walks = [
            walk
            for walk in self._unrepeated
            if walk.is_users and (self._is_own(walk) or any(name in self._modules for name, _ in walk.stack))
        ]
        lines = list(dict.fromkeys(map(line_of, walks)))
        assumed += [_UNSEEN.format(self._listed(lines))] if lines else []
        if Record.running and (new := [line for line in lines if line not in _warned_of]):
            _warned_of.update(new)
            text = _UNSEEN.format(self._listed(new))
            Record.running[-1].warn(
                f"Here and in later tests, mcheck assumes that {text}. Walk sorted(...) there."
            )
        return {key: each for key, each in inherited.items() if self._is_within_reach(key, found)}, assumed


def inherited_orders(blueprint: Blueprint, run: Run) -> tuple[Inherited, list[str]]:
    """The names whose values follow the hash seed, and what has to be assumed of the rest."""
    return _Inquiry(blueprint, run).result()
