"""A process in the search. No Python stack can be copied, so each step replays the earlier ones.

The ledger's entry for a process is a `Carried` term. Its key says where the process stands: its frames,
or where those hide something, the last such key and all that it has learned since. Its payload is one
way of getting there: for each step, the state that it began in and the choices that it made. Any way
will do, so the payload is no part of the state's identity, and no step depends on what it holds.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable
from contextvars import Context, ContextVar, copy_context
from inspect import CO_COROUTINE
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, Any, NoReturn

from mcheck._engines.graph.layout.slots import Slot
from mcheck._engines.graph.processes.held import (
    Refill,
    Survey,
    check_namespaces,
    follow,
    hold,
    iterated_among,
    iterated_by,
    share,
    share_views,
)
from mcheck._engines.graph.processes.history import Answer, EarlierStep, is_same, steps_of, used_only_tools
from mcheck._engines.graph.processes.sequels import Sequels
from mcheck._engines.graph.tracking.trials import RECORDED, Record, Trial
from mcheck._engines.graph.tracking.views import SetView, View
from mcheck._runtime.errors import Abandoned, Disabled
from mcheck._runtime.execution import refuse
from mcheck._runtime.process import UNKNOWN, Process, Request, Task, Wait
from mcheck._spec.calls import Call, is_plain
from mcheck._spec.process import DONE, is_method, run_task
from mcheck._spec.rules import LEDGER, World
from mcheck._spec.tool import Tool, only_tools
from mcheck._values.codec import Uncapturable
from mcheck._values.freeze import Freezer, uncapturable
from mcheck._values.stacks.frames import is_result_dropped
from mcheck._values.stacks.looping import may_repeat
from mcheck._values.stacks.positions import StackFreezer, position_of, stack_of
from mcheck._values.terms import ABSENT, Carried, Term, tagged

if TYPE_CHECKING:
    from mcheck._engines.graph.tracking.tracked import Tracked

MAX_STEPS = 500  # of one process, on the shortest way to one of its states
LOOPS = "loops"  # a note on the ledger's processes: one of them may come back to where it has been

# While this is set, it gets each position that a step ends at, with the very history that led there.
reached: ContextVar[list[Carried]] = ContextVar("reached")


def is_position(term: Term) -> bool:
    """Whether this is the ledger's entry for a paused process. A label is `Carried` too, with no payload."""
    return type(term) is Carried and term.payload is not None


class Standing:
    """What is known of one position of one process."""

    def __init__(self, position: Carried | None, steps: list[EarlierStep]) -> None:
        self.position = position  # so that its id stays its own
        self.steps = steps
        key = position and position[1]
        # Those from this one on came after the last pause at which the frames could be read.
        self.first_hidden = len(steps) - (len(key) - 2 if key and key[0] == "after" else 0)
        self.sequels: Sequels | None = None


