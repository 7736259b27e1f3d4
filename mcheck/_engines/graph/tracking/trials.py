"""One execution of the user's code, under an order and a naming that an audit can vary."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal, NamedTuple, NoReturn, TypeVar

from mcheck._engines.graph.layout.twins import SCALARS
from mcheck._native import permutation
from mcheck._real.runs import ValueRun
from mcheck._runtime.errors import Abort, ModelError
from mcheck._runtime.execution import refuse
from mcheck._runtime.places import user_line
from mcheck._spec.symmetric import Identity
from mcheck._values.codec import Codec, Uncapturable
from mcheck._values.freeze import Freezer, immutable_term
from mcheck._values.stacks.looping import Outlook
from mcheck._values.terms import Term

T = TypeVar("T")
ATTRIBUTES = "attributes"  # stands for those of a host, among the dicts that were put in an order
_SMALL_INTEGERS = frozenset(range(-5, 257))  # CPython has one object for each
_GROWING = ("widest", "arranged", "named", "sensitive", "sets", "skipped", "open_order", "lent", "tied")


class NewCode(Abort):
    """The execution reached code that no audit has seen. It is stopped before that code runs."""


class Suspicion(str):
    """A reason for leaving a step to Python, which has to audit it in full, since a call has failed."""


class SetOrderError(ModelError):
    """The refusal of code that fills a dict in the order of a set, where the dict's order is kept."""


class Trial(NamedTuple):
    """How an execution differs from the one that is recorded."""

    variant: int = 0  # which order unordered collections take; below 0, which of them are reversed
    only: Hashable = None  # the one line or attribute that takes it, or "sets"
    naming: int = 0  # which order the printed names of identities take
    loose: bool = False  # the state's sets are ordered even in code that was not rewritten
    audited: bool = False  # calls are watched, and new code may run
    plain: bool = False  # every container is read whole
    ranks: Mapping[Any, dict[Any, int]] = {}  # by cell and side: the position of each key of a split dict
    looks_on: bool = False  # `any` and `all` go through the members after the one that decides
    outlook: Outlook | None = None  # for a process to fill in


RECORDED = Trial()


class Record:
    """What the branches of one step in one state depended on."""

    __slots__ = (
        "arranged",
        "dicts",
        "inner",
        "keys",
        "lent",
        "lines",
        "named",
        "open_order",
        "reads",
        "sensitive",
        "sets",
        "skipped",
        "tags",
        "tied",
        "walked",
        "wide",
        "widest",
    )

    def __init__(self) -> None:
        self.reads: dict[int, None] = {}
        self.tags: dict[int, None] = {}
        self.widest = 0  # the largest unordered collection that was put in an order
        self.arranged = 0  # the most times that one branch did that
        self.sensitive = False  # whether such an order went anywhere but any(), sum() and the like
        self.named = 0  # the size of the largest set whose identities were printed
        self.sets = False  # whether it has had one that code which is not rewritten could reach
        self.skipped = False  # whether any() or all() stopped early in such an order
        self.open_order = False  # in an audit: whether it walked a set that Python would not walk as it did
        self.lent = False  # whether a set was given to code that is not rewritten
        self.dicts: dict[Any, None] = {}  # attributes whose dicts were put in an order
        self.inner: set[Any] = set()  # those in which that was a dict inside a slot, whose use cannot be seen
        self.keys: dict[Any, dict[Any, None]] = {}  # by cell and side: the keys of the others
        self.walked: set[Any] = set()  # and those of them whose order may have mattered
        self.tied = False  # whether that of any may have
        # In an audit: where sets were, and whether they were of identities.
        self.lines: dict[tuple[str, int] | None, bool] = {}
        self.wide: tuple[int, str, tuple[str, int] | None] = (0, "", None)  # the widest read, in an audit

    def add_orders(self, other: Record) -> None:
        """Take in all that another record says, but for its reads and tags."""
        for name in _GROWING:
            setattr(self, name, max(getattr(self, name), getattr(other, name)))
        self.dicts |= other.dicts
        self.inner |= other.inner
        self.walked |= other.walked
        self.lines |= other.lines
        for which, keys in other.keys.items():
            self.keys.setdefault(which, {}).update(keys)
        self.wide = max(self.wide, other.wide, key=lambda wide: wide[0])


def splits(record: Record) -> range:
    """Variants that reverse only some collections, so that any two are once out of step with each other."""
    return range(-max(0, record.arranged - 1).bit_length(), 0)


