"""The order in which a set is walked, where that would follow PYTHONHASHSEED or older objects' addresses.

For a small set of the user's, it is a choice. A real seed ranks all strings at once, so what is chosen for a
pair of members holds in every set until the program is restarted. Any other set goes by its members'
contents.
"""

from __future__ import annotations

import builtins
import sys
import weakref
from bisect import bisect
from collections.abc import Callable, Iterator
from functools import cmp_to_key
from operator import itemgetter
from types import FrameType
from typing import Any

from mcheck._engines.scenario.memory.hashes import current_seed, is_steady, spelling
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import HASH_SEED, READ, WRITE
from mcheck._engines.scenario.system.redirect import intercepts
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import arrange_sets, epoch_of
from mcheck._runtime.asyncio.patches import EVERY_ORDER
from mcheck._runtime.origins import is_forwarding
from mcheck._runtime.variables import variables_of
from mcheck._runtime.walks import is_argument

_MOST_PAIRS = 6  # whose order is chosen in one execution. Each doubles the search, and four members have six
_MOST_TURNS = 8  # ways to start a large set. Each repeats the search
_SOME_ORDERS = (
    f"a set of over {EVERY_ORDER} strings, and any after the first {_MOST_PAIRS} pairs of them, was tried in "
    "some orders only"
)
_ALIKE = "two sets give the members that they share in the same order"
_ONE_ORDER = "the order of the sets that a library keeps for itself does not matter"


class Chosen:
    pairs = 0
    first_holders: dict[
        int, int
    ] = {}  # by a member's hash: the number of the first set in which it was walked
    walks: list[list[Any]] | None = None  # each order that was given out, while the preamble is repeated
    on_walk: Callable[[], object] = bool
    for_a_library: Callable[[list[Any]], list[Any]] = list  # the order of a set that it keeps for itself
    popping: tuple[int, list[Any]] = 0, []  # the id of a large set, and what is still to be popped from it


def hashes_by_identity(member: Any) -> bool:
    kind: Any = type(member)
    return kind.__hash__ is object.__hash__


def _key(member: Any) -> str:
    if type(member) is weakref.ref:
        return _key(member())
    if hashes_by_identity(member) and epoch_of(member):
        return f"{hash(member):10}"
    return spelling(member)


def _choose(width: int = 2) -> int:
    world.mark(HASH_SEED, WRITE)
    return world.choose(width, for_seed=True)


def _is_reversed() -> bool:
    world.assumed.add(_SOME_ORDERS)
    seed = current_seed()
    if seed.is_reversed is None:
        seed.is_reversed = bool(_choose())
    return seed.is_reversed


def _compare(new: int, old: int) -> int:
    """Of the hashes of two members. By their contents, `new` would be the later."""
    later = current_seed().later
    if new != old and new not in later[old] and old not in later[new]:
        Chosen.pairs += 1
        is_swapped = _choose() if Chosen.pairs <= _MOST_PAIRS else _is_reversed()
        first, second = (new, old) if is_swapped else (old, new)
        for member, following in later.items():
            if member == first or first in following:
                following |= {second, *later[second]}
    return -1 if old in later[new] else 1


def _turned(members: list[Any]) -> list[Any]:
    """With a turn for each member, each comes first once and last once, and each pair comes both ways."""
    world.assumed.add(_SOME_ORDERS)
    seed = current_seed()
    if seed.start is None:
        turns = min(len(members), _MOST_TURNS)
        seed.start = (_choose(turns) + 0.5) / turns
    start = int(seed.start * len(members))
    return members[start:] + members[:start]


def _chosen_order(members: list[Any]) -> list[Any]:
    world.mark(HASH_SEED, READ)
    if len(members) > EVERY_ORDER:
        return _turned(members)
    ordered: list[Any] = []
    rank = cmp_to_key(lambda new, old: _compare(hash(new), hash(old)))
    for member in members:
        ordered.insert(bisect(ordered, rank(member), key=rank), member)
    return ordered


def in_chosen_order(members: list[Any]) -> list[Any]:
    """They are given in the order of their contents."""
    chosen = len(world.outcome.orders)
    with world.aside():
        members = _chosen_order(members)
    if Chosen.walks is not None:
        Chosen.walks.append(members)
        Chosen.on_walk()
    if world.narrator and len(world.outcome.orders) > chosen:
        world.narrator.chose("the order of a set", [members], 0)
    return members