class Replayed(Process):
    """A process that is brought to its place by taking its earlier steps again, and then takes one more."""

    run: Tracked

    def __init__(self, task: Task, run: Tracked) -> None:
        super().__init__(task, run)
        self._ledger = run.proxy_set.world.hosts[LEDGER]
        stands = self._ledger._mc_view("processes").get(task.key)
        self._key: Term = stands and stands[1]
        self._standing = _standing(run, task, stands)
        self._steps = self._standing.steps
        self._is_recorded = run.trial is RECORDED and reached.get(None) is None and not run.layout.twins

    def _prepare(self) -> None:
        run = self.run
        self._now = run.vectors, run.record, run.trial._replace(plain=False)
        self._outer, self._context = sys.exception(), copy_context()
        self._turn = 0  # the number of the step in progress
        self._script: list[Term] = []  # the choices that an earlier step has yet to make, last first
        self._choices: list[Term] = []
        self._learned: list[Term] = []  # the replies, and the choices made outside tools
        self._calls: list[Request] = []
        self._held: dict[Carried, Any] = {}
        self._over: Abandoned | None = None
        self._diverged = False
        # An audit repeats every call, and is compared with a run that does not.
        self.recalls = not (run.trial.audited or run.trial.loose)
        self._before_call: Context | None = None  # in a step that is to be noted, until its call returns
        self._answer: Answer | None = None  # to the call that such a step began with
        self._reply_key: Hashable = None  # of that call, in the live step

    @property
    def _is_live(self) -> bool:
        return self._turn == len(self._steps)

    def step(self) -> None:
        run = self.run
        if len(self._steps) >= MAX_STEPS:
            self._stop_search(
                f"took {MAX_STEPS} steps without coming back to an earlier state. Bound its loop, or keep "
                "counters and growing lists out of it"
            )
        sequels = self._standing.sequels
        if sequels and self._is_recorded and (halves := sequels.take(run, self.task)):
            run.sealed = halves[0].writes | halves[1].writes
            for half in halves:
                run.record.reads |= half.reads
                run.replaced += half.replaced
                if half.record:  # so that the step is tried in other orders all the same
                    run.record.add_orders(half.record)
            return
        self._prepare()
        run.process, run.has_paused = self, bool(self._steps)
        try:
            self._begin()
            try:
                self._context.copy().run(run_task, self)
            except (KeyboardInterrupt, MemoryError):
                raise
            except BaseException as error:
                run.let_go(error)
                if self._is_live and run.aborted is not (self._over or self):
                    raise
            if run.aborted is self._over or (type(run.aborted) is Disabled and not self._is_live):
                run.aborted = None
            if not run.aborted and (self._diverged or not self._over):
                self._finish()
        finally:
            if outlook := self._now[2].outlook:
                outlook.end_branch()
            if not self._over:
                self._account()
            run.vectors, run.record, run.trial = self._now
            run.process = self._over = None

    def _begin(self) -> None:
        """Put the proxies in the state that the next step began in, or begins in."""
        run, (vectors, _, trial) = self.run, self._now
        run.release()
        run.record, run.vectors, run.trial, run.is_optional = Record(), vectors, trial, False
        if self._turn <= self._standing.first_hidden:
            run.arranged = 0  # the steps before this one are not varied
        if not self._is_live:
            step = self._steps[self._turn]
            run.vectors, self._script = (step.state,), list(step.segment.choices[:0:-1])  # type: ignore[assignment]
            if not self._is_hidden_now():
                run.trial = RECORDED if self.recalls else Trial(audited=trial.audited, loose=trial.loose)
        if self._held:
            slot = run.layout.cell(LEDGER, "held").header
            term = slot.terms[run.vectors[0][slot.index]]
            run.record.reads[slot.index] = None
            run.shared[slot, 0] = Refill(run.thawer(0, slot.cell), term, self._held).thaw(term)
            for label in self._held:
                for changes in self._ledger.held.pop(label)[3:]:
                    if doubt := changes.pass_on():
                        self._stop_search(doubt)

    def _is_hidden_now(self) -> bool:
        """Whether the step being replayed came after the last pause at which the frames could be read.

        The position then records what such a step was given, and not what it made of that. If the order of
        a set changed its locals, no audit has seen the difference yet, so the order is varied here too.
        """
        return self._turn >= self._standing.first_hidden

    def _account(self) -> None:
        """Pass on what the step that is ending depended on."""
        ours, theirs = self.run.record, self._now[1]
        if self._is_live:
            theirs.reads |= ours.reads
            theirs.tags |= ours.tags
        if self._is_live or self._is_hidden_now():
            theirs.add_orders(ours)

    def _finish(self) -> None:
        run = self.run
        if self._diverged or not self._is_live:
            if not (self._now[2].variant or self._now[2].naming):
                refuse(
                    "went another way when mcheck ran it again from its first line. Does it depend on the "
                    "order of a set, a counter, a cache or something else outside the state?"
                )
            self._turn, self._held, self._over = len(self._steps), {}, None
            self._begin()
            self._diverged = True
        run.sealed = None
        self._ledger._mc_view("processes")[self.task.key] = "diverged" if self._diverged else DONE

    def _abandon(self, diverged: bool = False) -> NoReturn:
        self._account()
        run, self._diverged, self._over = self.run, diverged, Abandoned()
        run.record, run.trial = Record(), RECORDED
        run.abort(self._over)

    # Within a step.

    def _stop_search(self, reason: str) -> None:
        stop = self.run.proxy_set.stop or refuse(reason)
        stop(f"{self.task.actor} {reason}")

    def assume(self, fact: str) -> None:
        self.run.proxy_set.assumed.add(fact)

    def _term(self, value: object) -> Term:
        try:
            return StackFreezer(self.run.codec, self._outer).freeze(value)
        except Exception:
            return ABSENT

    def _has_chosen(self) -> bool:
        return bool(self._choices)

    def pick(self, options: list[Any], label: str | None) -> int:
        """A choice is kept as its value, since renaming identities changes their positions."""
        if not self._is_live:
            _, wanted, skipped = self._script.pop() if self._script else self._abandon(diverged=True)
            self._choices.append(wanted)
            for position, option in enumerate(options):
                if self._option(option) == wanted and (skipped := skipped - 1) < 0:
                    return position
            self._abandon(diverged=True)
        if self._before_call is None:
            self._reply_key = None  # the sequel has branches
        position = self.run.pick(options, label)
        term = self._option(options[position])
        is_atom = type(term) in (int, str) or term is None
        equal = 0 if is_atom else sum(self._option(option) == term for option in options[:position])
        self._choices.append(("choice", term, equal))
        if not self.atomic:
            self._learned.append(self._choices[-1])
        return position

    def _option(self, option: object) -> Term:
        if type(option) is str or type(option) is int:
            return option
        try:
            return Freezer(self.run.codec).freeze(option)
        except Uncapturable:
            return ABSENT

    def recall(self, name: str) -> Any:
        turn = self._turn + 1
        if turn >= self._standing.first_hidden or self.atomic or self._opening or self._script:
            return UNKNOWN
        step = self._steps[turn]
        answer = step.answer
        if answer is None or answer.name != name or not self._is_simple():
            return UNKNOWN
        if step.goes_on:
            self._turn = turn
        else:
            self._advance()
        self._script = list(answer.script)
        return answer.rebuild(answer.reply if answer.is_plain else self.run.copy(answer.reply, []))

    def _note_answer(self, call: Request, outcome: tuple[str, object]) -> None:
        """Keep the reply to the call that a step began with, if that is all there is to the call."""
        run, before, reply = self.run, self._before_call, outcome[1]
        self._before_call = self._answer = self._reply_key = None
        if before is None or call is not self.pending or outcome[0] != "gave":
            return
        assert type(call) is Call
        if not (used_only_tools(run) and is_same(before, copy_context())) or not self._is_simple():
            return
        if not self._is_live:
            kept = reply if is_plain(reply) else run.copy(reply, [])
            self._answer = Answer(call.name, kept, kept is reply, call.rebuild, tuple(self._script))
        elif self._standing.sequels:
            self._reply_key = self._standing.sequels.reply_key(run, call, reply)

    def note(self, call: Request, outcome: tuple[str, object]) -> None:
        if not (self.atomic and self._before_call is not None):
            self._note_answer(call, outcome)
        if self._is_live:
            self._calls.append(call)
            term = self._term(outcome)
            if term is ABSENT:
                refuse(
                    "gets a reply from a tool that mcheck cannot capture. Have the tool return plain data."
                )
            self._learned.append(term)

    def _touched_state(self) -> bool:
        run, candidates = self.run, []
        for binding in run.proxy_set.in_use[1]:
            if binding.host == LEDGER or issubclass(type(binding.proxy), Tool):
                continue
            if binding.listed or not binding.values.keys() <= binding.loaded.keys():
                return True
            for name, loaded in binding.loaded.items():
                value = binding.values.get(name)
                if isinstance(loaded, View) and name not in binding.values:
                    if type(loaded) is SetView or (
                        type(loaded.real) is dict and loaded.real and not only_tools(loaded.real)
                    ):
                        return True
                    value = loaded.fill(True)
                if not only_tools(value) and (
                    loaded is not ABSENT or not is_method(binding.proxy._mc_class, name)
                ):
                    return True
                candidates.append(run.layout.cell(binding.host, name))
        if any(cell.attribute in run.layout.shape.changing_tools for cell in candidates):
            return True
        if candidates and self._is_written():
            return True
        for cell in candidates:
            cell.notes.add("looked up")
        return False

    def _is_written(self) -> bool:
        try:
            return bool(self.run.written())
        except Uncapturable:
            return True

    # Between steps.

    def pause(
        self, pending: Request | Wait | None = None, frame: FrameType | None = None, operands: object = None
    ) -> None:
        outlook = self._now[2].outlook
        if outlook and not self.run.aborted:
            outlook.pausing(self)
        super().pause(pending, frame, operands)
        if outlook and self._is_live:
            outlook.resuming(self)

    def _suspend(self, frame: FrameType | None, operands: object) -> None:
        watcher = sys.getprofile() if self.run.is_watched else None
        if watcher:
            sys.setprofile(None)  # an audit has nothing to find in what follows, and would slow it down
        try:
            if self._is_live:
                self._commit(frame, operands)
                self._abandon()
            self._advance()
            self._watch_call(frame)
        finally:
            if watcher:
                sys.setprofile(watcher)

    def _advance(self) -> None:
        """Go from one replayed step to the next."""
        step = self._steps[self._turn]
        segment = step.segment
        is_last = self._turn + 1 == len(self._steps)
        if self._script or ((is_last or self._is_hidden_now()) and self._call() != segment.call):
            self._abandon(diverged=True)
        if self.recalls and not step.is_settled and not self._is_hidden_now():
            self._settle(step)
        try:
            self._held = {
                label: self._held[label] if label in self._held else follow(self.run, label[1][2])
                for label in segment.labels[1:]
            }
        except (StopIteration, KeyError):
            self._abandon(diverged=True)
        self._account()
        self._turn, self._choices = self._turn + 1, []
        self._before_call = self._answer = None
        self._begin()

    def _settle(self, step: EarlierStep) -> None:
        answer = self._answer if self._is_simple() else None
        held = self._held if answer else {}
        hold(self.run, held)
        step.settle(self.run, self._steps[self._turn - 1] if self._turn else None, answer)
        for label in held:
            del self._ledger.held[label]

    def _is_simple(self) -> bool:
        return bool(self.loop.simple) if self.loop else not self.cancelled_calls()

    def _watch_call(self, frame: FrameType | None) -> None:
        """Prepare to note what comes of the call that the next step begins with, if that could be of use."""
        call, standing = self.pending, self._standing
        if frame is None or type(call) is not Call or call.lends or not self.recalls:
            return
        if self.cancelled_calls():
            return
        context = copy_context()
        if not self._is_live:
            self._before_call = None if self._steps[self._turn].is_settled else context
        elif (
            self._is_recorded
            and standing.first_hidden == len(self._steps)
            # Alone, the call would be made outside any handler and event loop, in the search's own context.
            and sys.exception() is self._outer
            and (self.loop is None or frame.f_code.co_flags & CO_COROUTINE)
            and is_same(self._context, context)
        ):
            if standing.sequels is None and (stack := stack_of(self, frame, None, self._context)):
                standing.sequels = Sequels(self.run, call, is_result_dropped(stack.frames))
            self._before_call = context

    def _call(self) -> Term:
        return self._term(self.pending) if type(self.pending) is Call else None

    def _commit(self, frame: FrameType | None, operands: object) -> None:
        """Write where the process stands, and fix the step's outcome before any `finally` block runs."""
        run = self.run
        if variable := self._context.run(run.proxy_set.change_outside):
            refuse(
                f"changes {variable}, which is outside the state, and lets other steps run before it "
                "changes it back. Keep it in an attribute. In place of a threading lock, use a flag and "
                "wait_until()."
            )
        check_namespaces(run)
        share_views(run)
        earlier = {id(obj): label for label, obj in self._held.items()}
        kept = list(self._held.values())  # so that their ids stay theirs
        self._held, survey = {}, Survey(run)
        labels: dict[int, Carried] = {}

        def label(obj: object) -> Term:
            if id(obj) in survey.owners:
                owner = label(survey.objects[survey.owners[id(obj)]])
                return owner and ("namespace", owner)
            number = survey.numbers.get(id(obj))
            if number is None or not survey.is_mutable(number):
                return None
            if number not in labels:
                labels[number] = earlier.get(id(obj)) or self._new_label(
                    survey.path(number), earlier.values()
                )
                for cell in (obj.__closure__ or ()) if type(obj) is FunctionType else ():
                    label(cell)
            return labels[number]

        call = self._call()
        stack = frame and stack_of(self, frame, operands, self._context)
        freezer = StackFreezer(run.codec, self._outer, label)
        key = position_of(freezer, stack)
        watched = iterated_by(freezer.alive)
        if stack and key and may_repeat(stack):
            run.layout.cell(LEDGER, "processes").notes.add(LOOPS)
        del stack, freezer  # they would count as references to all that the frames hold
        if key is None:
            labels.clear()
            kept.clear()
            for number in survey.referred_to():
                label(survey.objects[number])
            watched = iterated_among([survey.objects[number] for number in labels])
            since = self._key[1:] if self._key and self._key[0] == "after" else (self._key,)
            key = ("after", *since, ("step", *self._learned, self._reads(), call, frozenset(labels.values())))
        for name in labels.values():
            share(run, run.layout.cell(*name[1][2][1][1:]))
        hold(self.run, {name: survey.objects[number] for number, name in labels.items()}, watched)
        segment = ("step", self._facts(), ("choices", *self._choices), ("labels", *labels.values()), call)
        position = Carried.of(key, (*self._history(), segment))
        self._ledger._mc_view("processes")[self.task.key] = position
        reached.get([]).append(position)
        run.sealed = self._written()
        if self._standing.sequels and self._reply_key is not None and key[0] == "at":
            self._standing.sequels.add(run, self._reply_key, run.sealed)

    def _history(self) -> Term:
        return self._standing.position.payload if self._standing.position else ("history",)

    def _written(self) -> dict[int, int]:
        try:
            return self.run.written()
        except Uncapturable as error:
            named = ["a tool" if part == "_mc_object" else part for part in error.args]
            self.run.abort(uncapturable(Uncapturable(*named)))

    def _new_label(self, path: Term, taken: Any) -> Carried:
        owner, serial = self._term(self.task.key), 0
        while (label := Carried.of(("held", owner, path, serial), None)) in taken:
            serial += 1
        return label

    def _facts(self) -> Term:
        slots, vector = self.run.layout.slots, self.run.vectors[0]
        processes = self.run.layout.cell(LEDGER, "processes")
        held = ((slot, slot.terms[vector[slot.index]]) for slot in slots if slot.cell is not processes)
        return ("facts", *[(":", slot.key, term) for slot, term in held if term is not ABSENT])

    def _reads(self) -> Term:
        """What the step learned from the state. Of a tool, that is only its replies."""
        run = self.run
        record, vector, proxies = run.record, run.vectors[0], run.proxy_set.proxies[0]

        def is_tool(host: Term) -> bool:
            return issubclass(type(proxies[host]), Tool)

        def facts(slots: list[Slot]) -> list[Term]:
            held = ((slot.key, slot.terms[vector[slot.index]]) for slot in slots)
            return [(":", key, term) for key, term in held if term is not ABSENT]

        slots = [run.layout.slots[index] for index in record.reads]
        if record.widest > 1:  # which keys were read may depend on the order that they came in
            for cell in dict.fromkeys(slot.cell for slot in slots):
                run.depend(cell.everything, 0)
                slots += cell.everything.slots
            record.reads |= dict.fromkeys(slot.index for slot in slots)
        inside = [slot for slot in slots if is_tool(slot.cell.host) and not slot.cell.shared]
        given = self._term(tuple(self._calls))
        hosts = tagged(("tuple", given, *self._learned, *[fact[2] for fact in facts(inside)]), "host")
        if given is not ABSENT and all(is_tool(host[1]) for host in hosts):
            return frozenset(facts([slot for slot in slots if slot not in inside]))
        return ("tuple", frozenset(facts(slots)), *self._choices)  # a tool can reach the rest of the state


def _standing(run: Tracked, task: Task, position: Carried | None) -> Standing:
    standings, firsts = run.proxy_set.processes.setdefault(task.key, ({}, {}))
    standing: Standing | None = standings.get(id(position))
    if standing is None:
        steps = steps_of(run.layout, firsts, position.payload[1:] if position else ())
        standing = standings[id(position)] = Standing(position, steps)
    return standing


def resume(world: World, task: Task, run: Tracked) -> Process:
    return Replayed(task, run)
