"""States in a form that another process can read: JSON for terms, and the core's batches for the rest.

Slot and value numbers are private to a process. So a batch travels after the *words* that say what its
sender's numbers stand for. Words only ever add to those sent before.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import fields
from itertools import islice
from typing import Any

from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._engines.graph.layout.shape import Shape
from mcheck._engines.graph.layout.slots import Slot
from mcheck._engines.graph.processes.resume import is_position
from mcheck._engines.graph.storage.addresses import Addresses
from mcheck._spec.kinds import Kind
from mcheck._values.terms import ABSENT, Carried, Term

_CHUNK = 1 << 18  # roughly the characters in one piece of words


class _Encoder:
    """Turns terms into JSON, and notes the constants that they mention."""

    def __init__(self) -> None:
        self.constants: set[str] = set()
        self.in_keys: set[str] = set()  # constants in the keys of positions, which are only ever compared
        self.size = 0

    def encode(self, term: Term) -> Any:
        kind = type(term)
        self.size += len(term) if kind is str or kind is bytes else 4
        if kind is Carried:
            key = self._key(term[1]) if is_position(term) else self.encode(term[1])
            return {"carried": [key, self.encode(term.payload)]}
        if isinstance(term, tuple):
            if len(term) == 2 and term[0] == "const":
                self.constants.add(term[1])
            return [self.encode(part) for part in term]
        if kind is frozenset:
            return {"set": [self.encode(part) for part in term]}
        if kind is bytes:
            return {"bytes": term.hex()}
        if kind is str and not term.isascii():  # JSON would join two lone surrogates
            return {"text": term.encode(errors="surrogatepass").hex()}
        return {"int": hex(term)} if kind is int and term.bit_length() > 52 else term

    def _key(self, key: Term) -> Any:
        inner = _Encoder()
        data = inner.encode(key)
        self.in_keys |= inner.constants
        self.size += inner.size
        return data

    def document(self, addresses: Addresses, body: Any) -> dict[str, Any]:
        names = self.constants | {name for name in self.in_keys if not addresses.is_machinery(name)}
        return {"constants": {name: addresses.tell(name) for name in sorted(names)}, "body": body}


def _decode(data: Any) -> Term:
    if type(data) is list:
        term = tuple([_decode(part) for part in data])
        return ABSENT if term == ABSENT else term
    if type(data) is not dict:
        return data
    ((kind, held),) = data.items()
    if kind == "set":
        return frozenset([_decode(part) for part in held])
    if kind == "carried":
        return Carried.of(*map(_decode, held))
    if kind == "int":
        return int(held, 16)
    return bytes.fromhex(held) if kind == "bytes" else bytes.fromhex(held).decode(errors="surrogatepass")


def shape_data(shape: Shape) -> dict[str, Any]:
    return {field.name: _Encoder().encode(getattr(shape, field.name)) for field in fields(shape)}


def shape_from(data: dict[str, Any]) -> Shape:
    """A shape that is silent about assigned fields is from a version whose states always kept them."""
    decisions: dict[str, Any] = {"assigned": True} | {name: _decode(value) for name, value in data.items()}
    return Shape(**decisions)


def state_data(compiled: Compiled, addresses: Addresses, state: bytes) -> dict[str, Any]:
    """One state, which needs no words."""
    encoder, facts = _Encoder(), compiled.layout.facts(state)
    return encoder.document(addresses, [[encoder.encode(key), encoder.encode(facts[key])] for key in facts])


def state_from(compiled: Compiled, addresses: Addresses, data: dict[str, Any]) -> bytes:
    return Importer(compiled, addresses).state(data)


def words_in(piece: bytes) -> Term:
    """Without looking for the constants that they name."""
    return _decode(json.loads(piece)["body"])


class Exporter:
    """Writes the words for the slots, values and instances that have appeared since it last did."""

    def __init__(self, compiled: Compiled, addresses: Addresses) -> None:
        self._compiled, self._addresses = compiled, addresses
        self._values: list[int] = []  # how many of each slot's are told
        self._offers: dict[tuple[int, int], int] = {}

    def words(self) -> Iterator[bytes]:
        encoder, body = _Encoder(), []
        for word in self._news():
            body.append(encoder.encode(word))
            if encoder.size > _CHUNK:
                yield self._piece(encoder, body)
                encoder, body = _Encoder(), []
        if body:
            yield self._piece(encoder, body)

    def _piece(self, encoder: _Encoder, body: list[Any]) -> bytes:
        return json.dumps(encoder.document(self._addresses, body), separators=(",", ":")).encode()

    def _news(self) -> Iterator[Term]:
        for slot in self._compiled.layout.slots:
            if slot.index == len(self._values):
                self._values.append(0)
                yield "slot", slot.key
            for term in slot.terms[self._values[slot.index] :]:
                yield "value", slot.index, term
            self._values[slot.index] = len(slot.terms)
        # The graph needs the instances of every level, also of those that the importer never expands.
        for family in self._compiled.families:
            if family.rule.kind is Kind.ACTION:
                for position in family.guarded:
                    known, key = family.known[position], (family.number, position)
                    if len(known) > self._offers.get(key, 0):
                        yield from (
                            ("offer", *key, term) for term in islice(known, self._offers.get(key, 0), None)
                        )
                        self._offers[key] = len(known)


class Importer:
    """Learns one exporter's words. `translation` is then what `Core.absorb` needs for its batches."""

    def __init__(self, compiled: Compiled, addresses: Addresses) -> None:
        self._compiled, self._addresses = compiled, addresses
        self.translation: list[tuple[int, list[int]]] = []

    def hear(self, words: bytes) -> None:
        compiled, layout = self._compiled, self._compiled.layout
        for kind, *rest in self._read(json.loads(words)):
            if kind == "slot":
                self.translation.append((self._slot(rest[0]).index, []))
            elif kind == "value":
                index, numbers = self.translation[rest[0]]
                slot = layout.slots[index]
                if layout.twins and rest[1] not in slot.numbers:
                    layout.twins.store(slot.key, rest[1], is_copy=True)
                numbers.append(layout.number(slot, self._value(slot, rest[1])))
            else:
                compiled.families[rest[0]].offer(rest[1], [rest[2]])

    def absorb(self, batch: bytes) -> str | None:
        """Add a batch to the open level. Gives the core's reason to stop, if it has one."""
        return self._compiled.core.absorb(batch, self.translation)

    def state(self, data: dict[str, Any]) -> bytes:
        """The inverse of `state_data`."""
        facts = {key: self._value(self._slot(key), term) for key, term in self._read(data)}
        return self._compiled.layout.vector(facts)

    def _read(self, document: dict[str, Any]) -> Term:
        for name, told in document["constants"].items():
            self._addresses.bind(name, told)
        return _decode(document["body"])

    def _slot(self, key: Term) -> Slot:
        slot, proxy_set = self._compiled.layout.slot(key), self._compiled.proxy_set
        proxy_set.cell(proxy_set.bindings[0][slot.cell.host], slot.cell.name)
        return slot

    def _value(self, slot: Slot, term: Term) -> Term:
        """Our term for one of the exporter's."""
        return term