class Execution(ValueRun):
    """A run that notes where it used an order or a name, and varies those as its `Trial` says."""

    keeps_wiring = False  # see `Shape.wired`

    def __init__(
        self,
        mode: Literal["init", "step", "property"],
        script: Iterable[int],
        codec: Codec,
        symmetric: bool,
        trial: Trial,
        record: Record,
    ) -> None:
        super().__init__(mode, script, codec)
        self.symmetric = symmetric and mode != "init"  # whether the order of identities must not matter
        self.trial = trial
        self.record = record
        self.is_watched = False  # whether its calls are followed, as those of every audit are
        self.copied_errors: dict[int, BaseException] = {}  # by id: those that came out of a state
        self.probing = ""  # what mcheck is finding out, while it calls the user's comparisons itself
        self.arranged = 0
        self.deciding: list[int] = []  # what `arranged` was as each `any` or `all` in progress began
        self._collections: dict[Hashable, int] = {}  # numbered as they are met
        self._members: dict[object, object] = {}  # of the sets that it has built: the first of each value

    def abort(self, reason: Abort) -> NoReturn:
        if not self.process and isinstance(sys.exception(), GeneratorExit):
            self.aborted = self.aborted or reason
            raise GeneratorExit  # in a generator that is being dropped, Python would print anything else
        super().abort(reason)

    def reach_new_code(self) -> bool:
        """Whether the code about to run for the first time now counts as audited."""
        if not self.trial.audited:
            self.abort(NewCode())
        return True

    def arrange(self, members: Iterable[T], order_insensitive: bool = False) -> list[T]:
        given = list(members)
        listed = self.sorted(given)
        if self.trial.only is not None and len(given) > 1:
            self.record.open_order |= {*map(type, given)} != {int} or given != listed
        return self.vary(listed, order_insensitive)

    def arrange_identities(self, identities: tuple[T, ...], order_insensitive: bool = False) -> Iterable[T]:
        return self.vary(list(identities), order_insensitive) if self.symmetric else identities

    def vary(
        self, listed: list[T], order_insensitive: bool, attribute: Hashable = None, which: Hashable = None
    ) -> list[T]:
        """Put a set's members, or with `attribute` a dict's entries, in this trial's order.

        Collections are in step if `which` is the same, or without it, if they have the same members.
        """
        size, record, trial = len(listed), self.record, self.trial
        if size < 2:
            return listed
        if size > record.widest:
            record.widest = size
        self.arranged += 1
        if self.arranged > record.arranged:
            record.arranged = self.arranged
        if not order_insensitive:
            record.sensitive = True
        if attribute is not None:
            record.dicts[attribute] = None
        if not trial.variant:
            return listed
        if trial.variant < 0:
            which = frozenset(map(self._sort_key, listed)) if which is None else which
            if not self._collections.setdefault(which, len(self._collections)) >> ~trial.variant & 1:
                return listed
        here = attribute
        if attribute is None and trial.only is not None:
            here = user_line(sys._getframe())
            record.lines[here] = type(listed[0]) is Identity
        if trial.only is None or trial.only == here or (trial.only == "sets" and attribute is None):
            return [listed[position] for position in permutation(size, max(1, trial.variant))]
        return listed

    def note_tie(self) -> None:
        if self.record.widest:
            self.record.sensitive = self.record.tied = True

    def note_member(self, member: object) -> None:
        """Of equal members that differ, such as 1 and 1.0, a new set keeps whichever comes first."""
        if self.record.widest and not self.record.tied:
            try:
                first = self._members.setdefault(member, member)
            except TypeError:  # The set is about to raise the same.
                return
            if first is not member:
                term = immutable_term(self.codec, member)
                if term is None or term != immutable_term(self.codec, first):
                    self.note_tie()

    def compare_identity(self, one: object, other: object) -> None:
        """Equal immutable values come out of a state as one object, which need not be the one put in."""
        if type(one) in SCALARS:
            if one == other and one not in _SMALL_INTEGERS:
                self.compare_scalars(one)
        elif not self.trial.loose:
            for stored, given in ((one, other), (other, one)):
                term = self.codec.known.get(id(stored))
                if not term or term[0] in ("const", "id") or term == ("tuple",):
                    continue
                if self.holds_twice(term) if one is other else immutable_term(self.codec, given) == (term,):
                    refuse(
                        f"compares two equal {type(one).__name__} values with `is`, but a state keeps only "
                        "the contents of an immutable value. Use == or an index, or an Enum for constants."
                    )
            if one is not other and self._wraps_the_same(one, other):
                refuse(
                    f"compares two equal {type(one).__name__} values with `is`, but a state keeps only the "
                    "contents of an immutable value. Use ==, or compare the mutable objects inside them."
                )

    def may_be_one(self, one: object, other: object) -> bool:
        """Whether these could be one real object, before and after a step."""
        return False

    def compare_scalars(self, value: object) -> None:
        """Note an `is` between equal strings or integers, whose answer goes by more than their contents."""
        self.record.sensitive = True

    def _wraps_the_same(self, one: object, other: object) -> bool:
        """Whether they are immutable values around the same mutable objects, which thawing builds twice."""
        info = self.codec.classes.get(type(one))
        if type(one) not in (tuple, frozenset) and not (info and info.frozen):
            return False
        ours, theirs = Freezer(self.codec), Freezer(self.codec)
        try:
            is_equal = ours.freeze(one) == theirs.freeze(other)
        except Uncapturable:
            return False
        return is_equal and bool(ours.seen or ours.refers) and ours.seen.keys() == theirs.seen.keys()

    def holds_twice(self, term: Term) -> bool:
        """Whether what has been read of the state has this value in several places."""
        return False

    def number(self, index: int, size: int) -> int:
        if not self.symmetric:
            return index
        self.record.named = max(self.record.named, size)
        if self.trial.naming:
            self.record.lines[user_line(sys._getframe())] = True
        return permutation(size, self.trial.naming)[index]


class LibraryCall(Execution):
    """One call that Python makes for the machine. Like a step, it is made again if it meets new code."""

    sees_caller = False  # in an audit: whether it asked which exception is being handled
    tells_apart = False  # whether it used `is` on two mutable objects, which a step may lie between

    def compare_identity(self, one: object, other: object) -> None:
        self.tells_apart |= self.may_be_one(one, other)
        super().compare_identity(one, other)

    def may_be_one(self, one: object, other: object) -> bool:
        return one is not other and immutable_term(self.codec, one) is None
