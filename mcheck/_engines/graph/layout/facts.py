"""Turns real objects into facts: what each slot holds."""

from __future__ import annotations

from mcheck._engines.graph.layout.slots import Layout, Slot
from mcheck._real.building import Hosts
from mcheck._runtime.hosts import fields
from mcheck._values.codec import Uncapturable
from mcheck._values.freeze import Attributes, Freezer, uncapturable
from mcheck._values.terms import Term

Facts = dict[Term, Term]  # a state, as what each slot holds, by the slot's key


def facts_of(layout: Layout, hosts: Hosts) -> Facts:
    """The state that real objects are in."""
    freezer = Freezer(layout.codec)
    facts: Facts = {}
    shared: dict[Slot, Attributes] = {}
    name = ""
    try:
        for key, host in hosts.world.hosts.items():
            for name, value in fields(host).items():
                cell = layout.cell(hosts.terms[key], name)
                if cell.shared:
                    shared.setdefault(cell.header, Attributes())[cell.host, name] = value
                else:
                    facts |= {slot.key: term for slot, term in layout.encode(cell, value, freezer)}
        for slot, held in shared.items():
            name = slot.cell.name
            facts[slot.key] = freezer.freeze(held, slot, slot.cell.ordered)
    except Uncapturable as error:
        raise uncapturable(Uncapturable(name, *error.args)) from None
    layout.settle(freezer)
    layout.note_orders(freezer)
    return facts
