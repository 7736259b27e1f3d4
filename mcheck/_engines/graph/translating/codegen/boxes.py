"""A library's mutable objects that are more than their attributes, such as arrays.

The machine holds one as an instance whose first field is sealed: it has the object's term, which only
Python opens. Any further fields are objects that the term refers to and the machine has too, such as the
array that a view is of.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from mcheck._engines.graph.translating.prelude.names import Untranslatable
from mcheck._values.codec import Codec, Uncapturable
from mcheck._values.freeze import Freezer
from mcheck._values.terms import Term, parts_by_tag, renumber
from mcheck._values.thaw import Thawer

SEAL = "<sealed>"  # the name of that first field


class Sealed(NamedTuple):
    term: Term = None
    error: BaseException | None = None  # an exception is kept as it is, and nothing may change it


class Packed(NamedTuple):
    term: Term
    parts: list[Any]  # the objects that it refers to, by their numbers in it
    inside: list[object]  # the mutable objects that it is made of


def pack(codec: Codec, obj: Any, others: dict[int, Any]) -> Packed:
    """`others` are the objects to refer to, by id."""
    freezer = Freezer(codec, exact=True)
    freezer.kept = {key: other for key, other in others.items() if other is not obj}
    try:
        term = freezer.freeze(obj)
    except Uncapturable:
        raise Untranslatable(f"uses a {type(obj).__name__}") from None
    if freezer.refers or parts_by_tag(term)["saved"] or parts_by_tag(term)["function"]:
        raise Untranslatable(f"uses a {type(obj).__name__}, which holds more than data")
    keys = list(dict.fromkeys(kept[1] for kept in parts_by_tag(term)["kept"]))
    return Packed(
        renumber(term, "kept", keys) if keys else term, [others[key] for key in keys], freezer.alive
    )


def unpack(codec: Codec, sealed: Sealed, parts: Sequence[Any]) -> Any:
    if sealed.error is not None:
        return sealed.error
    return Thawer(codec, {("kept", at): part for at, part in enumerate(parts)}).thaw(sealed.term)
