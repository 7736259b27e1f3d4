import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import RM1, commit

from mcheck._report.common.diff import diff, step_changes
from mcheck._results.data import MapData, Name, ObjectData, SetData, TupleData, show


def lines(old, new):
    return [change.line(80) for change in diff("x", old, new)]


def agent(**fields):
    return MapData([(RM1, ObjectData("Voter", fields.items()))])


QUEUE = [TupleData(["message", number]) for number in range(5)]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (1, True, ["x: 1 -> True"]),
        ([1], [1.0], ["x[0]: 1 -> 1.0"]),
        ("rm1", Name("rm1"), ["x: 'rm1' -> rm1"]),
        (SetData([1, 2]), SetData([2, 3]), ["x - 1", "x + 3"]),
        (agent(round=0, seen=[]), agent(round=1, seen=[]), ["x[rm1].round: 0 -> 1"]),
        (MapData([(1, "a")]), MapData([("1", "a")]), ["del x[1] (was 'a')", "x['1'] = 'a'"]),
        ([1, 1], [1, 1, 1], ["x: [1, 1] -> [1, 1, 1]"]),
        (QUEUE[:4], QUEUE[1:], ["x - ('message', 0)", "x + ('message', 4)"]),
        (TupleData([0, 0]), TupleData([0, 1]), ["x: (0, 0) -> (0, 1)"]),
        (ObjectData("A", [("n", 1)]), ObjectData("B", [("n", 1)]), ["x: A(n=1) -> B(n=1)"]),
        (MapData([(1, 2)]), MapData([(1, 2)]), []),
    ],
)
def test_a_change_is_shown_at_its_own_path(old, new, expected):
    assert lines(old, new) == expected


def test_a_long_value_is_cut_around_the_difference():
    [line] = lines("a" * 500 + "OLD" + "z" * 500, "a" * 500 + "NEW" + "z" * 500)
    assert "OLD" in line and "NEW" in line and len(line) < 200


def test_each_step_is_compared_with_the_state_before_it():
    assert [change.line(80) for change in step_changes(commit().trace)[2]] == [
        "phase[rm1]: 'prepared' -> 'committed'",
        "log = [Entry(round=1.5)]",
    ]


scalars = st.sampled_from([0, 1, True, 1.0, None, "a", Name("a")])
values = st.recursive(
    scalars,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(TupleData),
        st.lists(st.tuples(scalars, inner), max_size=3, unique_by=lambda pair: show(pair[0])).map(MapData),
    ),
    max_leaves=5,
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(values, values)
def test_no_difference_goes_unreported(old, new):
    assert bool(lines(old, new)) == (show(old) != show(new))
