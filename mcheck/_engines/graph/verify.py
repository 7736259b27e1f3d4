"""One run: search, judge each property, and tell each violation."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sized
from contextlib import ExitStack, suppress
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from mcheck._engines.graph.audit.runner import Runner
from mcheck._engines.graph.examining.comparing import Comparer, Difference
from mcheck._engines.graph.examining.examination import Examination
from mcheck._engines.graph.layout.shape import Reshape, Shape
from mcheck._engines.graph.liveness.fair_paths import FairPaths, NeedsFullGraph
from mcheck._engines.graph.liveness.judging import judge, needs_real_names
from mcheck._engines.graph.liveness.traps import Traps, may_have_traps
from mcheck._engines.graph.search import paths, schedules
from mcheck._engines.graph.search.hidden_orders import Doubt, doubts, kept, moves, redirected, titles
from mcheck._engines.graph.search.search import Search
from mcheck._engines.graph.search.session import Session
from mcheck._engines.graph.search.store import Lost
from mcheck._engines.graph.search.summary import summarise, undone_by_crashes
from mcheck._engines.graph.search.traces import counterexample
from mcheck._engines.graph.tracking.trials import SetOrderError
from mcheck._engines.limits import SIGNALLED, Limits
from mcheck._engines.options import Options, Progress
from mcheck._native import Stopped
from mcheck._real.building import init_error
from mcheck._real.observing import Observer
from mcheck._real.replay import confirm
from mcheck._real.violations import blank_properties
from mcheck._results.result import PropertyResult, Result
from mcheck._runtime.errors import ModelError
from mcheck._runtime.forking import ForkedServer
from mcheck._spec.kinds import Kind
from mcheck._spec.protocol import all_params
from mcheck._spec.rules import Rule

if TYPE_CHECKING:
    from mcheck._engines.graph.checkpoints.checkpoint import Checkpoints
    from mcheck._engines.graph.cluster.pool import WorkerPool

_WORTH_A_NOTE = 50_000  # states of a repeated search


def verify(
    cls: type, params: Mapping[str, Any], options: Options, progress: Callable[[Progress], None] | None = None
) -> Result:
    all_params(cls, params)
    limits = Limits(options, progress)
    with ExitStack() as stack:
        real = stack.enter_context(ForkedServer(partial(Observer.of, cls, params)))
        sources = checkpoints = cluster = None
        if options.checkpoint or options.resume or options.workers or options.scheduler:
            from mcheck._engines.graph.checkpoints.provenance import Sources

            sources = Sources(cls, params)
        if sources and (options.workers or options.scheduler):
            from mcheck._engines.graph.cluster import connect

            cluster = stack.enter_context(connect(cls, params, options, sources))
        session = Session(stack.enter_context(Runner()), cls, params, limits)
        stack.enter_context(limits.interruptible())
        if sources and (options.checkpoint or options.resume):
            from mcheck._engines.graph.checkpoints.checkpoint import Checkpoints

            checkpoints = stack.enter_context(Checkpoints(session, sources))
        result = session.persist(lambda: _Verification(session, checkpoints, cluster).result(real))
    confirm(result, cls, params, session.runner.codec.outside)
    # A signal that came too late to stop the search still has to stop its caller.
    return replace(result, stopped=limits.stopped) if limits.stopped in SIGNALLED else result


class _Verification:
    """One search, and the verdicts that follow from it."""

    def __init__(
        self,
        session: Session,
        checkpoints: Checkpoints | None = None,
        cluster: WorkerPool | None = None,
        only: Collection[str] | None = None,
    ) -> None:
        """With `only`, those liveness properties are checked on the full graph."""
        self.session, self.limits, self.checkpoints = session, session.limits, checkpoints
        while True:
            self.compiled = session.compile(self.limits.options.symmetry and only is None, only)
            store = cluster.store(session, self.compiled) if cluster else None
            self.search = Search(self.compiled, self.limits, store)
            self.writer = checkpoints and checkpoints.writer(self.search, only)
            if not self.writer:
                self.search.run()
            if not self.writer or self.writer.run():
                break
        self.stopped = self.search.stopped
        self.notes: list[str] = []
        self.properties = blank_properties(self.compiled.catalogue)
        self.assumed: list[str] = []
        self._doubted: list[Doubt] = []  # by a search without symmetry

    def judge(self) -> None:
        with self.limits.lifted():
            self.properties = {name: self._safety(blank) for name, blank in self.properties.items()}
        self.judge_liveness()

    def result(self, real: ForkedServer) -> Result:
        search = self.search
        try:
            self.judge()
        except ModelError:
            # Real objects will not follow a counterexample that needs an order which they never have there.
            if doubted := self._doubts:
                raise Reshape(kept(self.compiled, doubted)) from None
            raise
        if not (search.complete or search.stopped) and (moved := moves(self.compiled, search.usage().orders)):
            # The state in which it stopped may only seem to be an end.
            raise Reshape(kept(self.compiled, moved))
        count = self._count_schedules()
        usage = search.usage()
        usage.assumed.extend(self.assumed)
        if search.cut:
            if search.cut == search.states and not search.violated():
                raise ModelError(
                    f"{self.compiled.cls.__name__} has no initial state that meets its @constraint, so "
                    "nothing would be checked. Widen the constraint."
                )
            names = ", ".join(dict.fromkeys(rule.name for rule in self.compiled.model.rules(Kind.CONSTRAINT)))
            self.notes.append(
                f"the constraint {names} cut the search at {search.cut:,} "
                f"state{'s' if search.cut != 1 else ''}; what lies beyond is unchecked"
            )
        if search.complete:
            self._settle_tools()
            self._settle_wiring()
            usage.assumed.extend([*self._settle_orders(), *self._cross_examine(real)])
        if search.stopped:
            violated = any(found.verdict == "violated" for found in self.properties.values())
            self.notes += search.growth_notes(violated)
        self.notes += search.store.notes() + (self.writer.notes(bool(self.stopped)) if self.writer else [])
        return summarise(
            self.session,
            self.compiled,
            list(self.properties.values()),
            states=search.counted_states,
            transitions=search.transitions,
            depth=search.counted_depth,
            cut=search.cut,
            stopped=self.stopped,
            notes=[search.overflow, *self.notes] if search.overflow else self.notes,
            schedules=count,
            usage=usage,
        )

    @cached_property
    def _doubts(self) -> list[Doubt]:
        """First ask for these while the runner keeps to this search's shape."""
        if doubts(self.compiled, self.search.usage().orders) and self.search.store.is_local:
            self.compiled.repeat_early_runs()
        return sorted({*doubts(self.compiled, self.search.usage().orders), *self._doubted})

    def _settle_orders(self) -> list[str]:
        """Search again with each order in doubt in the state, and start over so if a verdict changes."""
        latest, doubted = self, set[Doubt]()
        while latest.search.complete and not latest.stopped and (more := latest._doubts):
            doubted.update(more)
            latest = latest._with_orders(more)
        if not self._agrees_with(latest, _gist):
            raise Reshape(latest.session.shape)
        if latest is not self and (latest.stopped or latest.search.states > _WORTH_A_NOTE):
            ending = "and did not finish" if latest.stopped else f"on {latest.search.counted_states:,} states"
            self.notes.append(
                f"steps may see the order of {titles(self.compiled, sorted(doubted))}, so the search was "
                f"repeated with that order in the state, {ending}. A loop over sorted(...) avoids that"
            )
        loose = titles(self.compiled, [Doubt(*one) for one in sorted(latest.session.shape.loose)])
        assumed = f"the order of {loose} comes from a set, so other orders were tried as for a set"
        return [assumed] if loose else []

    def _settle_tools(self) -> None:
        """A process's first call is one step with its look-up of the tool, which other steps may redirect."""
        if not (cells := redirected(self.compiled, self.search.usage().orders)):
            return
        apart = replace(self.session.shape, changing_tools=frozenset(cell.attribute for cell in cells))
        # Real objects take the two as one step, so they cannot follow a counterexample that parts them.
        with suppress(ModelError):
            if self._agrees_with(self._again(apart), lambda found: found.verdict):
                return
        raise ModelError(
            f"A process of {self.compiled.cls.__name__} looks up a tool in "
            f"{', '.join(sorted({cell.title for cell in cells}))} before its first call, which mcheck takes "
            "as part of that call. But another step can change it in between, and a verdict depends on that. "
            "Begin the process with wait_until(lambda: True), which keeps the two apart."
        )

    def _settle_wiring(self) -> None:
        """A pass must not rest on an agent that a crash has cut off by accident."""
        wiring = [name for name, is_wiring in undone_by_crashes(self.compiled).items() if is_wiring]
        if not wiring or any(found.verdict == "violated" for found in self.properties.values()):
            return
        # Real objects lose the wiring, so they cannot follow a counterexample that needs it.
        with suppress(ModelError):
            wired = self._again(replace(self.session.shape, wired=True))
            if self._agrees_with(wired, lambda found: found.kind is Kind.SOMETIMES or found.verdict):
                return
        raise init_error(
            self.compiled.cls,
            f"sets {', '.join(wiring)}, but a crash puts that back as the agent's own __init__ had it, and "
            "the protocol holds only for that reason. Name it in the agent's `durable`, or give it as a "
            "keyword of spawn(). If a crash is meant to lose it, set it in a step.",
        )

    def _agrees_with(self, finer: _Verification, gist: Callable[[PropertyResult], object]) -> bool:
        """Compare the verdicts with those of a search that tells more apart. What it leaves open is open."""
        others = finer.properties
        if finer.stopped and finer._doubts:  # a limit came before those could be looked into
            others = self._only_traced(others)
        for name, ours in self.properties.items():
            theirs = others[name]
            if "incomplete" not in (ours.verdict, theirs.verdict):
                if gist(ours) != gist(theirs):
                    return False
            elif theirs.verdict == "incomplete" and ours.trace is None:
                self.properties[name] = theirs
        self.stopped = self.stopped or finer.stopped
        return True

    def _only_traced(self, properties: Mapping[str, PropertyResult]) -> dict[str, PropertyResult]:
        """The same properties, with those that have no trace undecided again."""
        blanks = blank_properties(self.compiled.catalogue)
        return {name: blanks[name] if one.trace is None else one for name, one in properties.items()}

    def _with_orders(self, doubted: list[Doubt]) -> _Verification:
        shape = self.session.shape
        try:
            return self._again(kept(self.compiled, doubted))
        except SetOrderError:
            # A dict that is filled in the order of a set has no order to keep. Each of its orders is tried
            # in its place, which refuses again if one of them matters.
            if len(doubted) > 1:
                return self._with_orders(doubted[:1])
            if not doubted[0].kind:
                raise
            return self._again(replace(shape, loose=shape.loose | {(doubted[0].kind, doubted[0].name)}))

    def _again(self, shape: Shape) -> _Verification:
        """A further search, which leaves the counts and the shape of this one as they are."""
        session = copy(self.session)
        session.shape = shape
        calls, position = session.runner.calls, self.limits.position

        def search() -> _Verification:
            again = _Verification(session)
            again.judge()
            _ = again._doubts
            return again

        try:
            return session.persist(search)
        finally:
            session.runner.calls, self.limits.position = calls, position
            session.runner.keep_to(self.session.shape)

    def _cross_examine(self, real: ForkedServer) -> list[str]:
        """Gives what it leaves assumed. A difference ends in a violation on real objects, or in a refusal."""
        runner = self.session.runner
        renamed = [
            name
            for name, rule in self.compiled.catalogue.properties.items()
            if needs_real_names(self.compiled, rule)
        ]
        names = [name for name in self.properties if name not in self.search.found and name not in renamed]
        comparer, calls = Comparer(self.compiled, real, names), runner.calls
        try:
            covered = Examination(self.search, comparer).run()
            self.compiled.repeat_samples()
            return [covered]
        except Difference as difference:
            both_sides, found = comparer.report(difference), None
            with suppress(ModelError):  # real objects that cannot repeat a schedule confirm nothing
                found = real.call(Observer.violation_near, difference.schedule, names)
        finally:
            runner.calls = calls
        if found is None:
            raise ModelError(
                f"{self.compiled.cls.__name__} does not do on real objects what it did in the search, so no "
                f"verdict can be trusted.\n{both_sides}\nThe search works on copies of the state. Does a "
                "value hold something that a copy loses, or does a step depend on a cache, a file or a "
                "library's own state? Keep plain data, use mcheck.capture(), or check it as a Scenario."
            )
        self.properties |= self._only_traced(self.properties)
        self.properties[found.name] = found
        self.notes.append(
            f"{found.name} fails on real objects, which the search's copies of the state missed. The trace "
            f"may not be the shortest, and other properties are undecided.\n{both_sides}"
        )
        return []

    def _safety(self, blank: PropertyResult) -> PropertyResult:
        search, witness = self.search, self.search.found.get(blank.name)
        if witness and blank.kind is Kind.SOMETIMES:
            return replace(blank, verdict="holds")
        if witness:
            try:
                path = paths.without_needless_faults(self.compiled, search.path_to(witness), blank.name)
            except Lost as lost:
                self.stopped = str(lost)
                self.notes.append(f"{blank.name} seems to fail, but its trace was lost with the worker")
                return blank
            return counterexample(self.compiled, path, blank)
        if not search.complete or blank.kind.is_about_paths:
            return blank
        if blank.name == "no_deadlock" and self._looks_for_traps:
            return blank
        if blank.kind is Kind.SOMETIMES:
            return replace(blank, verdict="violated", message="it is true in no reachable state")
        if blank.kind is Kind.AT_END and not search.end_states:
            return replace(blank, verdict="violated", message="never checked: no path ever comes to an end")
        rule = self.compiled.catalogue.properties.get(blank.name)
        domains = rule.declared.domains.items() if rule else ()
        if empty := [name for name, domain in domains if isinstance(domain, Sized) and not domain]:
            message = f"only because the domain of {empty[0]} is empty"
            self.notes.append(f"{blank.name} holds {message}")
            return replace(blank, verdict="holds", message=message)
        return replace(blank, verdict="holds")

    @cached_property
    def _looks_for_traps(self) -> bool:
        return "no_deadlock" not in self.search.found and may_have_traps(self.search)

    @cached_property
    def _fair_paths(self) -> FairPaths:
        """Builds the graph."""
        self.search.build_graph(self.search.expanded)
        return FairPaths(self.search)

    def _judge_paths(self, rule: Rule) -> None:
        if needs_real_names(self.compiled, rule):
            raise NeedsFullGraph
        found, assumed = judge(self._fair_paths, rule, self.properties[rule.name])
        self.properties[rule.name] = found
        self.assumed += assumed
        if found.verdict == "holds" and found.message:
            self.notes.append(f"{rule.name} holds {found.message}")

    def judge_liveness(self) -> None:
        search = self.search
        if not search.store.is_local:
            if search.complete and self._looks_for_traps:
                self._look_for_traps_alone()
            return
        if not search.complete and not (search.stopped and search.expanded and not self.limits.stopped):
            return
        deferred = []
        try:
            if self._looks_for_traps:
                traps = Traps(self._fair_paths.search)
                self.properties["no_deadlock"] = traps.verdict(self.properties["no_deadlock"])
                self.assumed += traps.assumed()
            for name, rule in self.compiled.catalogue.properties.items():
                if rule.kind.is_about_paths:
                    try:
                        self._judge_paths(rule)
                    except NeedsFullGraph:
                        deferred.append(name)
        except (Stopped, MemoryError):
            self.stopped = self.stopped or self.limits.stopped or self.limits.out_of_memory
            return
        if deferred and search.complete:
            full = _Verification(self.session, self.checkpoints, only=deferred)
            full.judge_liveness()
            self.properties |= {name: full.properties[name] for name in deferred}
            self.stopped = full.stopped
            self.notes += full.notes
            self.assumed += full.assumed
            self._doubted = full._doubts
            self.notes.append(
                f"{', '.join(deferred)}: checked without symmetry, on "
                f"{full.search.counted_states:,} states, because it matters there which "
                "identity is which"
            )

    def _look_for_traps_alone(self) -> None:
        """Workers keep no edges, and only the whole graph shows whether a process goes round for ever."""
        alone = self._again(self.session.shape)
        self.properties["no_deadlock"] = found = alone.properties["no_deadlock"]
        self.assumed += alone.assumed
        if found.verdict == "incomplete":
            self.stopped = self.stopped or alone.stopped
            self.notes.append(
                "no end state is a deadlock, but only the whole graph shows whether a process loops or "
                "waits for ever while steps go on, and this process did not get through it: search with "
                "--checkpoint, then --resume it without workers on a machine that can hold it"
            )
        else:
            self.notes.append("no_deadlock needs the whole graph, so the search was repeated in one process")

    def _count_schedules(self) -> int | None:
        search = self.search
        whole = search.complete and search.store.is_local and not search.cut
        if not (self.compiled.catalogue.has_processes and whole) or self.stopped:
            return None
        if search.transitions > schedules.MOST_EDGES:
            self.notes.append(f"schedules are not counted past {schedules.MOST_EDGES:,} transitions")
            return None
        try:
            return schedules.count_schedules(self._fair_paths.search)
        except (Stopped, MemoryError):
            return None


def _gist(found: PropertyResult) -> tuple[object, ...]:
    return found.verdict, found.worst_case, found.trace is None
