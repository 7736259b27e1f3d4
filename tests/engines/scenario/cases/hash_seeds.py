"""What follows PYTHONHASHSEED in a plain run. A class holds, unless it says what it violates."""

import datetime
import enum
import json
import threading
from dataclasses import dataclass

from mcheck import Scenario, at_end, process, scenario, tool

NAMES = frozenset({"ann", "bob", "cy"})
Colour = enum.Enum("Colour", "RED GREEN")


@dataclass(frozen=True)
class Job:
    name: str


class AnnFirst(Scenario, violates="in_order"):
    first = "ann"

    def __init__(self):
        self.paid = tool([])

    @process
    def pay(self):
        for name in {"ann", "bob"}:
            self.paid.append(name)

    @at_end
    def in_order(self):
        return self.paid[0] == self.first


class BobFirst(AnnFirst, violates="in_order"):
    first = "bob"


@scenario(violates="no_exceptions")
def one_order_in_six_fails():
    assert list(NAMES) != ["cy", "ann", "bob"]


@scenario(violates="no_exceptions")
def a_set_is_popped():
    assert set(NAMES).pop() != "bob"


@scenario(violates="no_exceptions")
def a_set_is_spread():
    assert [*NAMES] != ["bob", "cy", "ann"]


@scenario(violates="no_exceptions")
def a_set_extends_a_list():
    (names := []).extend(NAMES)
    assert names != ["bob", "cy", "ann"]


@scenario(violates="no_exceptions")
def a_set_is_printed():
    assert str({"a", "b"}) == "{'a', 'b'}"


@scenario(violates="no_exceptions")
def a_set_gives_keys():
    assert json.dumps(dict.fromkeys(NAMES)).index("cy") > 2


@scenario(violates="no_exceptions")
def a_tie_is_broken():
    assert sorted(NAMES, key=len) == ["cy", "ann", "bob"]


@scenario(violates="no_exceptions")
def other_members_follow_the_seed_too():
    days = [datetime.date(2030, 1, 1), datetime.date(2030, 1, 2)]
    pairs = [[Job("a"), Job("b")], list(Colour), days, [("a", 1), ("b", 1)]]
    assert any(list(set(pair)) == pair for pair in pairs)


@scenario(violates="no_exceptions")
def a_large_set_is_not_sorted():
    assert "".join(set("abcdefgh")) == "abcdefgh"


@scenario(violates="no_exceptions")
def any_member_of_a_large_set_can_be_first():
    assert next(iter(set("abcde"))) != "c"


@scenario(violates="no_exceptions")
def a_set_changes_while_it_is_walked():
    names = set(NAMES)
    for name in names:
        names.discard(name)


@scenario(violates="no_exceptions")
def two_keys_share_a_shard():
    assert hash("ann") % 2 != hash("bob") % 2


@scenario(violates="no_exceptions")
def a_hash_is_mixed_first():
    assert (1 + hash(Job("a")) * 3) % 2 == 0


@scenario(violates="no_exceptions")
def a_set_fills_a_subclass_of_list():
    assert type("Names", (list,), {})(NAMES) != ["bob", "cy", "ann"]


@scenario(violates="no_deadlock")
def two_keys_share_a_lock():
    locks = [threading.Lock(), threading.Lock()]
    with locks[abs(hash("ann")) % 2], locks[abs(hash("cy")) % 2]:
        pass


@scenario
def a_set_keeps_its_order():
    names = set(NAMES)
    first, *_ = names
    assert list(names) == [name for name in names] == list(tuple(names)) and next(iter(names)) == first  # noqa: C414, C416


@scenario
def numbers_keep_their_real_order():
    assert list({3, 1, 2}) == [1, 2, 3]


@scenario
def a_hash_is_still_the_real_one():
    class Key:
        def __init__(self, name):
            self.name, self.hashed = name, hash(name) ^ 0

        def __hash__(self):
            return self.hashed

        def __eq__(self, other):
            return self.name == other

    assert Key("ann") in NAMES and hash("ann") % 4 == hash("ann") & 3
