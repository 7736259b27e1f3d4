import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import RM1, RM2

from mcheck._report.web.state_table import StateTable
from mcheck._results.data import MapData, ObjectData, SetData, show
from mcheck._results.result import Step

LONG = "the soup was cold " * 5


def advance(old, new):
    table = StateTable()
    table.start({"x": old})
    return table.advance(Step("step", {}, {"x": new}))


def marked(old, new):
    """With what went in <>, and what came in ++."""
    forms = {"del": "<{}>", "ins": "+{}+"}
    return [
        f"{group}|{name} " + "".join(forms.get(mark, "{}").format(text) for mark, text in pieces)
        for group, name, pieces in advance(old, new)["changes"]
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([1, 2, 3], [1, 2], ["|x [1, 2, <3>]"]),
        ([1, 1], [1], ["|x [1, <1>]"]),
        ([1, 2], [2, 1, 2], ["|x [+2+, 1, 2]"]),
        ([1, 2, 1], [2, 1], ["|x [<1>, 2, 1]"]),
        (SetData([1, 2]), SetData([2, 3]), ["|x {<1>, 2, +3+}"]),
        (1, True, ["|x 1 → +True+"]),
        (LONG + "paid", LONG + "said", [f"|x '{LONG}<paid>+said+'"]),
        ([0, LONG + "no"], [0, LONG + "yes"], [f"|x [0, '{LONG}<no>+yes+']"]),
        ({}, {"a": 1}, ["x|['a'] +1+"]),
        ({"a": 1}, {}, ["x|['a'] <1>"]),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, ["|x {'a': 1, 'b': 2} → +{'b': 2, 'a': 1}+"]),
        (ObjectData("A", [("n", 1)]), ObjectData("B", [("n", 1)]), ["|x A(n=1) → +B(n=1)+"]),
    ],
)
def test_a_change_is_marked_where_it_happened(old, new, expected):
    assert marked(old, new) == expected


@settings(max_examples=100)
@given(*[st.lists(st.sampled_from(["a" * 30, "b" * 30, "c"]), min_size=1, max_size=6)] * 2)
def test_the_marks_spell_the_list_before_and_after(old, new):
    changes = advance(old, new)["changes"]
    assert len(changes) == (old != new)
    for _, _, pieces in changes:
        if pieces[0][0] != "old":
            for value, other in ((old, "ins"), (new, "del")):
                text = "".join(text for mark, text in pieces if mark != other)
                assert text.replace(", ", "") == show(value).replace(", ", "")


def test_a_new_row_stays_with_its_agent():
    def agents(votes):
        return MapData(
            (name, ObjectData("Voter", [("votes", votes if name == RM1 else {})])) for name in (RM1, RM2)
        )

    [(_, layout)] = advance(agents({}), agents({"a": 1}))["layouts"]
    assert layout == [("x[rm1]", ".votes['a']"), ("x[rm2]", ".votes")]
