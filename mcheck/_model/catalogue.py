"""All the rules of a protocol, checked against each other."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from mcheck._model.errors import ModelError
from mcheck._model.network import Network
from mcheck._model.network_rules import NetworkRules
from mcheck._model.places import place_of
from mcheck._model.rules import BUILT_IN, Rule, World, protocol_rules

_PROPERTIES = ("invariant", "transition", "at_end", "sometimes", "eventually")


class Catalogue:
    def __init__(self, cls: Any, world: World, only: Collection[str] | None = None) -> None:
        rules = list(protocol_rules(cls))
        for key, host in world.hosts.items():
            if issubclass(type(host), Network):
                rules += NetworkRules(key, host)
        declared: dict[str, Rule] = {}
        actions = dict.fromkeys(rule.name for rule in rules if rule.kind == "action")
        for rule in rules:
            if rule.kind in _PROPERTIES and declared.setdefault(rule.name, rule).title != rule.title:
                first = declared[rule.name]
                if first.declared is not rule.declared:
                    raise ModelError(
                        f"{rule.title} ({place_of(rule.function)}) has the same name as {first.title}, and "
                        "results name properties. Rename one."
                    )
            counting = rule.declared.counting
            if counting is not None and counting not in actions:
                raise ModelError(
                    f"{rule.title} ({place_of(rule.function)}) has counting={counting!r}, which is no "
                    "action. " + _choices(counting, actions, "actions")
                )
        self.violates: tuple[str, ...] = cls._mc_violates
        for name in self.violates:
            if name not in declared and name not in BUILT_IN:
                raise ModelError(
                    f"{cls.__name__} has violates={name!r}, which is none of its properties. "
                    + _choices(name, [*declared, *BUILT_IN], "properties")
                )
        wanted = only if only is not None else [*(self.violates or declared), *BUILT_IN]
        self.properties = {name: rule for name, rule in declared.items() if name in wanted}
        self.rules = [rule for rule in rules if rule.kind in ("action", "bound") or rule.name in wanted]
        self.has_processes = any(rule.process for rule in rules)
        self.can_deadlock = "no_deadlock" in self.violates or any(rule.kind == "stuck" for rule in self.rules)

    def functions(self) -> Iterator[Any]:
        """The user's functions that the rules call."""
        for rule in self.rules:
            yield from filter(
                None, [rule.function, *(getattr(d, "function", None) for d in rule.domains.values())]
            )


def _choices(name: str, known: Iterable[str], what: str) -> str:
    known = list(known)
    close = difflib.get_close_matches(name, known, 1)
    return f"Did you mean {close[0]!r}?" if close else f"The {what} are: {', '.join(known) or 'none'}."
