"""A violated property names the part that failed, and its values."""

import contextlib
import gc
import json
import os
import subprocess
import sys
import textwrap

import pytest
from reference import load_source

import mcheck
from mcheck._real.explaining import recording
from mcheck._report.common.wording import explanation_lines
from mcheck._results import tracefile

MODEL = """\
import functools
from mcheck import *

LIMIT = 1

def is_small(n, limit=LIMIT):
    return n <= limit

def passing(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)
    return wrapper

class Base(Protocol):
    def inherited(self):
        return self.x < 2

class Model(Base):
    def __init__(self):
        self.x, self.none = 1, None
        self.rows = {{"a": [0, 1], "b": [1]}}
        self.names = {{"ann", "bob", "cy", "dee"}}
        self.__hidden = 2

    @action(fair="weak")
    def grow(self):
        require(self.x < 2)
        self.x += 1
        self.rows["b"].append(2)

    @property
    def calm(self):
        return self.x == 1

    def inherited(self):
        return super().inherited() or self.__hidden < 0

    def demand(self, n):
        assert n < 2

    def members(self):
        yield from self.rows["b"]

    @passing
    def wrapped(self):
        return self.x == 1

    @{kind}
    def claim(self{more}):
{body}
"""


def text_of(body, kind="invariant", more=""):
    return MODEL.format(body=textwrap.indent(textwrap.dedent(body).strip(), " " * 8), kind=kind, more=more)


def violation(folder, body, kind="invariant", more=""):
    found = mcheck.verify(load_source(text_of(body, kind, more), folder).Model)["claim"]
    assert found.verdict == "violated"
    return found


def told(found):
    """Each part on a line, in a form that does not depend on how reports break theirs."""
    return [
        "  " * part.depth
        + " | ".join(
            [f"{part.code}: {part.truth}", *(f"{code}={text}" for code, text in part.values.items())]
        )
        for part in found.explanation.parts
    ]


