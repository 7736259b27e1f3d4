"""Which fields of a pydantic model were assigned is state exactly if something reads it."""

import copy
import json
import pickle

import pytest
from pydantic import BaseModel, ConfigDict, RootModel, TypeAdapter
from reference import MACHINES, running_on

import mcheck
from mcheck import Agent, Network, Protocol, action, invariant, on, process, require, tool
from mcheck._engines.graph.layout.shape import Shape
from mcheck._engines.graph.storage.portable import shape_data, shape_from

SLOT = vars(BaseModel)["__pydantic_fields_set__"]
TICKS = 100


class Bag(BaseModel):
    items: set[int] = set()


class Checked(Bag):
    model_config = ConfigDict(validate_assignment=True)


class Outer(BaseModel):
    bag: Bag


class Options(BaseModel, frozen=True):
    level: int = 0


BAGS = TypeAdapter(list[Bag])


def in_place(holder, more):
    holder.bag.items.update(more)


def augmented(holder, more):
    holder.bag.items |= more


def copied(holder, more):
    holder.bag = holder.bag.model_copy(update={"items": holder.bag.items | more})


def deeply_copied(holder, more):
    holder.bag = copy.deepcopy(holder.bag)
    holder.bag.items |= more


def rebuilt(holder, more):
    holder.bag = type(holder.bag)(items=holder.bag.items | more)


def filling(fill, cls=Bag, look=lambda bag: bool(bag.items)):
    """The bag can be given nothing, which assigns the field in some ways and leaves its value as it was."""

    class Fills(Protocol):
        def __init__(self):
            self.bag, self.ticks = cls(), 0

        @action(more=[frozenset(), frozenset({1}), frozenset({2})])
        def put(self, more):
            fill(self, more)

        @action
        def tick(self):
            require(self.ticks < TICKS - 1)
            self.ticks += 1

        @invariant
        def set_only_if_filled(self):
            return self.ticks < TICKS - 1 or bool(self.bag.items) or not look(self.bag)

    return Fills


@pytest.mark.parametrize("engine", ["python", *MACHINES])
@pytest.mark.parametrize("cls", [Bag, Checked])
@pytest.mark.parametrize("fill", [in_place, augmented, copied, deeply_copied, rebuilt])
def test_each_way_to_fill_a_field_gives_one_state_for_each_value(fill, cls, engine):
    with running_on(engine):
        result = mcheck.verify(filling(fill, cls, lambda bag: bag.model_dump() != {"items": set()}))
    assert (result.verdict, result.states) == ("holds", 2**2 * TICKS)


LOOKS = [
    lambda bag: bag.model_fields_set,
    lambda bag: bag.__pydantic_fields_set__,
    lambda bag: "items" in object.__getattribute__(bag, "__pydantic_fields_set__"),
    lambda bag: bag.model_dump(exclude_unset=True),
    lambda bag: json.loads(bag.model_dump_json(exclude_unset=True)),
    lambda bag: bag.model_copy().model_fields_set,
    lambda bag: copy.deepcopy(bag).model_fields_set,
    lambda bag: pickle.loads(pickle.dumps(bag)).model_fields_set,
    lambda bag: Outer(bag=bag).model_dump(exclude_unset=True)["bag"],
    lambda bag: BAGS.dump_python([bag], exclude_unset=True)[0],
    lambda bag: RootModel[Bag](bag).model_dump(exclude_unset=True),
]


@pytest.mark.parametrize("engine", ["python", "machine"])
@pytest.mark.parametrize("look", LOOKS)
def test_code_that_reads_which_fields_were_assigned_tells_the_ways_apart(look, engine):
    with running_on(engine):
        unassigned = mcheck.verify(filling(in_place, look=look))
        assigned = mcheck.verify(filling(augmented, look=look), keep_going=True)
    assert (unassigned.verdict, unassigned.states) == ("holds", 2**2 * TICKS)
    assert (assigned.verdict, assigned.states) == ("violated", (2**2 + 1) * TICKS)
    assert vars(BaseModel)["__pydantic_fields_set__"] is SLOT


def test_a_comparison_has_the_answer_that_pydantic_gives():
    expected = "holds" if Bag(items=set()) == Bag() else "violated"
    assert mcheck.verify(filling(augmented, look=lambda bag: bag != Bag())).verdict == expected


@pytest.mark.parametrize(("reads", "verdict"), [(False, "holds"), (True, "violated")])
def test_a_message_keeps_its_assigned_fields_for_a_handler_that_reads_them(reads, verdict):
    class Node(Agent):
        def __init__(self):
            self.patched = False

        @action(budget=2, given=[False, True])
        def tell(self, given):
            self.send(self.id, Options(level=0) if given else Options())

        @on(Options)
        def hear(self, message, sender):
            self.patched = reads and bool(message.model_fields_set)

    class Talks(Protocol):
        def __init__(self):
            self.net = Network()
            [self.node] = self.net.spawn(Node, 1).values()

        @invariant
        def unpatched(self):
            return not self.node.patched

    assert mcheck.verify(Talks).verdict == verdict


@pytest.mark.parametrize(("reads", "verdict"), [(False, "holds"), (True, "violated")])
def test_a_process_sees_the_assigned_fields_of_what_a_tool_returns(reads, verdict):
    class Store:
        def __init__(self):
            self.bag = Bag()

        def touch(self):
            self.bag.items |= set()

        def get(self):
            return self.bag

    class Shares(Protocol):
        def __init__(self):
            self.store = tool(Store())

        @process
        def writer(self):
            self.store.touch()

        @process
        def reader(self):
            bag = self.store.get()
            self.store.get()
            assert not (reads and bag.model_fields_set)

    assert mcheck.verify(Shares).verdict == verdict


def test_a_saved_shape_that_is_silent_about_assigned_fields_keeps_them():
    data = shape_data(Shape())
    assert not shape_from(data).assigned
    del data["assigned"]
    assert shape_from(data).assigned
