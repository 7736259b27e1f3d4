"""Refuses code that depends on, or changes, anything but the state."""

from __future__ import annotations

import gc
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from types import CodeType, FunctionType

from mcheck._engines.graph.audit.calls import CallMonitor, CallReport
from mcheck._engines.graph.audit.mutations import (
    MutationLocator,
    Suspects,
    line_that_changes,
    line_that_names,
    may_assign,
    seems_to_change,
)
from mcheck._engines.graph.audit.patches import PATCHED
from mcheck._engines.graph.rewriting.caches import uncompared_calls
from mcheck._engines.graph.rewriting.instrument import Instruments
from mcheck._engines.graph.tracking.tracked import Tracked
from mcheck._engines.graph.tracking.trials import LibraryCall, NewCode
from mcheck._runtime.errors import AS_A_SCENARIO, Disabled, ModelError, Refusal
from mcheck._runtime.execution import Run
from mcheck._runtime.origins import is_compiled_by_a_library, is_generated
from mcheck._runtime.places import place
from mcheck._spec.worlds import hosts_made
from mcheck._values.codec import Codec, Uncapturable
from mcheck._values.external.snapshot import SnapshotGroup, Variable
from mcheck._values.external.state import ExternalState
from mcheck._values.freeze import Freezer
from mcheck._values.terms import tagged

_FEW_VALUES = 200  # until there are more, audits check them as well as the end of a run
_FORCING = ("__setattr__", "__dict__", "vars")
_KEEP_IT_IN = (
    "which is outside the state, so mcheck cannot undo the change when it tries another schedule. Keep it in "
    "an attribute that __init__ makes afresh, with copy.deepcopy() if it starts from a shared value."
)
_SHARED = (
    "which holds an object that is also part of the state. Each state has a copy of its own, so reach it "
    "through self, or pass it as an argument."
)
_PARTICULAR = (
    "which holds particular symmetric identities, so they are not interchangeable. Keep that value in an "
    "attribute that __init__ builds, or pass --no-symmetry."
)


