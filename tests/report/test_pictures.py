import dataclasses
import json
import re
import struct
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import itf_py
import pytest
import samples
from samples import example

from mcheck._report.common.failures import short_places
from mcheck._report.diagrams import graphviz_io
from mcheck._report.diagrams.arrows import Box, route
from mcheck._report.diagrams.sequence import diagram
from mcheck._report.export.render import ending_of, render
from mcheck._report.export.save import save
from mcheck._report.text.results import report
from mcheck._results.data import MapData, ObjectData, SetData
from mcheck._results.result import Event, Source, Step, Trace
from mcheck._runtime.errors import UsageError

SVG = "{http://www.w3.org/2000/svg}"


def drawn(found, view=None, **options):
    """The text and the XML of each node and edge, by Graphviz's name for it."""
    root = ElementTree.fromstring(render(example(found), "svg", view, **options))
    return {
        group.find(f"{SVG}title").text: (
            "".join(text.text or "" for text in group.findall(f"{SVG}text")).replace("\xa0", " "),
            ElementTree.tostring(group, encoding="unicode"),
        )
        for group in root.iter(f"{SVG}g")
    }


def test_each_state_has_a_box_and_the_violation_is_red():
    parts = drawn(samples.commit())
    assert "phase[rm1]: 'working' -> 'prepared'" in parts["s1"][0]
    assert parts["s0->s1"][0] == "prepare(r=rm1)"
    assert "dasharray" in parts["s1->s2"][1] and "dasharray" not in parts["s0->s1"][1]
    assert "consistent is violated" in parts["s3"][0]
    assert [name for name in ("s0", "s1", "s2", "s3") if graphviz_io.RED in parts[name][1]] == ["s3"]
    assert "other1" not in parts


def test_branches_not_taken_are_drawn_on_request():
    assert "abort(r=rm2)" in drawn(samples.commit(), branches=True)["other1"][0]


def test_a_lasso_has_its_back_edge():
    assert "for ever" in drawn(samples.lasso())["s3->s1"][0]


@pytest.mark.parametrize("view", ["states", "sequence"])
@pytest.mark.parametrize("text", ['<b>"q"</b>&amp;', "\\N\\G\\\\ \\", "]]>[x]{y}|'", "é 你好 שלום"])
def test_users_text_stays_text_in_pictures(view, text):
    assert any(
        f"{text} is violated{text}" in words for words, _ in drawn(samples.saying(text), view).values()
    )


@pytest.mark.parametrize("text", [samples.CONTROL, "", " "], ids=ascii)
def test_unprintable_and_empty_text_still_draws(text):
    for view in ("states", "sequence"):
        assert any("is violated" in words for words, _ in drawn(samples.saying(text), view).values())


def test_a_thousand_wide_states_show_every_change_and_little_else():
    long = example(samples.long_and_wide())
    source = render(long, "dot").decode()
    assert len(re.findall(r"(?m)^\ts\d+ \[", source)) == 1001
    assert source.count("unchanged3&") <= 2
    assert len(render(long, "html")) < 3_000_000


def test_a_long_png_is_set_in_columns():
    width, height = struct.unpack(">II", render(example(samples.long_and_wide(130, 0)), "png")[16:24])
    assert height < 10_000 and width > 400


def test_each_arrival_is_matched_with_its_send():
    content = diagram(samples.election().trace)
    arrivals = [(content.rows[row.sent].step, row.step) for row in content.rows if row.kind == "arrival"]
    assert arrivals == [(1, 2), (1, 3), (2, 5), (1, 6), (6, 8)]
    assert [(row.step, send.target) for row in content.rows for send in row.pending] == [(7, "bob")]
    assert diagram(samples.lost_update().trace).lanes == ["A", "store", "B"]


def test_an_unknown_kind_of_event_is_a_note_on_its_lane():
    events = [Event("locks", "t1", text="mutex"), Event("woken", target="t2"), Event("yields")]
    rows = diagram(Trace({}, [Step("run", {}, {}, actor="t3", events=events)])).rows
    assert [(row.kind, row.lane, row.text) for row in rows] == [
        ("box", "t1", "locks mutex"),
        ("box", "t2", "woken"),
        ("box", "t3", "yields"),
    ]


def test_a_long_key_keeps_its_end_and_its_value():
    key = "please summarise " * 10
    trace = Trace({"cache": {key + "one": "no"}}, [Step("ask", {}, {"cache": {key + "one": "yes"}})])
    parts = drawn(samples.violation(trace))
    assert "one'] = 'no'" in parts["s0"][0] and re.search(r"one'\]: +'no' -> +'yes'", parts["s1"][0])


def test_an_arrow_goes_round_a_box_in_its_way():
    start, end = Box(0, 0, 20, 10), Box(200, 200, 20, 10)
    assert "150.0," not in route(start, end, [Box(0, 100, 20, 10)], channel=150)
    assert "150.0," in route(start, end, [Box(100, 100, 20, 10)], channel=150)


def test_the_sequence_diagram_marks_faults_and_results():
    words = [
        text
        for found in (samples.election(), samples.lost_update())
        for text, _ in drawn(found, "sequence").values()
    ]
    assert {"lost: Ask()", "duplicate: Ask()", "crash, restart", "timeout: retry", "TimeoutError()"} <= set(
        words
    )


