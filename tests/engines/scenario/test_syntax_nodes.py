"""Every kind of statement, expression and pattern is given hooks, or is known to need none."""

import ast

import pytest
from trials import imported

import mcheck
from mcheck._engines.scenario.rewriting.transformer import Transformer

# Why each touches no shared memory by itself. The nodes inside it are rewritten as usual.
NEEDS_NO_HOOK = {
    "Break": "it only jumps",
    "Continue": "it only jumps",
    "Pass": "it does nothing",
    "Return": "it hands on a reference",
    "Expr": "it drops a reference",
    "Global": "it only declares, and each use is a Name",
    "Nonlocal": "it only declares, and each use is a Name",
    "Delete": "each target is a Name, an Attribute or a Subscript",
    "Try": "it only jumps, by the class of an exception",
    "TryStar": "it splits a group, whose members are fixed, into new groups",
    "Constant": "its value cannot change",
    "Slice": "it keeps references in a new object",
    "Set": "it keeps references in a new set. A hash that can change is Python, which is seen as it runs",
    "JoinedStr": "it joins texts, and each part is a FormattedValue",
    "TemplateStr": "it keeps texts and Interpolations in a new object",
    "Interpolation": "it keeps a reference, and formats nothing",
    "MatchSingleton": "it compares identities",
    "MatchOr": "it only tries other patterns",
    "MatchSequence": "it looks into the subject, all of which Match reads",
    "MatchMapping": "it looks into the subject, all of which Match reads",
}
# These get their hooks from the statement that they are in, as their programs in RACES show.
HOOKED_FROM_OUTSIDE = {"Import", "MatchValue", "MatchClass", "MatchAs", "MatchStar", "List", "Tuple"}

PROGRAM = """\
from mcheck import Scenario, at_end, process

value = None


class Settings:
    mode = 1


Kind = int


class Race(Scenario, violates="one_order"):
    def __init__(self):
        self.error, self.inner, self.seen = KeyError(), [1, 2], None
        self.outer = self.inner, 3

    @process
    def first(self):
        global value, Kind
        {}

    @process
    def second(self):
        global value, Kind
        {}

    @at_end
    def one_order(self):
        return bool(self.seen)
"""
# In each, `seen` is true unless the second thread goes first.
RACES = {
    "Name": ("value = 1", "self.seen = value"),
    "Import": ("import math as value", "self.seen = value"),
    "ImportFrom": ("from math import pi as value", "self.seen = value"),
    "FunctionDef": ("def value(): pass", "self.seen = value"),
    "ClassDef": ("class value: pass", "self.seen = value"),
    "Raise": (
        "try: raise self.error from OSError()\nexcept KeyError: pass",
        "self.seen = self.error.__cause__",
    ),
    "Tuple": ("self.inner[0] = 0", "(a, b), c = self.outer\nself.seen = a == 0"),
    "List": ("self.inner[0] = 0", "[[a, b], c] = self.inner, 3\nself.seen = a == 0"),
    "MatchSequence": ("self.inner[0] = 0", "match self.outer:\n case [0, _], _: self.seen = True"),
    "MatchValue": ("Settings.mode = 2", "match 2:\n case Settings.mode: self.seen = True"),
    "MatchClass": ("Kind = str", "match '':\n case Kind(): self.seen = True"),
    "MatchAs": ("match 1:\n case value: pass", "self.seen = value"),
    "MatchStar": ("match [1]:\n case [*value]: pass", "self.seen = value"),
}


def test_every_kind_of_node_is_classified():
    bases = ast.stmt, ast.expr, ast.pattern
    kinds = {
        cls.__name__ for base in bases for cls in base.__subclasses__() if cls.__module__ in ("ast", "_ast")
    }
    handled = {name.removeprefix("visit_") for name in vars(Transformer) if name.startswith("visit_")}
    assert kinds - handled - NEEDS_NO_HOOK.keys() - HOOKED_FROM_OUTSIDE == set()
    assert handled.isdisjoint(NEEDS_NO_HOOK.keys() | HOOKED_FROM_OUTSIDE)


@pytest.mark.parametrize("kind", RACES)
def test_an_access_that_a_node_makes_by_itself_races(kind, tmp_path):
    text = PROGRAM.format(*(part.replace("\n", "\n        ") for part in RACES[kind]))
    with imported(tmp_path / "racing_node.py", text) as module:
        result = mcheck.verify(module.Race)
    assert result["one_order"].verdict == "violated"
    assert not [note for note in result.notes if "bug in mcheck" in note]