CASES = {
    "the operand of and": (
        "return self.x > 0 and self.x < 2 and self.none.missing" + " if self.x == 2 else True",
        ["self.x == 2: True | self.x=2", "self.x < 2: False"],
    ),
    "every operand of or": (
        "return not self.x > 1 or bool(self.none)",
        ["self.x > 1: True | self.x=2", "self.none: False | self.none=None"],
    ),
    "both sides": (
        "return len(self.rows['b']) + LIMIT < len(self.rows['a']) + 1",
        [
            "len(self.rows['b']) + LIMIT < len(self.rows['a']) + 1: False | len(self.rows['b']) + LIMIT=3 | "
            "len(self.rows['a']) + 1=3 | self.rows['b']=[1, 2] | LIMIT=1 | self.rows['a']=[0, 1]"
        ],
    ),
    "a chain that stops early": (
        "return self.x == 1 or 5 < self.x < self.none.missing",
        ["self.x == 1: False | self.x=2", "5 < self.x < self.none.missing: False"],
    ),
    "the member under all": (
        "return True and all(n < 2 for key, row in self.rows.items() if key for n in row)",
        [
            "all(... for key, row in self.rows.items() if key for n in row): False | "
            "key='b' | row=[1, 2] | n=2",
            "  n < 2: False",
        ],
    ),
    "all inside all": (
        "return all(row and all([is_small(n) for n in row]) for row in self.rows.values())",
        [
            "all(... for row in self.rows.values()): False | row=[1, 2]",
            "  all(... for n in row): False | n=2",
            "    is_small(n): False",
            "      n <= limit: False | limit=1",
        ],
    ),
    "not any": (
        "return not any(n == 2 for n in self.members())",
        ["any(... for n in self.members()): True | n=2", "  n == 2: True"],
    ),
    "any with no witness": (
        "return any(n == self.x - 2 or self.x == 1 for n in self.rows['b'])",
        ["any(n == self.x - 2 or self.x == 1 for n in self.rows['b']): False | self.rows['b']=[1, 2]"],
    ),
    "a list of conditions": ("return all([self.x > 0, self.x < 2])", ["self.x < 2: False | self.x=2"]),
    "an all of one's own": (
        "all = lambda conditions: self.x == 1\nreturn all(n < 0 for n in [1])",
        ["all(n < 0 for n in [1]): False", "  self.x == 1: False | self.x=2"],
    ),
    "an assert in a loop": (
        "for key in self.rows:\n    assert 2 not in self.rows[key], f'bad {key}'",
        ["for key in self.rows: None | key='b'", "2 not in self.rows[key]: False | self.rows[key]=[1, 2]"],
    ),
    "an assert in a helper": (
        "assert self.x\nself.demand(self.x)",
        ["self.demand(self.x): None | self.x=2", "  n < 2: False | n=2"],
    ),
    "an assert that was caught": (
        "try:\n    self.demand(5)\nexcept AssertionError:\n    pass\nreturn self.x < 2",
        ["self.x < 2: False | self.x=2"],
    ),
    "a loop that returns False": (
        """
        for n in self.rows["b"]:
            if n == 0:
                pass
            elif n > LIMIT:
                return False
        return True
        """,
        ["for n in self.rows['b']: None | n=2", "n > LIMIT: True | LIMIT=1"],
    ),
    "a test that was got past": (
        "if self.x == 1:\n    return True\nreturn False",
        ["self.x == 1: False | self.x=2"],
    ),
    "a local": (
        "fine = self.x > 0\nfine = fine and self.x < 2\nreturn fine",
        ["fine: False", "  self.x < 2: False | self.x=2"],
    ),
    "a flag": (
        "fine = True\nfor n in [self.x, 0]:\n    if n > 1:\n        fine = False\nreturn fine",
        ["fine: False", "  for n in [self.x, 0]: None | n=2", "  n > 1: True"],
    ),
    "a local that something else assigned": (
        "fine = self.x < 0\nfine, _ = self.x < 2, 0\nreturn fine",
        ["fine: False"],
    ),
    "a value that changes afterwards": (
        "seen = {2}\nfine = self.x not in seen\nseen.clear()\nreturn fine",
        ["fine: False", "  self.x not in seen: False | self.x=2 | seen={2}"],
    ),
    "a property": ("return self.calm", ["self.calm: False", "  self.x == 1: False | self.x=2"]),
    "super and private names": (
        "return self.inherited()",
        [
            "self.inherited(): False",
            "  super().inherited(): False",
            "    self.x < 2: False | self.x=2",
            "  self.__hidden < 0: False | self.__hidden=2",
        ],
    ),
    "a decorated helper": (
        "return self.wrapped()",
        [
            "self.wrapped(): False",
            "  function(*arguments): False | arguments=(protocol,)",
            "    self.x == 1: False | self.x=2",
        ],
    ),
    "a local function": (
        "top = 2\ndef below(n):\n    return n < top\nreturn below(self.x)",
        ["below(self.x): False | self.x=2", "  n < top: False | n=2 | top=2"],
    ),
    "an iterator, which is not used up": (
        "numbers = iter([self.x])\nreturn next(numbers) < 2",
        ["next(numbers) < 2: False | next(numbers)=2"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_failing_part_is_named(name, tmp_path):
    body, expected = CASES[name]
    assert told(violation(tmp_path, body)) == expected


def test_a_transition_shows_both_states(tmp_path):
    found = violation(
        tmp_path, "return self.x <= before.x + slack", "transition(slack=[0])", ", before, slack"
    )
    assert told(found) == [
        "self.x <= before.x + slack: False | self.x=2 | before.x + slack=1 | before.x=1 | slack=0"
    ]


@pytest.mark.parametrize("kind", ["at_end", "eventually"])
def test_what_is_lacking_at_the_end_is_named(kind, tmp_path):
    found = violation(tmp_path, "return self.x > 1 and self.x > 2", kind)
    assert (found.explanation.state, told(found)) == (1, ["self.x > 2: False | self.x=2"])


def test_a_goal_that_comes_late_is_explained_where_it_is_still_false(tmp_path):
    found = violation(tmp_path, "return self.x == 2", "eventually(within=0)")
    assert explanation_lines(found)[0] == "at the start:"
    assert told(found) == ["self.x == 2: False | self.x=1"]


def test_an_agents_property_is_explained(tmp_path):
    source = """
        from mcheck import *
        class Node(Agent):
            def __init__(self): self.n = self.index
            @action
            def reset(self): self.n = 0
            @invariant
            def claim(self): return self.n < 1
        class Model(Protocol):
            def __init__(self):
                self.net = Network()
                self.nodes = self.net.spawn(Node, 2)
    """
    result = mcheck.verify(load_source(textwrap.dedent(source), tmp_path).Model)
    assert told(result.properties[0]) == ["self.n < 1: False | self.n=1"]


TEAM = """
from mcheck import *
class Node(Agent):
    def __init__(self): self.n, self.done, self.unread = self.index, False, 7
    @action
    def reset(self): self.n = 0
    def score(self): return self.n * 10
class Store:
    size = 3
class Model(Protocol):
    def __init__(self):
        self.net = Network()
        self.nodes = self.net.spawn(Node, 2)
        self.stores = [tool(Store()), tool(Store())]
    @invariant
    def claim(self): return {}
"""


@pytest.mark.parametrize(
    ("claim", "values"),
    [
        ("any(a.done for a in self.nodes.values())", {"node1.done": "False", "node2.done": "False"}),
        (
            "any(a.n and a.done for _, a in self.nodes.items())",
            {"node1.n": "0", "node2.n": "1", "node2.done": "False"},
        ),
        ("any(self.nodes[k].score() > 50 for k in self.nodes)", {"node1.n": "0", "node2.n": "1"}),
        ("any(map(lambda a: a.n > 5, self.nodes.values()))", {"node1.n": "0", "node2.n": "1"}),
        ("any(s.size > 5 for s in self.stores)", {"stores[0].size": "3", "stores[1].size": "3"}),
        (
            "[a for a in self.nodes.values() if a.n] == []",
            {"[a for a in self.nodes.values() if a.n]": "[node2]", "node1.n": "0", "node2.n": "1"},
        ),
        ("self.nodes['node2'].n == 0", {"self.nodes['node2'].n": "1"}),
    ],
)
def test_what_was_read_of_agents_and_tools_is_given_in_place_of_their_names(tmp_path, claim, values):
    found = mcheck.verify(load_source(TEAM.format(claim), tmp_path).Model)["claim"]
    assert [part.values for part in found.explanation.parts] == [values]


def test_nothing_is_said_without_source():
    assert violation(None, "return self.x < 2").explanation is None


def test_nothing_is_said_of_a_file_that_was_edited(tmp_path):
    module = load_source(text_of("return self.x < 2"), tmp_path)
    with open(module.__file__, "w") as file:
        file.write(text_of("return self.x < -2"))
    found = mcheck.verify(module.Model)["claim"]
    assert (found.verdict, found.explanation) == ("violated", None)


def test_a_property_that_does_too_much_to_record_is_still_violated(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "_MOST_RECORDS", 50)
    assert violation(tmp_path, "return all(n < 99 for n in range(self.x * 50))").explanation is None


def test_an_explanation_is_short(tmp_path):
    tests = " or ".join(f"self.x < -{n}" for n in range(30))
    found = violation(tmp_path, f"return self.calm or {tests} or self.x in list(range(5, 5000))")
    assert len(found.explanation.parts) <= 12
    assert max(map(len, found.explanation.parts[-1].values.values())) == 100


def verify(folder, *options, seed="0"):
    command = [sys.executable, "-m", "mcheck", "verify", "model.py::Model", *options]
    environment = os.environ | {"PYTHONHASHSEED": seed}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True).stdout


def test_the_member_and_its_values_are_the_same_for_every_hash_seed(tmp_path):
    body = "return all(name * self.x in {1: self.names}.values() for name in {n.upper() for n in self.names})"
    (tmp_path / "model.py").write_text(text_of(body))
    documents = [json.loads(verify(tmp_path, "--json", seed=seed)) for seed in "123"]
    first, *others = [document["results"][0]["properties"][0]["explanation"] for document in documents]
    assert first["parts"][0]["values"] == {"name": "'ANN'"}
    assert others == [first, first]


def test_every_report_has_it_and_keeps_text_as_text(tmp_path):
    module = load_source(text_of("assert self.x < 2 or self.none == '</b>\x1b[2J', 'oh'"), tmp_path)
    with pytest.raises(AssertionError) as raised:
        mcheck.check(module.Model, out=tmp_path)
    assert "self.none == '</b>\\x1b[2J' is false, where self.none = None" in str(raised.value)
    assert "\x1b" not in str(raised.value)
    [dot], [page], [trace] = (list(tmp_path.glob(f"*.{ending}")) for ending in ("dot", "html", "json"))
    assert "&lt;/b&gt;\\\\x1b[2J&#x27; is false" in dot.read_text()
    assert "\\u003c/b>\\\\x1b[2J' is false" in page.read_text()
    saved = tracefile.load(trace).property
    assert (saved.message, told(saved)[0]) == ("oh", "self.x < 2: False | self.x=2")

    document = json.loads(trace.read_text())
    del document["property"]["explanation"]
    trace.write_text(json.dumps(document))
    assert tracefile.load(trace).property.explanation is None


def test_an_expression_whose_exception_was_swallowed_is_not_called_false():
    class Leases(mcheck.Protocol):
        def __init__(self):
            self.leases = {}

        def is_live(self, who):
            with contextlib.suppress(KeyError):
                return self.leases[who] > 0

        @mcheck.invariant
        def ann_has_a_lease(self):
            return bool(self.is_live("ann"))

    explanation = repr(mcheck.verify(Leases)["ann_has_a_lease"].explanation)
    assert "is_live" in explanation and "> 0" not in explanation


def test_an_explanation_does_not_keep_its_run_alive():
    class Leaves(mcheck.Protocol):
        @mcheck.invariant
        def fails(self):
            return len([self]) == 2

    def recorders():
        gc.collect()
        return sum(type(each).__name__ == "Recorder" for each in gc.get_objects())

    before = recorders()
    assert mcheck.verify(Leaves)["fails"].explanation
    assert recorders() <= before