@pytest.mark.parametrize(("ending", "start"), [("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_pictures_are_drawn_with_no_graphviz_on_the_system(ending, start, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for view in ("states", "sequence"):
        assert render(example(samples.lost_update()), ending, view).startswith(start)


def test_when_graphviz_fails_the_trace_is_still_saved(tmp_path, monkeypatch):
    monkeypatch.setattr("pygraphviz.AGraph.draw", mock.Mock(side_effect=OSError("no fonts")))
    result = samples.result(samples.commit())
    assert "no fonts" in report(result, save(result, tmp_path))
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".dot", ".html"}


def test_names_differ_by_file_class_and_parameters_and_a_rerun_reuses_them(tmp_path):
    variants = [{}, {}, {"file": "a/p.py"}, {"file": "b/p.py"}, {"protocol": "demo"}, {"params": {"n": "2"}}]
    traces = [
        save(samples.result(samples.at_start(), **fields), tmp_path)["safe"].trace for fields in variants
    ]
    assert traces[0] == traces[1]
    assert len({Path(trace).name.lower() for trace in traces}) == 5


def test_mermaid_draws_messages_and_keeps_text_out_of_its_syntax():
    assert "p0--xp2: 3. lost#58; Ask() (sent in 1)" in render(example(samples.election()), "mmd").decode()
    assert 's3 ==>|"repeats for ever"| s1' in render(example(samples.lasso()), "mmd").decode()
    for view in ("states", "sequence"):
        text = render(example(samples.saying('<i>"`%%;\n')), "mmd", view).decode()
        assert "#60;i#62;#34;#96;#37;#37;#59;" in text and not re.search("<i>|`|%%;", text)


def read_itf(found):
    return itf_py.trace_from_json(json.loads(render(example(found), "itf.json")))


def test_itf_py_reads_the_states():
    trace = read_itf(samples.commit())
    assert trace.vars == ["phase", "msgs", "leader", "log"]
    assert dict(trace.states[3].values["phase"]) == {"rm1": "committed", "rm2": "aborted"}
    assert trace.states[1].values["msgs"] == {("prepared", "rm1")}
    assert [type(state.values["log"]).__name__ for state in trace.states[:3]] == ["Unset"] * 3
    assert read_itf(samples.lasso()).loop == 1


def test_itf_py_reads_awkward_fields_inside_sets():
    members = [ObjectData("M", [(name, 1)]) for name in ("from", "_private", "ok")]
    members += [ObjectData("Empty"), ObjectData("T", [("tag", "a b"), ("value", 1)]), None, 0.5, 2**70]
    members += [MapData([("#set", [1])])]
    trace = read_itf(samples.violation(Trace({"x": SetData(members)}, [Step("wait", {}, {})])))
    assert {2**70, ("0.5",), (1,)} <= trace.states[1].values["x"]


def test_a_request_that_would_have_no_effect_is_refused():
    with pytest.raises(UsageError, match=r"\.svg, \.png"):
        ending_of("picture.gif")
    for ending, view, branches in [
        ("svg", "sequence", False),
        ("mmd", None, True),
        ("html", "states", False),
    ]:
        with pytest.raises(UsageError):
            render(example(samples.commit()), ending, view, branches=branches)


def test_a_tick_that_makes_agents_send_is_on_none_of_their_lanes():
    beats = [Event("send", name, "hub", "Beat()") for name in "ab"]
    steps = [Step("tick", {}, {}, events=beats), Step("wake", {"who": "a"}, {}, events=beats[:1])]
    assert [(row.lane, row.text) for row in diagram(Trace({}, steps)).rows] == [
        ("", "tick"),
        ("a", "sends Beat()"),
        ("b", "sends Beat()"),
        ("a", "wake"),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("since /srv/app/bank.py:3, at (/srv/app/bank.py:4)", "since bank.py:3, at (bank.py:4)"),
        ("/srv/a/jobs.py:1 and /srv/b/jobs.py:2", "a/jobs.py:1 and b/jobs.py:2"),
        ("at /srv/app/__init__.py:1", "at app/__init__.py:1"),
        ("at /env/lib/python3.12/site-packages/redis/lock.py:9", "at redis/lock.py:9"),
        ('File "/usr/lib/python3.12/asyncio/locks.py", line 9', 'File "asyncio/locks.py", line 9'),
        (r"at C:\work\bank.py:3", "at bank.py:3"),
        ("at /srv/my app/bank.py:3", "at bank.py:3"),
        ("at app/bank.py:3, opens /srv/app/bank.py or http://host/x.py:1", None),
    ],
)
def test_a_place_in_the_code_keeps_only_the_end_of_its_path(text, expected):
    trace = Trace({}, [Step("run", {}, {}, source=Source("/srv/my app/bank.py", 1, ""))])
    assert short_places([text], trace) == [expected or text]


def test_the_racing_pair_is_marked_in_the_picture_of_states_and_in_mermaid():
    parts = drawn(samples.race())
    assert "race, first: a calls store.get() -> 0" in parts["s0->s1"][0]
    assert "race, second: b writes self.total" in parts["s4->s5"][0]
    assert [n for n in range(7) if graphviz_io.RACE in parts[f"s{n}"][1]] == [1, 5]
    assert "1. get() #91;race, first#93;" in render(example(samples.race()), "mmd").decode()


def test_the_racing_pair_is_drawn_even_from_the_middle_of_a_long_step_of_a_long_trace(tmp_path):
    first, other, second, _ = samples.race(1).trace.steps
    other = dataclasses.replace(other, folded=False)
    crowded = dataclasses.replace(second, events=other.events * 160 + second.events + other.events * 160)
    steps = [*[other] * 150, first, crowded, *[other] * 150]
    save(samples.result(samples.violation(Trace({}, steps))), tmp_path)
    for picture in tmp_path.glob("*.svg"):
        assert re.findall(r"race, (\w+)", picture.read_text()) == ["first", "second"]
