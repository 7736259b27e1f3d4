"""Judges a scenario's properties.

An invariant is judged after every step that writes. A step that writes what it read is made to read all that
it reads, before and after, and to write a location of the invariant's own. So the reduction keeps every order
of the writes that the invariant can tell apart, and no other. `@at_end` is judged in the same way once only
daemons are left, since the program may then exit at any moment.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from mcheck._engines.scenario.blueprint import Blueprint, instances
from mcheck._engines.scenario.running.calling import look
from mcheck._engines.scenario.steps import CHANGES, PROPERTIES, WRITE, Footprint, conflict
from mcheck._engines.scenario.world.kernel import Unavailable, world
from mcheck._real.instances import truth
from mcheck._runtime.errors import Refusal
from mcheck._runtime.places import call_user_code, code_of, def_line
from mcheck._spec.kinds import Kind
from mcheck._spec.rules import Rule


@dataclass
class Verdict:
    """One instance of a property that failed, or of a `@sometimes` that is true."""

    rule: Rule
    keywords: dict[str, Any]
    error: BaseException | None


@dataclass
class _Monitor:
    rule: Rule
    reads: Footprint | None = None  # until it has been judged


class Properties:
    """The properties of one execution that are still undecided."""

    def __init__(self, blueprint: Blueprint, scenario: Any, decided: Callable[[Verdict], None]) -> None:
        self._scenario, self._decided = scenario, decided
        rules = blueprint.properties.values()
        self._monitors = [_Monitor(rule) for rule in rules if rule.kind is not Kind.AT_END]
        self._final = [_Monitor(rule) for rule in rules if rule.kind is Kind.AT_END]
        self.cut_short: list[str] = []  # the daemons, while an exit is being judged

    def after_step(self) -> None:
        self._monitor(self._monitors, can_be_interrupted=True)

    def at_exit(self, daemons: list[str]) -> None:
        """The program may exit now. These daemons may be able to run on."""
        self.cut_short = daemons
        self._monitor(self._final, can_be_interrupted=bool(daemons), decides=bool(daemons))
        self.cut_short = []

    def _monitor(self, monitors: list[_Monitor], *, can_be_interrupted: bool, decides: bool = True) -> None:
        footprint = world.footprint
        has_written = any(mode & CHANGES for mode in footprint.values())
        due = [monitor for monitor in monitors if has_written or monitor.reads is None]
        written = dict(footprint) if due else {}
        for monitor in due:
            verdict, reads = look(partial(self._judge, monitor.rule))
            earlier = monitor.reads or {}
            is_visible = monitor.reads is None or conflict(earlier, written)
            if is_visible or verdict:
                world.mark((PROPERTIES, monitor.rule.name), WRITE)
                for location, mode in [*earlier.items(), *reads.items()]:
                    footprint[location] = footprint.get(location, 0) | mode
            if can_be_interrupted:
                world.races.note_judged(reads)
            monitor.reads = reads if is_visible else reads | earlier
            if verdict and decides:
                monitors.remove(monitor)
                self._decided(verdict)

    def at_end(self) -> None:
        for monitor in self._final:
            if verdict := look(partial(self._judge, monitor.rule, patient=False))[0]:
                self._decided(verdict)

    def _judge(self, rule: Rule, *, patient: bool = True) -> Verdict | None:
        """A property that would have to wait for a lock is judged when that is free again."""
        assert rule.function
        try:
            for keywords in instances(rule.declared, self._scenario):
                answer = error = None
                try:
                    answer = call_user_code(partial(rule.function, self._scenario, **keywords), ())
                except Unavailable:
                    if not patient:
                        raise
                    continue
                except Exception as raised:
                    error = raised
                with world.aside():
                    if truth(rule, answer, error) == (rule.kind is Kind.SOMETIMES):
                        return Verdict(rule, keywords, error)
        except Unavailable:
            if not patient:
                self._refuse(rule, Refusal("waits for a lock or a signal that it will never get."))
        except Refusal as refusal:
            self._refuse(rule, refusal)
        return None

    @staticmethod
    def _refuse(rule: Rule, refusal: Refusal) -> None:
        code = code_of(rule.function)
        world.director.refuse(
            refusal.fact, refusal.line or (code and (code.co_filename, def_line(code))), rule.title
        )
