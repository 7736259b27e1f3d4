"""The decisions about how a protocol's state is laid out that a search can prove wrong.

When one is, the search starts again under a shape that honours what the code does.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NoReturn, TypeAlias

from mcheck._runtime.errors import Abort
from mcheck._runtime.execution import current

# An attribute of a kind of host: ("protocol", "phase"), or ("agent voter", "log") for a whole group.
Attribute: TypeAlias = tuple[str, str]


@dataclass(frozen=True)
class Shape:
    """The exceptions to the usual layout that a search has found it needs. It begins with none."""

    whole: frozenset[Attribute] = frozenset()  # one slot, not one for each key
    ordered: frozenset[Attribute] = frozenset()  # the order of its dicts is part of the state
    loose: frozenset[Attribute] = (
        frozenset()
    )  # its dicts are filled in a set's order, so all orders are tried
    ordered_classes: frozenset[str] = frozenset()  # the order of their instances' attributes matters
    forced: frozenset[str] = frozenset()  # frozen classes on whose instances steps use `object.__setattr__`
    shared: frozenset[frozenset[Attribute]] = frozenset()  # groups in one slot, since they share objects
    shadowed: frozenset[Attribute] = frozenset()  # has the name of a method
    identities: frozenset[tuple[str, int]] = frozenset()  # sets that no initial state mentions
    full_graph: str | None = None  # why symmetry is not used
    in_python: str | None = None  # why no step is translated
    identity: str | None = None  # where `is` compares equal strings or integers, which only Python can follow
    changing_tools: frozenset[Attribute] = frozenset()  # looking up a tool in it counts as using state
    assigned: bool = False  # something reads which fields of a pydantic model were assigned
    wired: bool = (
        False  # a crash spares the wiring that the protocol's `__init__` did, to see if that matters
    )

    @property
    def is_in_python(self) -> bool:
        return bool(self.in_python or self.identity)

    def sharing(self, attributes: set[Attribute]) -> Shape:
        joined = [group for group in self.shared if group & attributes]
        return replace(self, shared=self.shared.difference(joined) | {frozenset(attributes.union(*joined))})


class Reshape(Abort):
    """Start the search again under this shape."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape


def reshape(shape: Shape) -> NoReturn:
    """Start again, whatever the user's code catches on the way out."""
    if run := current.get():
        run.abort(Reshape(shape))
    raise Reshape(shape)
