import json
import random
from pathlib import Path

import pytest
import samples

from mcheck._report.diagrams.sequence import has_events
from mcheck._report.export.render import render
from mcheck._report.text.traces import trace_lines
from mcheck._results import tracefile
from mcheck._results.data import show
from mcheck._runtime.errors import UsageError


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(found=None, **fields):
    return tracefile.dumps(samples.example(found or samples.commit(), **fields), Path())


def load(contents):
    Path("trace.json").write_bytes(contents)
    return tracefile.load("trace.json")


@pytest.mark.parametrize("found", [*samples.everything()[:6], samples.saying(samples.CONTROL)])
def test_a_trace_comes_back_with_its_types(found):
    back = load(saved(found)).property
    assert back == found
    assert [show(state) for state in back.trace.states()] == [show(state) for state in found.trace.states()]


def test_literal_parameters_come_back_and_others_are_described():
    literals = {
        "a": (1,),
        "b": {2, 1},
        "c": {(1, 2): b"x"},
        "d": "5",
        "e": float("inf"),
        "f": set(),
        "g": True,
    }
    back = load(saved(params=literals | {"store": dict, "thing": object()}))
    assert repr(back.params) == repr(literals)
    assert back.opaque_params == {"store": "dict", "thing": "<object object>"}


def test_the_protocol_is_found_after_the_project_moves(tmp_path, monkeypatch):
    project = tmp_path / "old"
    (project / "out").mkdir(parents=True)
    (project / "p.py").touch()
    monkeypatch.chdir(project)
    example = samples.example(samples.commit(), file=str(project / "p.py"))
    Path("out/t.json").write_bytes(tracefile.dumps(example, Path("out")))
    monkeypatch.chdir(tmp_path)
    project.rename("new")
    assert tracefile.load("new/out/t.json").file == str(tmp_path / "new" / "p.py")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_editor_may_save_the_trace_again(encoding):
    text = json.dumps(json.loads(saved()), indent=8, sort_keys=True).replace("\n", "\r\n")
    assert load(text.encode(encoding)).property == samples.commit()


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"", "empty"),
        (saved()[:300], "cut short"),
        (b"\x80\x04pickle", "not text"),
        (b"[1]", "not a saved mcheck trace"),
        (b"[" * 100_000, "nested too deeply|cut short"),
        (b'{"format": 2}', "newer"),
        (b'{"format": true}', "format should be an integer"),
        (b'{"format": 1, "results": []}', "output of --json"),
        (saved().replace(b'"loop": null', b'"loop": 9'), "names state 9"),
        (saved().replace(b'"action": "crash"', b'"action": 7'), r"steps\[1\].action should be a string"),
        (saved().replace(b'"n": "2"', b'"n": "print(2)"'), "params.n should be a Python literal"),
        (saved().replace(b'"leader": null', b'"leader": ' + b"[" * 300 + b"]" * 300), "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_trace_is_refused_with_the_cause(contents, words):
    with pytest.raises(UsageError, match=f"trace.json.*({words})"):
        load(contents)


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def test_a_damaged_trace_is_refused_or_else_renders():
    junk = [None, True, -1, 2, 10**30, 1.5, float("nan"), "", "\0", "drop", "call", "send", [], [[]], {}]
    junk += [{"map": [[1]]}, {"map": [[[], {"set": []}]]}, {"fields": {}, "object": 1}, {"tuple": []}, ["x"]]
    rng, refused, rounds = random.Random(0), 0, 200
    originals = [saved(found, file="p.py") for found in samples.everything()]
    for _ in range(rounds):
        document = json.loads(rng.choice(originals))
        node, key = rng.choice(list(places(document)))
        if rng.random() < 0.25:
            del node[key]
        else:
            node[key] = rng.choice(junk)
        try:
            example = load(json.dumps(document).encode())
        except UsageError:
            refused += 1
            continue
        assert trace_lines(example.property)
        assert all(render(example, ending) for ending in ("dot", "mmd", "itf.json"))
        assert not has_events(example.trace()) or render(example, "dot", "sequence")
    assert rounds / 4 < refused < rounds * 0.9
