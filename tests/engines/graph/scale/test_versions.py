"""A checkpoint does not depend on the build of mcheck that saved it, or else the search begins again."""

import json
import re
import sys

import pytest
import scale_models
from scale_support import as_another_build, example

import mcheck
from mcheck import ModelError
from mcheck._engines.graph.checkpoints import provenance
from mcheck._engines.graph.storage import archive
from mcheck._runtime.stored import stored_thing
from mcheck._spec import calls
from mcheck._values.freeze import Freezer
from mcheck._values.stacks import frames


def began_again(result, why):
    return any(why in note and "began from the start" in note for note in result.notes)


def move_positions(monkeypatch):
    """As a change to the rewriter does, which shifts the bytecode of the user's functions."""
    points = frames.points

    def shifted(code):
        return {at: point._replace(name=f"{point.name}0") for at, point in points(code).items()}

    monkeypatch.setattr(frames, "points", shifted)


@pytest.mark.parametrize(("name", "depth"), [("Flipping", 4), ("Helpers", 5), ("Sorting", 3)])
def test_paused_processes_are_found_again_in_code_that_has_moved(name, depth, tmp_path, monkeypatch):
    cls = getattr(scale_models, name)
    whole = mcheck.verify(cls, keep_going=True)
    assert whole.verdict == "violated"
    mcheck.verify(cls, keep_going=True, max_depth=depth, checkpoint=tmp_path)
    as_another_build(monkeypatch)
    move_positions(monkeypatch)
    resumed = mcheck.verify(cls, keep_going=True, resume=tmp_path)
    assert any(note.startswith("resumed from") for note in resumed.notes)
    assert (resumed.states, resumed.transitions) == (whole.states, whole.transitions)
    assert resumed.schedules == whole.schedules
    assert [p.verdict for p in resumed.properties] == [p.verdict for p in whole.properties]


def test_a_build_that_spells_a_value_differently_begins_again_and_loses_no_loop(tmp_path, monkeypatch):
    assert mcheck.verify(scale_models.Wobble, checkpoint=tmp_path).verdict == "violated"
    as_another_build(monkeypatch)
    other = Freezer._other
    monkeypatch.setattr(
        Freezer,
        "_other",
        lambda self, obj, kind: ("float", f"{obj:e}") if kind is float else other(self, obj, kind),
    )
    result = mcheck.verify(scale_models.Wobble, resume=tmp_path)
    assert result.verdict == "violated"
    assert began_again(result, "Wobble.wobble leads to a state that was not saved")


def test_a_saved_step_that_cannot_be_repeated_is_not_used(tmp_path, monkeypatch):
    mcheck.verify(scale_models.Sorting, max_depth=3, checkpoint=tmp_path)
    as_another_build(monkeypatch)
    monkeypatch.setattr(calls.Call, "_fate", lambda self, run: calls.ARRIVES)
    result = mcheck.verify(scale_models.Sorting, resume=tmp_path)
    assert began_again(result, "cannot repeat a saved step of Sorting.sort")
    assert result.states == mcheck.verify(scale_models.Sorting).states


def test_another_python_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(provenance.VERSIONS, "Python", "3.10")
        mcheck.verify(scale_models.EarlyEvidence, checkpoint=tmp_path)
    with pytest.raises(ModelError, match=rf"saved by Python 3\.10, and this is 3\.{sys.version_info.minor}"):
        mcheck.verify(scale_models.EarlyEvidence, resume=tmp_path)


def test_a_result_says_which_other_version_it_relies_on(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(provenance.VERSIONS, "mcheck", "0.0.9")
        mcheck.verify(scale_models.EarlyEvidence, max_depth=2, checkpoint=tmp_path)
    assert any("0.0.9" in fact for fact in mcheck.verify(scale_models.EarlyEvidence, resume=tmp_path).assumed)


def strings(data):
    """All the text in some JSON, but for the keys of positions, which another build never reads."""
    if isinstance(data, dict) and "carried" in data and data["carried"][1] is not None:
        yield from strings(data["carried"][1])
    elif isinstance(data, dict | list):
        for part in [*data, *data.values()] if isinstance(data, dict) else data:
            yield from strings(part)
    elif isinstance(data, str):
        yield data


@pytest.mark.parametrize(
    "name",
    [
        "OwnParts",
        "Helpers",
        "Sorting",
        "split_brain::LastWriteWins",
    ],
)
def test_nothing_of_mchecks_is_saved_under_the_path_of_its_module(name, tmp_path):
    cls = example(name) if "::" in name else getattr(scale_models, name)
    notes = mcheck.verify(cls, keep_going=True, max_states=150, checkpoint=tmp_path).notes
    assert not any("could not be saved" in note for note in notes), notes
    (file,) = tmp_path.glob("*/checkpoint.json")
    saved = json.loads(file.read_text())["checkpoint"]
    records = archive.records(file.parent, archive.Part(*saved["parts"][0]))
    words = [json.loads(contents) for kind, contents in records if kind == archive.WORDS]
    private = {text for text in strings([saved["found"], *words]) if re.search(r"\bmcheck\._", text)}
    assert {text for text in private if stored_thing(text) is None} == set()
