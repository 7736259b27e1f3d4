"""All the rules of a protocol, checked against each other."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from mcheck._runtime.errors import ModelError
from mcheck._runtime.places import place_of
from mcheck._spec.claims import Claim, Lowering
from mcheck._spec.decorators import declarations
from mcheck._spec.kinds import Kind
from mcheck._spec.network import Network
from mcheck._spec.network_rules import NetworkRules
from mcheck._spec.process_rules import declared_rules
from mcheck._spec.rules import BUILT_IN, PROTOCOL, Rule, World


class Catalogue:
    """The rules of a protocol and of its networks, in a fixed order, with the properties that are to be
    checked.
    """

    def __init__(
        self, cls: Any, world: World, only: Collection[str] | None = None, every: bool = False
    ) -> None:
        """`only` names the properties to check. With `every`, a control has all of its properties too."""
        rules = list(_protocol_rules(cls))
        for key, host in world.hosts.items():
            if issubclass(type(host), Network):
                rules += NetworkRules(key, host)
        declared: dict[str, Rule] = {}
        actions = dict.fromkeys(rule.name for rule in rules if rule.kind is Kind.ACTION)
        for rule in rules:
            if rule.kind.is_property and declared.setdefault(rule.name, rule).title != rule.title:
                first = declared[rule.name]
                if first.declared is not rule.declared and (
                    rule.kind is not Kind.FORMULA or first.declared != rule.declared
                ):
                    raise ModelError(
                        f"{rule.title} ({place_of(rule.function)}) has the same name as {first.title}, and "
                        "results name properties. Rename one."
                    )
            counting = rule.declared.counting
            if counting is not None and counting not in actions:
                raise ModelError(
                    f"{rule.title} ({place_of(rule.function)}) has counting={counting!r}, which is no "
                    "action. " + known_names(counting, actions, "actions")
                )
        self.violates: tuple[str, ...] = cls._mc_violates
        for name in self.violates:
            if name not in declared and name not in BUILT_IN:
                raise ModelError(
                    f"{cls.__name__} has violates={name!r}, which is none of its properties. "
                    + known_names(name, [*declared, *BUILT_IN], "properties")
                )
        wanted = [*(self.violates if self.violates and not every else declared), *BUILT_IN]
        if only is not None:
            wanted = list(only)
        self.properties = {name: rule for name, rule in declared.items() if name in wanted}
        needed = (Kind.ACTION, Kind.BOUND, Kind.CONSTRAINT)
        rules_kept = [rule for rule in rules if rule.kind in needed or rule.name in wanted]
        self.rules = [rule for rule in rules_kept if rule.kind is not Kind.FORMULA]
        self.formulas: dict[str, list[Lowering]] = {}  # one for each host that has the formula
        for rule in rules_kept:
            if rule.kind is Kind.FORMULA:
                self.formulas.setdefault(rule.name, []).append(lowering := Lowering(rule, world))
                self.rules += lowering.rules
        self.has_processes = any(rule.process for rule in rules)
        self.can_deadlock = "no_deadlock" in self.violates or any(
            rule.kind is Kind.STUCK for rule in self.rules
        )

    def claim(self, name: str) -> Claim:
        """What the formula with this name says of all the hosts that have it."""
        return Claim("forall", tuple(lowering.claim for lowering in self.formulas[name]))

    def functions(self) -> Iterator[Any]:
        """The user's functions that the rules call."""
        for rule in self.rules:
            yield from filter(
                None, [rule.function, *(getattr(d, "function", None) for d in rule.domains.values())]
            )


def known_names(name: str, known: Iterable[str], what: str) -> str:
    known = list(known)
    close = difflib.get_close_matches(name, known, 1)
    return f"Did you mean {close[0]!r}?" if close else f"The {what} are: {', '.join(known) or 'none'}."


def _protocol_rules(cls: type) -> Iterator[Rule]:
    for name, (method, declared) in declarations(cls).items():
        if declared.kind in (Kind.HANDLER, Kind.TIMER):
            raise ModelError(
                f"{cls.__name__}.{name} ({place_of(method)}) is marked @{declared.kind}, which belongs on "
                "an Agent."
            )
        yield from declared_rules(cls, name, method, declared, PROTOCOL)