def _is_argument(held: Any, frame: FrameType) -> bool:
    """Whether the user's code, which has no hooks to say so, gave this set to the library that walks it."""
    while frame.f_back and watcher.role(frame.f_back.f_code, frame.f_back.f_globals) != "watched":
        frame = frame.f_back
    return is_argument(held, frame)


def _is_in_users_collection(held: Any, caller: FrameType) -> bool:
    """Whether the standard library walks it for the user's code. From Python 3.14 a WeakSet walks a copy."""
    if watcher.role(caller.f_code, caller.f_globals) != "standard":
        return False
    owner = variables_of(caller).get("self")
    return bool(world.names.known(owner if isinstance(owner, weakref.WeakSet) else held))


def _order(held: Any, members: list[Any], caller: FrameType) -> list[Any] | None:
    """The order for the code that asks, or None if the set's own will do."""
    while caller.f_back and is_forwarding(caller):
        caller = caller.f_back
    role, strand = watcher.role(caller.f_code, caller.f_globals), world.current
    is_unordered, strand.unordered = strand.unordered is held, None
    with world.aside():
        if role == "mcheck" or all(map(is_steady, members)):
            # New objects hash by their age here, and really by their addresses.
            goes_by_age = any(
                hashes_by_identity(each() if type(each) is weakref.ref else each) for each in members
            )
            is_seen = role == "watched" or _is_in_users_collection(held, caller)
            if not is_seen or not goes_by_age or is_unordered or Chosen.walks is not None:
                return None
            if not world.is_unlimited:
                world.outcome.left_out.add("other orders of a set of objects")
                return None
        members.sort(key=None if all(type(member) is str for member in members) else _key)
        if is_unordered or role == "reporter" or (world.board.importing and Chosen.walks is None):
            return members
        is_users = role == "watched" or world.names.known(held) or _is_in_users_collection(held, caller)
        if not is_users and not (Chosen.walks is not None and _is_argument(held, caller)):
            world.assumed.add(_ONE_ORDER)
            return Chosen.for_a_library(members)
        number = world.names.of(held)
        if sum(Chosen.first_holders.setdefault(hash(each), number) != number for each in members) > 1:
            world.assumed.add(_ALIKE)
    return in_chosen_order(members)


def _table(held: Any) -> Iterator[Any]:
    with world.aside():
        return (set.__iter__ if isinstance(held, set) else frozenset.__iter__)(held)


def _walk(held: Any, table: Iterator[Any], caller: FrameType | None = None) -> Iterator[Any]:
    """The real iterator keeps step, so that it raises as usual if the set changes meanwhile."""
    members = _order(held, list(_table(held)), caller or sys._getframe(1)) if world.is_live() else None
    return table if members is None else map(itemgetter(1), zip(table, members, strict=False))


def take_over() -> None:
    arrange_sets(_walk)


@intercepts(set(), "pop")
def _pop(original: Any) -> Any:
    """A large set is put in order once for many pops, which would otherwise take quadratic time."""
    held = original.__self__
    owner, waiting = Chosen.popping
    while owner == id(held) and waiting and len(held) > EVERY_ORDER:
        if (member := waiting.pop()) in held:
            set.remove(held, member)
            return member
    members = _order(held, list(_table(held)), sys._getframe(2)) if len(held) > 1 else None
    if members is None:
        return original()
    Chosen.popping = id(held), members[:0:-1] if len(members) > EVERY_ORDER else []
    set.remove(held, members[0])
    return members[0]


def _by_iterating(original: Any, *arguments: Any, **keywords: Any) -> Any:
    """For the built-ins that would read a set's table without asking for an iterator."""
    if arguments and type(held := arguments[0]) in (set, frozenset) and len(held) > 1:
        arguments = _walk(held, _table(held), sys._getframe(2)), *arguments[1:]
    return original(*arguments, **keywords)


intercepts(dict, "fromkeys")(_by_iterating)
if sys.version_info >= (3, 13):
    intercepts([], "extend")(_by_iterating)
    intercepts(builtins, "sorted")(_by_iterating)
