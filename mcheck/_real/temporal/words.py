"""Evaluates a claim directly on one path, and says where it fails. No automaton is involved."""

from __future__ import annotations

from typing import NamedTuple

from mcheck._real.instances import RuleInstance
from mcheck._real.model import Model
from mcheck._real.routes import Route
from mcheck._spec.claims import Claim
from mcheck._spec.kinds import Kind
from mcheck._spec.rules import Rule

_SHOWN_ALTERNATIVES = 5


class Fault(NamedTuple):
    """The part of a claim that is to blame, the state from which it fails, and how."""

    claim: Claim
    state: int
    text: str


class Word:
    """The truth of each atom at each point of a route.

    The route is a lasso, or it `ends` and stays in its last state, or nothing is known of what follows.
    """

    def __init__(self, model: Model, claim: Claim, route: Route, ends: bool) -> None:
        self._size = len(route.moves) + (route.loop is None)
        self._after_last = route.loop if route.loop is not None else self._size - 1 if ends else None
        atoms = {part.atom: RuleInstance(part.atom, (), ()) for part in claim.walk() if part.atom}
        self._atoms: dict[Rule, list[bool]] = {atom: [] for atom in atoms}
        self._known: dict[tuple[Claim, bool], list[bool]] = {}
        steps = [atom for atom in atoms if atom.kind is Kind.STEP_ATOM]
        with model.after(route, 0) as now, model.after(route, 0) as before:
            for index in range(self._size):
                for atom in [atom for atom in atoms if atom.kind is Kind.ATOM]:
                    self._atoms[atom].append(now.judge(atoms[atom]) is None)
                for move in route.moves[index : index + 1]:
                    now.take(move)
                    changes = bool(steps) and now.state() != before.state()
                    for atom in steps:
                        self._atoms[atom].append(changes and now.judge(atoms[atom], before) is None)
                    before.take(move)

    def truths(self, claim: Claim, unknown: bool = True) -> list[bool]:
        """At each point. What lies past the end of an open route counts as `unknown`."""
        if (claim, unknown) not in self._known:
            self._known[claim, unknown] = self._evaluate(claim, unknown)
        return self._known[claim, unknown]

    def _evaluate(self, claim: Claim, unknown: bool) -> list[bool]:
        operator, everywhere = claim.operator, [True] * self._size
        if claim.atom:
            return [*self._atoms[claim.atom], unknown and self._after_last is None][: self._size]
        if operator in ("not", "implies", "leads_to"):
            denied = _negated(self.truths(claim.operands[0], not unknown))
            if operator == "not":
                return denied
            goal = self.truths(claim.operands[1], unknown)
            met = goal if operator == "implies" else self._until(everywhere, goal, unknown)
            either = list(map(any, zip(denied, met, strict=True)))
            return either if operator == "implies" else self._always(either, unknown)
        parts = [self.truths(operand, unknown) for operand in claim.operands]
        if operator == "always":
            return self._always(parts[0], unknown)
        if operator in ("eventually", "until"):
            return self._until(parts[0] if operator == "until" else everywhere, parts[-1], unknown)
        join = all if operator in ("and", "forall") else any
        return [join(part[index] for part in parts) for index in range(self._size)]

    def _always(self, truths: list[bool], unknown: bool) -> list[bool]:
        return _negated(self._until([True] * self._size, _negated(truths), not unknown))

    def _until(self, meanwhile: list[bool], goal: list[bool], unknown: bool) -> list[bool]:
        """Twice backwards, since the goal may lie earlier in the loop."""
        found = [False] * self._size
        for _ in range(2):
            later = unknown if self._after_last is None else found[self._after_last]
            for index in reversed(range(self._size)):
                later = found[index] = goal[index] or (meanwhile[index] and later)
        return found

    def _first_false(self, truths: list[bool], start: int) -> int | None:
        """From a point on, going round the loop."""
        points = [
            *range(start, self._size),
            *range(self._after_last or 0, start if self._after_last is not None else 0),
        ]
        return next((index for index in points if not truths[index]), None)

    def fault(self, claim: Claim, index: int = 0) -> Fault | None:
        """None unless the claim is certainly false at this point."""
        if self.truths(claim)[index]:
            return None
        operator, operands, here = claim.operator, claim.operands, _point(index)
        if operator in ("and", "forall"):
            return next(filter(None, (self.fault(operand, index) for operand in operands)))
        if operator == "always":
            return self.fault(operands[0], self._first_false(self.truths(operands[0]), index) or 0)
        if operator == "leads_to":
            answered = Claim("implies", (operands[0], Claim("eventually", operands[1:], None, claim.bound)))
            return self.fault(Claim("always", (answered,)), index)
        if operator == "implies" and (inner := self.fault(operands[1], index)):
            return inner._replace(text=f"`{operands[0]}` is true {here}, but {inner.text}")
        return Fault(claim, index, self._failure(claim, index))

    def _failure(self, claim: Claim, index: int) -> str:
        operator, operands, here = claim.operator, claim.operands, _point(index)
        onwards = f"from step {index} on" if index else "from the start"
        if claim.atom:
            return f"`{claim}` is false {here}"
        if operator == "eventually" and operands[0].operator == "always" and self._after_last is not None:
            inner = operands[0].operands[0]
            again = self._first_false(self.truths(inner), self._after_last) or 0
            return f"`{inner}` never stays true: it is false {_point(again)}, and that comes back for ever"
        if operator == "until" and (broken := self._first_false(self.truths(operands[0]), index)) is not None:
            return f"`{operands[0]}` is false {_point(broken)}, before `{operands[1]}` has come true"
        if operator in ("eventually", "until"):
            return f"`{operands[-1]}` is never true {onwards}"
        if operator == "not":
            return f"`{operands[0]}` is true {here if operands[0].atom else onwards}"
        lines = [f"no alternative is true {onwards}"]
        for fault in filter(None, (self.fault(operand, index) for operand in operands[:_SHOWN_ALTERNATIVES])):
            own = [
                f"{name}={value!r}" for name, value in fault.claim.bound.items() if name not in claim.bound
            ]
            lines.append(f"with {', '.join(own)}: {fault.text}" if own else fault.text)
        return "\n".join(lines)


def _negated(truths: list[bool]) -> list[bool]:
    return [not truth for truth in truths]


def _point(index: int) -> str:
    return f"after step {index}" if index else "at the start"
