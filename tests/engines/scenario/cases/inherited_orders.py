"""Values that an import made under the caller's PYTHONHASHSEED. The private scenarios are refused."""

import collections
import enum
import itertools
import pickle
import re
import time
import uuid

from mcheck import Scenario, process, scenario

NAMES = {"ann", "bob", "cy"}
ORDER = list(NAMES)
SORTED = sorted(NAMES)
COUNTS = dict.fromkeys(NAMES, 0)
COUNTED = collections.Counter(NAMES)
LOADED = list(pickle.loads(pickle.dumps(NAMES)))
HEADED = ["head", *NAMES]
FIRST = ORDER[0]
PATTERN = re.compile("|".join(NAMES))
SHARD = hash("ann") % 4
Name = enum.Enum("Name", list(NAMES))
STARTED, TOKEN, ADDRESS = time.time(), uuid.uuid4(), id(ORDER)
TURNS = itertools.cycle(NAMES)
HAS_BOB_IN_THE_MIDDLE = ORDER[1] == "bob"

if ORDER[0] == "ann":

    def chosen():
        return 1
else:

    def chosen():
        return 2


class Desk:
    order = list(NAMES)

    def __init__(self):
        self.queues = {name: [] for name in NAMES}


DESK = Desk()
REGISTERED = []


def register(names):
    for name in names:
        REGISTERED.append(name)


register(NAMES)


@scenario(violates="no_exceptions")
def a_list_has_every_order():
    assert ORDER != ["bob", "cy", "ann"]


@scenario(violates="no_exceptions")
def so_has_one_from_a_pickle():
    assert LOADED != ["bob", "cy", "ann"]


@scenario(violates="no_exceptions")
def so_has_one_that_a_function_filled():
    assert REGISTERED != ["bob", "cy", "ann"]


@scenario(violates="no_exceptions")
def so_has_a_dict_inside_an_object():
    assert list(DESK.queues) != ["bob", "cy", "ann"]


@scenario(violates="no_exceptions")
def so_has_an_attribute_of_a_class():
    assert Desk().order != ["bob", "cy", "ann"]


@scenario(violates="no_exceptions")
def so_has_what_a_library_made():
    assert list(COUNTED) != ["bob", "cy", "ann"]


@scenario
def all_have_the_same_order():
    assert ORDER == list(COUNTS) == list(DESK.queues) == list(NAMES)


@scenario
def a_sorted_list_stays_sorted():
    assert SORTED == ["ann", "bob", "cy"]


@scenario
def what_differs_for_other_reasons_is_left_alone():
    assert STARTED and TOKEN and ADDRESS and COUNTS["ann"] == 0


@scenario
def _uses_a_member():
    assert FIRST == "ann"


@scenario
def _uses_a_longer_list():
    assert HEADED[0] == "head"


@scenario
def _uses_a_text():
    assert PATTERN.match("ann")


@scenario
def _uses_a_hash():
    assert SHARD != 2


@scenario
def _uses_an_enum():
    assert Name.ann.value == 1


@scenario
def _uses_an_iterator():
    assert next(TURNS)


@scenario
def _uses_the_middle():
    assert HAS_BOB_IN_THE_MIDDLE in (True, False)


@scenario
def _uses_a_function():
    assert chosen()


class _HasADefault(Scenario):
    @process
    def work(self, first=FIRST):
        assert first == "ann"