class PurityAuditor:
    """Follows the calls of audited executions, and compares the objects outside the state after them."""

    def __init__(self, codec: Codec, instruments: Instruments, outside: ExternalState) -> None:
        self.symmetric = False  # whether the search renames identities
        self._codec, self._instruments, self._outside = codec, instruments, outside
        self._monitor = CallMonitor(codec, instruments, outside)
        for name, function in PATCHED.items():  # checkpoints know them by these names
            codec.constant(function, name.replace(".", ":"))
        self._constants = len(codec.constants)  # how many of the codec's have been walked
        self._stepped = False  # since the last `__init__`
        self._steps: dict[int, CodeType] = {}  # the code that steps and properties have run, by id
        self._assigns = False  # whether that code may assign a global or a class attribute
        self._watched = False  # whether the execution in progress is
        self._at_risk: list[SnapshotGroup] = []
        self._locator: MutationLocator | None = None
        self._cleared: dict[int, tuple[int, bool]] = {}  # by the id of code: when it named nothing forbidden
        self._uncompared: dict[object, int] = {}  # by cache, as the execution in progress began
        self._modules = 0  # how many were loaded then
        self._unprobed = (0, False)  # the same at the last look for code without probes, and its answer

    def is_wary(self) -> bool:
        """Whether the user's code could be called with no probe or hook to say so, in any execution."""
        if self._monitor.lent:
            return True
        if self._outside.libraries and self._unprobed[0] != len(sys.modules):
            self._unprobed = len(sys.modules), self._unprobed[1] or self._has_code_without_probes()
        return self._unprobed[1]

    def has_found_a_change(self) -> bool:
        """Whether something outside the state has changed, and the next audit is to find the line."""
        return self._locator is not None

    def _has_code_without_probes(self) -> bool:
        """A library may hold any function in the process. The collector does not list frozen objects."""
        owns, is_plain = self._outside.ownership.owns, self._instruments.is_uninstrumented
        return gc.get_freeze_count() > 0 or any(
            type(one) is FunctionType
            and owns(one.__code__, one.__globals__)
            and is_plain(one.__code__)
            and not (is_generated(one.__code__) or is_compiled_by_a_library(one))
            for one in gc.get_objects()
        )

    def _lends_a_cache(self) -> bool:
        """Whether the last execution was the first to call some cache with no hook, as a library does."""
        monitor = self._monitor
        lent = [one for one, count in self._uncompared.items() if uncompared_calls(self._codec, one) != count]
        monitor.lent += lent
        monitor.volatile += lent
        return bool(lent)

    def before(self, run: Run) -> None:
        """Call this before each execution, audited or not."""
        self._watched = False
        for cache in self._monitor.volatile:
            cache.cache_clear()
        self._modules = len(sys.modules)
        self._uncompared = {
            cache: uncompared_calls(self._codec, cache)
            for cache in self._outside.keyed_caches
            if cache not in self._monitor.lent
        }
        if run.mode == "init" and self._stepped and not self._locator:
            snapshot = self._outside.change(thorough=True)
            self._locator = MutationLocator(snapshot) if snapshot else None

    def after(self, run: Run) -> None:
        """Call this after each execution that was not audited."""
        if run.mode == "init":
            self._outside.rebase(follow=False)
        elif type(run) in (Tracked, LibraryCall):
            # A module that was imported just now may have brought more of the user's code.
            if (self._lends_a_cache() or len(sys.modules) > self._modules) and not _is_ended(run):
                run.aborted = NewCode()
            elif self._at_risk and not self._locator:
                self._glance(run)

    def _glance(self, run: Run) -> None:
        """A change that a later step takes back would escape audits, so some things are always compared."""
        snapshot = self._outside.change(among=self._at_risk)
        if snapshot and not isinstance(run.aborted, Refusal):
            self._locator, run.aborted = MutationLocator(snapshot), NewCode()

    def change_so_far(self) -> Variable | None:
        """What the execution in progress has changed outside the state, and may yet take back."""
        if not (self._watched or self._at_risk):
            return None
        snapshot = self._outside.change(among=None if self._watched else self._at_risk)
        return (snapshot.change() or snapshot.variable) if snapshot else None

    def _note_steps(self, report: CallReport) -> None:
        watched = self._outside.watched
        if not report.codes.keys() <= self._steps.keys():
            fresh = [code for key, code in report.codes.items() if key not in self._steps]
            self._steps |= report.codes
            suspects = self._suspects(fresh)
            for code in suspects:
                self._assigns = self._assigns or may_assign(code, self._outside.is_variable)
            watched.suspect(lambda variable: seems_to_change(variable, suspects))
        self._at_risk = [watched.objects] if watched.objects.snapshots else []
        if self._assigns:
            self._at_risk.append(watched.namespaces)

    @contextmanager
    def watching(self, run: Run) -> Iterator[CallReport]:
        """Audit one execution. A fault becomes a Refusal in `run.aborted`. `__init__` may write outside."""
        self._follow_constants()
        if run.mode == "init":
            self._check_outside()
            self._outside.note_state(())
        self._stepped, self._watched = run.mode != "init", True
        locator, self._locator = self._locator, None
        with locator or nullcontext():
            report = self._monitor.start(run)
            try:
                yield report
            finally:
                self._monitor.stop(report)
        if run.mode == "init":
            self._outside.note_state(hosts_made(run, report.answer).values())
            self._outside.rebase(made_by_init=True)
            return
        self._note_steps(report)
        report.stale |= self._lends_a_cache()
        if locator:
            run.aborted = self._blame(locator, report)
        elif isinstance(run.aborted, Refusal):
            return
        elif refusal := self._forbidden_name(report):
            run.aborted = refusal
        elif snapshot := self._outside.change():
            self._locator, report.stale = MutationLocator(snapshot), True  # once more, to find the line
        elif len(self._codec.values) < _FEW_VALUES and any(map(_may_force, report.codes.values())):
            self._check_values()

    def final_check(self) -> None:
        """Raise ModelError if an execution that was not watched changed something outside the state."""
        self._check_outside()
        self._check_values()

    def _follow_constants(self) -> None:
        """States hold classes, functions and modules that no code names."""
        constants = self._codec.constants
        while len(constants) > self._constants:
            fresh = list(islice(reversed(constants.items()), len(constants) - self._constants))
            self._constants = len(constants)
            for name, obj in reversed(fresh):
                if not name.startswith("globals:"):
                    self._outside.add(obj, Variable("the value of", name.rpartition(":")[2], ""))

    # Changes.

    def _suspects(self, codes: Iterable[CodeType]) -> Suspects:
        return {code: self._outside.codes.get(code) for code in map(self._instruments.original, codes)}

    def _blame(self, locator: MutationLocator, report: CallReport) -> Refusal:
        variable, line = locator.variable, locator.line
        if line is None:
            sure, line = line_that_changes(variable, self._suspects(report.codes.values()))
            if sure < 3 <= line_that_changes(variable, self._suspects(self._steps.values()))[0]:
                raise self._changed_earlier(variable)
        return Refusal(f"changes {variable}, {_way_out(variable)} {AS_A_SCENARIO}", line)

    def _check_outside(self) -> None:
        if self._locator:
            raise self._changed_earlier(self._locator.variable)
        if self._stepped and (snapshot := self._outside.change(thorough=True)):
            raise self._changed_earlier(snapshot.change() or snapshot.variable)

    def _changed_earlier(self, variable: Variable) -> ModelError:
        steps = self._suspects(self._steps.values())
        sure, line = line_that_changes(variable, steps)
        who = "A step or a property"
        if line and sure > 1:
            inside = [code for code in steps if (code.co_filename, code.co_firstlineno) <= line]
            code = max(inside, key=lambda code: (code.co_filename, code.co_firstlineno))
            who = f"{code.co_qualname.rpartition('<locals>.')[2]} ({place(*line)})"
        return ModelError(f"{who} changes {variable}, {_way_out(variable)} {AS_A_SCENARIO}")

    def _check_values(self) -> None:
        """States share their immutable values, so none may have been changed by force."""
        codec = self._codec
        for term, value in list(codec.values.items()):
            if term[0] not in ("object", "reduced") or codec.known.get(id(value)) is None:
                continue
            known = codec.known.pop(id(value))
            try:
                now = Freezer(codec).freeze(value, ordered=any(tagged(term, "ordered")))
            except Uncapturable:
                now = None
            finally:
                codec.known[id(value)] = known
            if now != term:
                raise self._forced(type(value))

    def _forced(self, cls: type) -> ModelError:
        every = self._suspects(self._steps.values())
        steps = list(filter(_may_force, every))
        lines = [
            line_that_names(Variable("the method", name, name), code, None)
            for name in _FORCING
            for code in steps
        ]
        line = next(filter(None, lines), None)
        return ModelError(
            f"A step or a property{f' ({place(*line)})' if line else ''} changes a {cls.__name__} in place, "
            "though it is immutable and states share it. Build a new one, as dataclasses.replace() does, or "
            "make the class an ordinary mutable one."
        )

    # Constants that a step may not use.

    def _forbidden_name(self, report: CallReport) -> Refusal | None:
        outside = self._outside
        particular = outside.identities if self.symmetric else []
        if not outside.shared and not particular:
            return None
        version = (outside.links + len(self._codec.constants), self.symmetric)
        codes = [code for key, code in report.codes.items() if self._cleared.get(key) != version]
        if codes:
            for objects, reason in ((outside.shared, _SHARED), (particular, _PARTICULAR)):
                holders, variables = outside.ways_to(objects)
                for variable in variables:
                    for code, scope in self._suspects(codes).items():
                        if line := line_that_names(variable, code, scope):
                            return Refusal(f"uses {variable}, {reason}", line)
                for key in holders:
                    if key in self._codec.outside and key in self._codec.known:
                        name = self._codec.outside[key].partition(":")[2]
                        return Refusal(f"runs in a state that refers to {name}, {reason}")
        self._cleared |= dict.fromkeys(report.codes, version)
        return None


def _is_ended(run: Run) -> bool:
    """Whether its outcome is being thrown away already."""
    return run.aborted is not None and type(run.aborted) is not Disabled


def _may_force(code: CodeType) -> bool:
    """Whether code may go round the protection of a frozen object that is already built."""
    return code.co_name not in ("__init__", "__post_init__") and any(
        name in code.co_names for name in _FORCING
    )


def _way_out(variable: Variable) -> str:
    if variable.kind == "the cached result of":
        return "which later calls would get in its changed form. Copy it first, or remove the cache."
    return _KEEP_IT_IN
