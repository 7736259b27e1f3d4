"""A search that is cut and resumed ends as an unbroken one does."""

import json
import subprocess
import sys

import pytest
import scale_models
from reference import PROTOCOLS, Model, assert_agrees, judge
from scale_support import MODELS, TWO_PHASE_STATES, example, finish, outline, start

import mcheck
from mcheck import ModelError

AWKWARD = ["LateValues", "Namesakes", "EarlyInstances", "EarlyEvidence", "LateOrder", "EveryKind"]


@pytest.mark.parametrize("name", AWKWARD)
def test_a_search_cut_again_and_again_agrees_with_the_reference(name, tmp_path):
    cls = getattr(scale_models, name)
    whole = mcheck.verify(cls, keep_going=True)
    mcheck.verify(cls, keep_going=True, max_depth=0, checkpoint=tmp_path)
    for depth in range(1, whole.depth, 2):
        assert not mcheck.verify(cls, keep_going=True, max_depth=depth, resume=tmp_path)
    resumed = mcheck.verify(cls, keep_going=True, resume=tmp_path)
    assert any(note.startswith("resumed from") for note in resumed.notes)
    assert outline(resumed) == outline(whole)
    if name != "LateOrder":  # the reference takes no account of a dict's order
        assert_agrees(Model(cls), judge(Model(cls)), resumed)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("two_phase::EagerCommit", {}),
        ("allocator::Allocator", {"n": 2}),
        ("dining_philosophers::QuickNeighbour", {}),
        ("lossy_vote_agents::LossyVote", {"n": 2}),
        ("split_brain::RetryUntilAccepted", {}),
    ],
)
def test_a_resumed_search_equals_an_unbroken_one(name, params, tmp_path):
    cls = example(name)
    whole = mcheck.verify(cls, params)
    cut = mcheck.verify(cls, params, max_states=whole.states // 2, checkpoint=tmp_path, threads=1)
    assert cut.stopped
    assert any("--resume" in note for note in cut.notes)
    resumed = mcheck.verify(cls, params, resume=tmp_path, threads=3)
    assert outline(resumed) == outline(whole)
    assert (resumed.verdict, resumed.schedules) == (whole.verdict, whole.schedules)
    assert set(resumed.assumed) > set(whole.assumed)


def test_a_process_may_be_saved_with_built_ins_and_their_stand_ins_on_its_stack(tmp_path):
    cls = scale_models.Sorting
    whole = mcheck.verify(cls, keep_going=True)
    mcheck.verify(cls, keep_going=True, max_depth=0, checkpoint=tmp_path)
    for depth in range(1, whole.depth, 2):
        cut = mcheck.verify(cls, keep_going=True, max_depth=depth, resume=tmp_path)
        assert any(f"to depth {depth}, are saved" in note for note in cut.notes)
    assert outline(mcheck.verify(cls, keep_going=True, resume=tmp_path)) == outline(whole)


@pytest.mark.parametrize(
    ("target", "depth"), [(f"{MODELS}::LateValues", 3), (f"{PROTOCOLS / 'split_brain.py'}::LastWriteWins", 2)]
)
def test_another_process_with_another_hash_seed_resumes(target, depth, tmp_path):
    common = ("verify", target, "--out", tmp_path / "out")
    whole = start(*common)
    cut = start(*common, "--max-depth", depth, "--checkpoint", tmp_path, env={"PYTHONHASHSEED": "1"})
    assert finish(cut)[0] == 3
    (_, resumed), (_, expected) = (
        finish(start(*common, "--resume", tmp_path, env={"PYTHONHASHSEED": "2"})),
        finish(whole),
    )
    for field in ("verdict", "states", "transitions", "depth"):
        assert resumed[field] == expected[field]
    assert [p["trace"] for p in resumed["properties"]] == [p["trace"] for p in expected["properties"]]


def test_the_second_search_that_liveness_may_need_is_resumed_too(tmp_path):
    cls, params = example("allocator::WeaklyFair"), {"n": 2}
    whole = mcheck.verify(cls, params, checkpoint=tmp_path)
    (second,) = tmp_path.glob("*/full-graph/states-*")
    assert outline(mcheck.verify(cls, params, resume=tmp_path)) == outline(whole)
    second.write_bytes(b"")
    with pytest.raises(ModelError, match="full-graph is damaged"):
        mcheck.verify(cls, params, resume=tmp_path)


def test_a_resume_may_save_elsewhere_and_leave_the_first_checkpoint_alone(tmp_path):
    cls, options = example("two_phase::TwoPhase"), {"params": {"n": 5}, "symmetry": False}
    mcheck.verify(cls, max_depth=6, checkpoint=tmp_path / "a", **options)
    before = {path: path.read_bytes() for path in tmp_path.glob("a/*/*")}
    mcheck.verify(cls, max_depth=9, resume=tmp_path / "a", checkpoint=tmp_path / "b", **options)
    assert before == {path: path.read_bytes() for path in tmp_path.glob("a/*/*")}
    assert mcheck.verify(cls, resume=tmp_path / "b", **options).states == TWO_PHASE_STATES[5]


MISFITS = [
    ({"params": {"n": 4}}, "the parameter n was 3 and is now 4"),
    ({"symmetry": False}, "saved without --no-symmetry"),
    ({"max_depth": 1}, "past --max-depth 1"),
    ({"resume": None, "checkpoint": "."}, "holds an unfinished search"),
    ({"resume": "nowhere"}, "There is no checkpoint in"),
    ({"resume": 3}, "Give the path of a folder"),
    ({"resume": None, "checkpoint": __file__}, "Cannot save a checkpoint"),
]


def test_a_call_that_does_not_fit_the_checkpoint_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cls = example("two_phase::TwoPhase")
    mcheck.verify(cls, max_depth=3, checkpoint=".")
    for change, words in MISFITS:
        with pytest.raises(ModelError, match=words):
            mcheck.verify(cls, **{"resume": "."} | change)
    assert mcheck.verify(cls, resume=".")


COUNTER = """
from mcheck import Protocol, action, require
from scale_top import TOP

class Counter(Protocol):
    def __init__(self):
        self.x = 0

    @action
    def up(self):
        from scale_stride import STRIDE
        require(self.x < TOP)
        self.x += STRIDE

class Second(Counter):
    pass
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    from click.testing import CliRunner

    from mcheck._cli import cli

    files = {
        "counter.py": COUNTER,
        "scale_top.py": "TOP = 9\n",
        "scale_stride.py": "STRIDE = 1\n",
        "other.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def verify(*args):
        for name in files:
            sys.modules.pop(name.removesuffix(".py"), None)
        return CliRunner().invoke(cli, ["verify", *args], catch_exceptions=False)

    assert verify("counter.py::Counter", "--max-depth=4", "--checkpoint=saved").exit_code == 3
    yield verify
    for name in files:
        sys.modules.pop(name.removesuffix(".py"), None)


@pytest.mark.parametrize("file", ["counter.py", "scale_top.py", "scale_stride.py"])
def test_changed_source_is_refused_by_name(file, project, tmp_path):
    with open(tmp_path / file, "a") as source:
        source.write("CHANGED = 1\n")
    done = project("counter.py::Counter", "--resume=saved")
    assert done.exit_code == 2
    assert f"{file} has changed" in done.stderr


def test_other_files_may_change_and_protocols_not_yet_reached_begin_afresh(project, tmp_path):
    (tmp_path / "other.py").write_text("CHANGED = 1\n")
    done = project("counter.py", "--resume=saved", "--json")
    first, second = json.loads(done.stdout)["results"]
    assert (done.exit_code, first["states"], second["states"]) == (0, 10, 10)
    assert "resumed from 5 states" in first["notes"][0]
    assert "began from the start" in second["notes"][0]


def test_a_file_edited_after_its_import_cannot_be_checkpointed(tmp_path):
    (tmp_path / "edited.py").write_text(MODELS.read_text())
    script = (
        "import edited, mcheck, pathlib; file = pathlib.Path('edited.py');"
        "file.write_text(file.read_text().replace('self.x < 6 else 1', 'self.x < 70 else 1'));"
        "mcheck.verify(edited.EarlyEvidence, checkpoint='saved')"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "EarlyEvidence.spin is missing, or has changed since it was imported" in done.stderr


def test_two_runs_cannot_save_to_one_place(tmp_path):
    import fcntl

    cls = example("two_phase::TwoPhase")
    mcheck.verify(cls, max_depth=2, checkpoint=tmp_path)
    with open(next(tmp_path.glob("*/lock"))) as lock, pytest.raises(ModelError, match="Another run"):
        fcntl.flock(lock, fcntl.LOCK_EX)
        mcheck.verify(cls, resume=tmp_path)
