"""Forks of this process that share the part of a level whose time goes to Python.

Threads cannot run Python side by side. So each *helper* checks or expands some pieces of the level in its own
copy of the search, and sends back only the lesson of each miss. This process then does those pieces too, and
takes its lessons from them. No state, count or witness ever comes from a helper. One that dies sends nothing.
One that refuses the protocol sends its refusal, since the audits here sample other runs.

A run also adds to what the search *knows*, such as that a dict has been seen in two orders. This process
repeats the runs that did, and takes a helper's lessons only if it then knows all that the helper does.
"""

from __future__ import annotations

import gc
import io
import pickle
import signal
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import ExitStack, nullcontext
from itertools import islice, pairwise
from os import close, getpid, getppid, pipe, read, write
from typing import Any, NamedTuple

from mcheck._engines.graph.compiling.compiled import Compiled, Lesson
from mcheck._engines.graph.layout.slots import Cell, Scan
from mcheck._engines.graph.processes.resume import is_position
from mcheck._engines.graph.steps.instances import Instance
from mcheck._engines.limits import Limits, cores, monotonic, resident
from mcheck._native import EVERY_ORDER
from mcheck._runtime.errors import ModelError
from mcheck._runtime.forking import ForkedServer
from mcheck._spec.rules import LEDGER
from mcheck._values.terms import ABSENT, Term
from mcheck._values.thaw import Thawer

Job = Callable[[int, int], str | None]  # does a range of the current level, and may give a reason to stop
Miss = tuple[int, bytes, bool]  # a step, a state up to the slots of the fork, and whether order is suspected

_FIRST_STATES = 256  # that a job does before its cost is first looked at
_LEAST_SECONDS = 0.04  # of Python, that repay forking a helper
_MOST_SECONDS = 2.0  # that a helper works for, which bounds the memory that its lessons take
_SMALLEST_PIECE = 0.002  # in seconds
_MOST_HELPERS = 7  # this process takes in all that they send, so more would gain little
_PATIENCE = 5.0  # seconds that a helper is waited for, beyond the time that this process took
_LIFETIME = 120  # seconds


class Pace:
    """What one job has cost so far."""

    def __init__(self) -> None:
        self.states = 0
        self.cost = 0.0  # seconds for each state lately, in misses that helpers could have answered


class Report(NamedTuple):
    """What a helper sends. Slots and values have its own numbers, which agree with ours up to the fork."""

    lessons: dict[Miss, tuple[Lesson, int]]  # each with the executions that it took
    repeats: list[Miss]  # that added to what it knows
    knowledge: set[Hashable]
    keys: list[Term]  # of the slots that it has made
    values: dict[int, list[Term]]  # that it has numbered, by slot
    closing: float  # the seconds that it spent after its last piece


