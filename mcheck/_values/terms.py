"""Terms: values as immutable data, equal exactly when their contents are.

A term is None, an int, a str, bytes, or a tuple that starts with a tag and holds terms and frozensets
of terms. Nothing in one depends on addresses or on the hash seed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from typing import Any, TypeAlias

Term: TypeAlias = Any

ABSENT: Term = ("absent",)
ORDER = "<order>"  # among the attributes in an instance's term: their names, in order


class Carried(tuple[Any, ...]):
    """A term with a payload that is renamed along with it, but is no part of its identity."""

    payload: Term

    @staticmethod
    def of(key: Term, payload: Term) -> Carried:
        term = Carried(("carried", key))
        term.payload = payload
        return term


def text(term: Term, identity: Callable[[Term], str] | None = None) -> str:
    """A spelling of the term that is the same in every process."""
    if isinstance(term, tuple):
        if identity and term[0] == "id":
            return identity(term)
        return f"({','.join([text(part, identity) for part in term])})"
    if type(term) is frozenset:
        return f"{{{','.join(sorted([text(part, identity) for part in term]))}}}"
    return hex(term) if type(term) is int else ascii(term)


def digest(term: Term, identity: Callable[[Term], str] | None = None) -> int:
    """A 64-bit content hash."""
    return int.from_bytes(blake2b(text(term, identity).encode(), digest_size=8).digest())


@lru_cache(maxsize=4096)
def order_key(term: Term) -> tuple[Any, ...]:
    """Sorts terms the way a reader would: numbers by size, tuples by their members."""
    if isinstance(term, tuple):
        return (4, term[0], *map(order_key, term[1:]))
    if type(term) is frozenset:
        return (5, *sorted(map(order_key, term)))
    return (0,) if term is None else ((int, str, bytes).index(type(term)) + 1, term)


def nested(*roots: Any) -> Iterator[Any]:
    """The roots, and all that is in their tuples and frozensets at any depth."""
    pending = list(roots)
    while pending:
        part = pending.pop()
        yield part
        if type(part) in (tuple, frozenset):
            pending += part


def tagged(term: Term, tag: str) -> Iterator[Term]:
    """Every part of the term with this tag."""
    pending = [term]
    while pending:
        part = pending.pop()
        if isinstance(part, tuple) and part[0] == tag:
            yield part
        elif isinstance(part, tuple | frozenset):
            pending += part


@lru_cache(maxsize=16)
def parts_by_tag(term: Term) -> defaultdict[str, list[Term]]:
    """All the parts of a term, at any depth, for one that is asked about several times in a row."""
    found = defaultdict(list)
    for part in nested(term):
        if type(part) is tuple:
            found[part[0]].append(part)
    return found


def kinds_in(term: Term) -> set[Term]:
    """The tags and constants in a term, which say what classes its value is made of."""
    kinds, pending = set(), [term]
    while pending:
        part = pending.pop()
        if type(part) is tuple:
            kinds.add(part if part[0] == "const" else part[0])
        if type(part) in (tuple, frozenset):
            pending += islice(part, 20)
    return kinds


def occurrences(term: Term, part: Term) -> int:
    if term == part:
        return 1
    return sum([occurrences(inner, part) for inner in term]) if isinstance(term, tuple | frozenset) else 0


def replace_tagged(term: Term, tag: str, by: Callable[[Term], Term]) -> Term:
    """The term with another in place of each outermost part that has this tag."""
    kind = type(term)
    if kind is tuple:
        if term[0] == tag:
            return by(term)
        replaced = tuple([replace_tagged(part, tag, by) for part in term])
        return normalise(replaced) if term[0] == "graph" and tag != "ref" else replaced
    if kind is frozenset:
        return frozenset([replace_tagged(part, tag, by) for part in term])
    if kind is Carried:
        return Carried.of(replace_tagged(term[1], tag, by), replace_tagged(term.payload, tag, by))
    return term


def rename(term: Term, names: Mapping[Term, Term]) -> Term:
    """The term with some identities replaced by others."""
    return replace_tagged(term, "id", lambda identity: names.get(identity, identity))


def renumber(term: Term, tag: str, keys: list[Any]) -> Term:
    """The term with the position of its key in each part that has this tag."""
    return replace_tagged(term, tag, lambda part: (tag, keys.index(part[1])))


def without_order(term: Term) -> Term:
    """The term with the order of its plain dicts, and of its instances' attributes, left out."""

    def of_dict(held: Term) -> Term:
        return ("dict", frozenset([replace_tagged(pair, "ordered", of_dict) for pair in held[1:]]))

    def of_instance(held: Term) -> Term:
        attributes = frozenset([pair for pair in held[3] if pair[1] != ORDER])
        return (*held[:2], *[replace_tagged(part, "object", of_instance) for part in (held[2], attributes)])

    return replace_tagged(replace_tagged(term, "ordered", of_dict), "object", of_instance)


def unshared(term: Term) -> Term:
    """The term with a copy wherever it had a shared object. Raises RecursionError if it holds itself."""
    if type(term) is not tuple or term[0] != "graph":
        return term

    def copied(part: Term) -> Term:
        return replace_tagged(part, "ref", lambda ref: copied(term[2 + ref[1]]))

    return copied(term[1])


def role(fact: Term, identity: Term) -> int:
    """A hash of the part that one identity plays in a fact, which no renaming changes."""
    return digest(fact, lambda other: "*" if other == identity else other[1])


@lru_cache(maxsize=1024)
def normalise(graph: Term) -> Term:
    """Number the shared objects of ("graph", root, object, ...) in an order that follows from contents."""
    nodes = graph[2:]
    numbers: dict[int, int] = {}

    def outline(term: Term, depth: int) -> Term:
        def reference(ref: Term) -> Term:
            if ref[1] in numbers or not depth:
                return ("ref", numbers.get(ref[1], -1))
            return ("to", outline(nodes[ref[1]], depth - 1))

        return replace_tagged(term, "ref", reference)

    def visit(term: Term) -> None:
        if type(term) is frozenset:
            for part in sorted(term, key=lambda part: text(outline(part, 2))):
                visit(part)
        elif type(term) is tuple and term[0] != "ref":
            for part in term:
                visit(part)
        elif type(term) is tuple and term[1] not in numbers:
            numbers[term[1]] = len(numbers)
            visit(nodes[term[1]])

    visit(graph[1])
    return replace_tagged(
        ("graph", graph[1], *(nodes[old] for old in numbers)), "ref", lambda ref: ("ref", numbers[ref[1]])
    )
