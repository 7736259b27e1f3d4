import io
import json
import re

import pytest
import samples
from samples import result

from mcheck._report.common.outcome import status, worst
from mcheck._report.common.paint import Paint
from mcheck._report.export.document import document
from mcheck._report.text import sweeps as sweep
from mcheck._report.text.results import report
from mcheck._results.result import PropertyResult


def judged(name, verdict, kind="invariant", **fields):
    return PropertyResult(name, kind, verdict, **fields)


def test_a_trace_shows_each_step_and_only_what_it_changed():
    assert report(result(samples.commit())).split("\n") == [
        "Demo(n=2)  violated: consistent",
        "  1,234 states, 96 transitions, depth 3, 0.01 s",
        "  consistent  violated in 3 steps",
        "",
        "  0  start",
        "       phase = {rm1: 'working', rm2: 'working'}; msgs = set(); leader = None",
        "  1  prepare(r=rm1)          commit.py:14",
        "       phase[rm1]: 'working' -> 'prepared'",
        "       msgs + ('prepared', rm1)",
        "  2  crash(r=rm2) [fault]",
        "       phase[rm2]: 'working' -> 'aborted'",
        "  3  commit                  commit.py:30",
        "       > self.decide()",
        "       chose answer = 'yes'",
        "       phase[rm1]: 'prepared' -> 'committed'",
        "       log = [Entry(round=1.5)]",
        "",
        "  consistent is violated: rm1 committed but rm2 aborted  commit.py:41",
        "    > assert agree(self.phase)",
    ]


@pytest.mark.parametrize(
    ("found", "phrases"),
    [
        (samples.election(), ["ann sends Ask() to bob, cy", "Ask() from ann to cy is lost", "bob crashes"]),
        (samples.lost_update(), ["B calls store.write('plan', ('B',)) -> TimeoutError()", "[fault]"]),
        (samples.lasso(), ["owed from here", "steps 2 to 3 repeat", "never taken: serve", 'fair="weak"']),
        (samples.crash(), ['File "p.py", line 9', "ZeroDivisionError: no", "del x"]),
        (samples.at_start(), ["violated at the start", "chose 3"]),
    ],
)
def test_events_loops_and_tracebacks_are_told(found, phrases):
    text = report(result(found))
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_a_pass_states_its_bound_and_its_caveats():
    bounded = judged("ends", "holds", "eventually", worst_case=9, within=12)
    caveats = {"never_fired": ["abort"], "assumed": ["calls are atomic"], "notes": ["log grows"]}
    text = report(result(bounded, schedules=1680, symmetry=True, **caveats))
    assert text.startswith("Demo(n=2)  holds\n")
    for phrase in ["holds: at most 9 steps, bound 12", "never fired: abort", "assumed: calls are atomic"]:
        assert phrase in text
    assert "note: log grows" in text and "1,680 schedules" in text and "up to symmetry" in text


def test_an_incomplete_run_never_says_holds():
    cut = result(judged("safe", "incomplete"), judged("wins", "holds", "sometimes"), stopped="--max-states")
    assert "incomplete: stopped at 1,234 states, depth 3 (--max-states)" in report(cut)
    assert "holds" not in report(cut)


@pytest.mark.parametrize(
    ("verdicts", "expected", "words", "code"),
    [
        ({"a": "violated", "b": "violated"}, True, "control caught: a, b", 0),
        ({"a": "violated", "b": "holds"}, False, "control not caught: b", 1),
        ({"a": "violated", "b": "incomplete"}, False, "incomplete", 3),
        ({"a": "incomplete", "b": "incomplete", "no_exceptions": "violated"}, False, "instead: no_exc", 1),
    ],
)
def test_a_control_passes_only_when_all_it_names_is_caught(verdicts, expected, words, code):
    stopped = "a limit" if "incomplete" in verdicts.values() else None
    properties = [judged(name, verdict) for name, verdict in verdicts.items()]
    control = result(*properties, violates=["a", "b"], as_expected=expected, stopped=stopped)
    assert words in report(control).split("\n")[0]
    assert status(control) == code


def test_an_error_outranks_a_violation_which_outranks_incomplete():
    assert [worst([0, 3]), worst([3, 1, 0]), worst([1, 2, 3]), worst([])] == [3, 1, 2, 0]


def test_users_text_cannot_drive_the_terminal():
    found = result(samples.saying(samples.CONTROL), notes=[samples.CONTROL], never_fired=[samples.CONTROL])
    plain, coloured = report(found), report(found, paint=Paint(True))
    assert plain.replace("\n", "").isprintable()
    assert coloured != plain and re.sub(r"\x1b\[[\d;]+m", "", coloured) == plain


def test_colour_needs_a_terminal_and_honours_no_color(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    for name in ("NO_COLOR", "FORCE_COLOR", "TERM"):
        monkeypatch.delenv(name, raising=False)
    assert Paint.for_stream(terminal).colour and not Paint.for_stream(io.StringIO()).colour
    monkeypatch.setenv("NO_COLOR", "1")
    assert not Paint.for_stream(terminal).colour


def test_a_band_ends_where_a_verdict_or_the_never_fired_actions_change():
    def at(t):
        verdict = "violated" if t < 3 else "holds"
        return result(judged("safe", verdict), params={"t": t, "n": 2}, never_fired=["ask"] * (t > 5))

    results = [at(t) for t in [0, 1, 2, 3, 4, 5, 6, 9]]
    lines = sweep.report(results, ["t"], [{}] * len(results)).split("\n")
    assert lines[0] == "Demo(n=2)  8 runs in 3 bands"
    bands = [line.split()[:2] for line in lines if line.startswith("  t=")]
    assert bands == [["t=0..2", "violated:"], ["t=3..5", "holds"], ["t=6,9", "holds"]]
    assert lines[-1].strip() == "never fired: ask"


def test_json_has_the_documented_fields_and_plain_values():
    params = {"n": 2, "ids": {3, 1}, "limit": float("inf"), "store": dict}
    whole = json.loads(document([result(samples.commit(), params=params)]))
    [entry] = whole["results"]
    assert whole["format"] == 1
    assert entry["params"] == {"n": 2, "ids": [1, 3], "limit": "inf", "store": "dict"}
    fields = "protocol verdict as_expected states transitions depth python_calls seconds assumed"
    assert entry.keys() >= set(fields.split())
    [found] = entry["properties"]
    assert (found["kind"], found["worst_case"], found["trace"]["loop"]) == ("invariant", None, None)
    step = found["trace"]["steps"][0]
    assert (step["action"], step["args"]) == ("prepare", {"r": "rm1"})
    assert step["changes"] == {"phase": {"rm1": "prepared", "rm2": "working"}, "msgs": [["prepared", "rm1"]]}