class Helpers:
    """Does the jobs of each level, with helpers where they pay."""

    def __init__(self, compiled: Compiled, limits: Limits, may_fork: bool) -> None:
        self._compiled, self._limits = compiled, limits
        # Where `is` can tell equal values apart, a copy of a value would not do.
        spare = (limits.options.threads or cores()) - 1 if may_fork and not compiled.layout.twins else 0
        self._most = min(_MOST_HELPERS, spare)
        self._paces: dict[str, Pace] = {}
        self._closing = 0.0  # as last reported
        self._failures = 0  # in a row

    def sweep(self, job: Job, size: int) -> str | None:
        """Do a job for all of the current level, which has so many states."""
        pace, done, stop = self._paces.setdefault(job.__name__, Pace()), 0, None
        if not self._most or not size:
            return job(0, size)
        while done < size and not stop:
            count = min(size - done, max(_FIRST_STATES, 8 * pace.states))
            if helpers := self._wanted(count * pace.cost):
                count = min(count, 1 + int((helpers + 1) * _MOST_SECONDS / pace.cost))
                stop = self._share(job, range(done, done + count), pace, helpers)
            else:
                started = self._compiled.sharable_seconds
                stop = job(done, done + count)
                pace.cost = (self._compiled.sharable_seconds - started) / count
            done, pace.states = done + count, pace.states + count
        return stop

    def _wanted(self, seconds: float) -> int:
        """How many helpers are worth their cost for so much Python."""
        count = min(self._most, int(seconds / ((_LEAST_SECONDS + 2 * self._closing) * 2**self._failures)))
        # Whether a cache gives stale answers shows only to a process that sees all of its calls.
        if not count or self._compiled.runner.codec.first_calls:
            return 0
        return max(0, min(count, self._limits.memory // (2 * resident()) - 1))

    def _share(self, job: Job, states: range, pace: Pace, helpers: int) -> str | None:
        compiled, started = self._compiled, monotonic()
        # The last piece keeps this process busy while the helpers close.
        pieces = _pieces(states, helpers + 1, _SMALLEST_PIECE / pace.cost, self._closing / pace.cost)
        left, fork = dict(enumerate(pieces)), Fork(compiled)
        with ExitStack() as stack:
            queue, filling = pipe()
            stack.callback(close, queue)
            write(filling, bytes(range(helpers, len(pieces) - 1)))
            close(filling)
            servers = []
            for first in range(min(helpers, len(pieces) - 1)):
                helper = Helper(fork, self._limits, job, pieces, _claims(queue, first))
                try:
                    servers.append(stack.enter_context(ForkedServer(lambda: nullcontext(helper))))  # noqa: B023
                except OSError:  # the system has no room for another process
                    break
                servers[-1].ask(Helper.work)
            seconds, count = compiled.sharable_seconds, 0
            for number in _claims(queue, last=len(pieces) - 1):
                count += len(pieces[number])
                if stop := job(pieces[number].start, left.pop(number).stop):
                    return stop
            pace.cost = (compiled.sharable_seconds - seconds) / count
            deadline = 2 * monotonic() - started + _PATIENCE
            answers = [self._answer(server, deadline) for server in servers]
        reports = [fork.loads(answer) for answer in answers if type(answer) is bytes]
        pupil = Pupil(fork, reports)
        self._failures = 0 if pupil.trusted == len(servers) > 0 else self._failures + 1
        self._closing = max([report.closing for report in reports], default=self._closing)
        compiled.teach = pupil.teach
        try:
            stop = next(filter(None, (job(piece.start, piece.stop) for piece in left.values())), None)
        finally:
            compiled.teach = compiled.work_out
        for answer in answers:
            if isinstance(answer, ModelError) and not stop:
                raise answer
        return stop

    def _answer(self, server: ForkedServer, deadline: float) -> object:
        while not server.has_answered(0.05):
            if self._limits.poll() or monotonic() > deadline:
                return None
        try:
            return server.answer()
        except (ModelError, RuntimeError):
            return None


def _pieces(states: range, processes: int, smallest: float, last: float) -> list[range]:
    """At most 256. They are long, since neighbours share paths, and shrink so that all end together."""
    end = states.stop - max(1, min(int(last), len(states) // (2 * processes)))
    bounds = [states.start]
    while bounds[-1] < end:
        size = max(1 + len(states) // 200, int(smallest), (end - bounds[-1]) // (2 * processes))
        bounds.append(min(end, bounds[-1] + size))
    return [range(start, stop) for start, stop in pairwise([*bounds, states.stop])]


def _claims(queue: int, first: int | None = None, last: int | None = None) -> Iterator[int]:
    """The numbers of the pieces that fall to one process. Each byte in the queue is read only once."""
    if first is not None:
        yield first
    while number := read(queue, 1):
        yield number[0]
    if last is not None:
        yield last


class Fork:
    """What this process and its helpers have in common: the search as it is when they part."""

    def __init__(self, compiled: Compiled) -> None:
        layout = compiled.layout
        self.compiled, self.process = compiled, getpid()
        self.steps = len(compiled.steps)
        self.values = [len(slot.terms) for slot in layout.slots]
        self.orders = len(layout.codec.orders)
        scans = [*layout.attributes.values(), *(cell.everything for cell in self.cells())]
        self.scans: dict[int, tuple[Scan, int]] = {scan.tag: (scan, len(scan.slots)) for scan in scans}

    def cells(self) -> list[Cell]:
        return [cell for of_host in self.compiled.layout.cells.values() for cell in of_host.values()]

    def miss(self, instance: Instance, state: bytes, before: bytes | None, suspected: bool) -> Miss | None:
        """Its name in both processes, if it is one that a helper may answer."""
        if instance.step < self.steps and self.compiled.is_sharable(instance, before):
            return instance.step, state[: 4 * len(self.values)], suspected
        return None

    def known(self) -> dict[Hashable, Collection[Any]]:
        """The collections in which runs leave what they have shown, other than the codec's orders."""
        compiled, proxy_set = self.compiled, self.compiled.proxy_set
        found: dict[Hashable, Collection[Any]] = {
            "reordered": compiled.layout.reordered_classes,
            "listed": proxy_set.listed,
            "thinned": proxy_set.thinned,
            "assumed": proxy_set.assumed,
            "libraries": compiled.runner.outside.libraries,
            "walked": compiled.late_uses.walked,
        }
        for cell in self.cells():
            found["notes", cell.host, cell.name] = cell.notes
            found["writers", cell.host, cell.name] = cell.writers
        return found

    def knowledge(self) -> set[Hashable]:
        """All that the search knows, in words that mean the same in both processes."""
        compiled, known = self.compiled, self.known()
        facts: set[Hashable] = {(note, cell.host, cell.name, "") for note, cell in known.pop("walked")}
        for name, held in known.items():
            facts.update((name, one) for one in held if type(one) is not int or one < self.steps)
        orders = islice(compiled.layout.codec.orders.items(), self.orders, None)
        facts.update(("order", keys, *order) for keys, order in orders)
        facts.update(
            ("no hooks", rule) for rule, stats in compiled.rule_stats.items() if stats.uninstrumented
        )
        if compiled.auditor.widest > EVERY_ORDER:
            facts.add("orders were sampled")
        if compiled.auditor.spares_nothing:
            facts.add("every order is tried")
        return facts

    # The terms that both processes have are sent by name, since some are told apart by their identity.

    def dumps(self, report: Report) -> bytes:
        names: dict[int, tuple[int, ...]] = {id(ABSENT): ()}
        if self.compiled.catalogue.has_processes:
            for slot in self.compiled.layout.cell(LEDGER, "processes").everything.slots:
                for number, term in enumerate(slot.terms[: self.count(slot.index)]):
                    if is_position(term):
                        names[id(term.payload[-1])] = slot.index, number

        class Pickler(pickle.Pickler):
            def persistent_id(self, obj: object) -> object:
                return names.get(id(obj))

        stream = io.BytesIO()
        pickle.dump(report._replace(knowledge=set(), keys=[], values={}), stream)
        Pickler(stream).dump((report.knowledge, report.keys, report.values))
        return stream.getvalue()

    def loads(self, data: bytes) -> Report:
        slots = self.compiled.layout.slots

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, name: Any) -> Term:
                return slots[name[0]].terms[name[1]].payload[-1] if name else ABSENT

        stream = io.BytesIO(data)
        report: Report = pickle.load(stream)
        knowledge, keys, values = Unpickler(stream).load()
        return report._replace(knowledge=knowledge, keys=keys, values=values)

    def count(self, index: int) -> int:
        """How many of a slot's values have the same number in both processes."""
        return self.values[index] if index < len(self.values) else 0


class Helper:
    """The work of one fork."""

    def __init__(
        self, fork: Fork, limits: Limits, job: Job, pieces: list[range], claims: Iterator[int]
    ) -> None:
        self._fork, self._compiled, self._limits = fork, fork.compiled, limits
        self._job, self._pieces, self._claims = job, pieces, claims
        self._lessons: dict[Miss, tuple[Lesson, int]] = {}
        self._repeats: list[Miss] = []
        self._known: list[Collection[Any]] = []
        self._slots = 0  # when those were listed

    def work(self) -> bytes | ModelError | None:
        try:
            return self._report()
        except ModelError as refusal:
            return refusal

    def _report(self) -> bytes | None:
        compiled, fork, layout = self._compiled, self._fork, self._compiled.layout
        constants = len(layout.codec.constants)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_LIFETIME)  # no watchdog ends a step here, and the other process may be killed
        gc.set_threshold(*gc.get_threshold()[:2], 2**30)  # a full collection would copy every page
        compiled.teach, compiled.poll = self._teach, lambda: getppid() != fork.process
        if any(self._job(self._pieces[number].start, self._pieces[number].stop) for number in self._claims):
            return None
        started = monotonic()
        compiled.repeat_samples()
        compiled.runner.purity.final_check()
        # The other process might give a new constant another name.
        if len(layout.codec.constants) > constants or layout.codec.first_calls or self._limits.stopped:
            return None
        keys = [slot.key for slot in layout.slots[len(fork.values) :]]
        values = {slot.index: slot.terms[fork.count(slot.index) :] for slot in layout.slots}
        knowledge = fork.knowledge()
        return fork.dumps(
            Report(self._lessons, self._repeats, knowledge, keys, values, monotonic() - started)
        )

    def _extent(self) -> tuple[object, ...]:
        """Changes when a run adds to what is known, or is one that real objects should take too."""
        compiled, layout = self._compiled, self._compiled.layout
        if self._slots != len(layout.slots):
            self._slots, self._known = len(layout.slots), list(self._fork.known().values())
        flags = compiled.auditor.widest > EVERY_ORDER, compiled.auditor.spares_nothing
        return sum(map(len, self._known)), len(layout.codec.orders), len(compiled.firsts), flags

    def _teach(self, instance: Instance, state: bytes, before: bytes | None, suspected: bool) -> Lesson:
        compiled, miss = self._compiled, self._fork.miss(instance, state, before, suspected)
        extent, calls = self._extent(), compiled.runner.calls
        lesson = compiled.work_out(instance, state, before, suspected)
        if miss and extent == self._extent():
            self._lessons[miss] = lesson, compiled.runner.calls - calls
        elif miss:
            self._repeats.append(miss)
        return lesson


class Pupil:
    """Answers this process's misses with what helpers have sent, in its own numbers."""

    def __init__(self, fork: Fork, reports: list[Report]) -> None:
        compiled = self._compiled = fork.compiled
        self._fork, self._layout = fork, compiled.layout
        for report in reports:
            for step, state, suspected in report.repeats:
                compiled.work_out(compiled.steps[step], state, None, suspected)
        knowledge = fork.knowledge()
        self._reports = [report for report in reports if report.knowledge <= knowledge]
        self.trusted = len(self._reports)
        self._version = self._layout.version
        self._replaced = [cell for cell in fork.cells() if cell.writers]

    def teach(self, instance: Instance, state: bytes, before: bytes | None, suspected: bool) -> Lesson:
        compiled, miss = self._compiled, self._fork.miss(instance, state, before, suspected)
        for report in self._reports if miss else ():
            if miss in report.lessons:
                theirs, calls = report.lessons[miss]
                try:
                    lesson = self._ours(report, theirs)
                except LookupError:
                    break
                compiled.take_credit(instance, lesson[0] or (), calls)
                return lesson if self._is_path(theirs) else (None, lesson[1], ())
        return compiled.work_out(instance, state, before, suspected)

    def _ours(self, report: Report, lesson: Lesson) -> Lesson:
        fork, common = self._fork, len(self._fork.values)
        reads, answer, tags = lesson
        if not isinstance(answer, bool):
            answer = [writes and self._writes(report, writes) for writes in answer]
        ours = [index if index < common else self._slot(report, index) for index in reads or ()]
        for tag in tags:  # the path has to test what has appeared here since, as `refine` would have had it
            if tag in fork.scans:
                scan, size = fork.scans[tag]
                ours = list(dict.fromkeys([*ours, *(slot.index for slot in scan.slots[size:])]))
        return ours, answer, tags

    def _is_path(self, lesson: Lesson) -> bool:
        """Whether it holds for other states too. One that replaced an empty container may now have items."""
        return all(tag in self._fork.scans for tag in lesson[2]) and (
            self._version == self._layout.version or not any(cell.everything.slots for cell in self._replaced)
        )

    def _writes(self, report: Report, writes: list[int]) -> list[int]:
        fork, layout, ours = self._fork, self._layout, list(writes)
        for at in range(0, len(writes), 2):
            index, number = writes[at], writes[at + 1]
            if number >= (common := fork.count(index)):
                slot = layout.slots[self._slot(report, index)]
                ours[at : at + 2] = slot.index, layout.number(slot, report.values[index][number - common])
        return ours

    def _slot(self, report: Report, index: int) -> int:
        """Raises LookupError if our slot for a key has one that is equal but differs, as 1 and True do."""
        if index < len(self._fork.values):
            return index
        layout, proxy_set, key = (
            self._layout,
            self._compiled.proxy_set,
            report.keys[index - len(self._fork.values)],
        )
        if key not in layout.by_key and key[0] != "shared":
            cell = proxy_set.cell(proxy_set.bindings[0][key[1]], key[2])
            if key[0] == "item":
                layout.item(cell, Thawer(layout.codec, {}).thaw(key[3]))
        return layout.by_key[key].index
