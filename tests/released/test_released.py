"""What a release wrote still opens. Each folder here is one release's, made by `record.py`."""

import importlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from reference import AgentModel, Model, assert_agrees, judge, load_plain

import mcheck
from mcheck import ModelError, _native
from mcheck._cli import cli

HERE = Path(__file__).parent
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
CHECKPOINTS = sorted(path.parent for path in HERE.glob("*/*/*/checkpoint.json"))
TRACES = sorted(HERE.glob("*/traces/*.json"))
# The reference has no processes or formulas, ignores a dict's order, tells equal closures apart and has its
# own network.
BEYOND_THE_REFERENCE = (
    "with_processes.",
    "with_formulas.",
    "with_actions.Shaped",
    "with_actions.Values",
    "with_agents.Snoop",
)


def label(path):
    return path.relative_to(HERE).as_posix()


def saved_python(checkpoint):
    return json.loads((checkpoint / "checkpoint.json").read_text())["checkpoint"]["versions"]["Python"]


def unbroken(checkpoint):
    """The protocol's full name, and what the release found when it searched without a break."""
    results = json.loads((checkpoint.parents[1] / "unbroken.json").read_text())
    title = checkpoint.name.rpartition("-")[0]
    (name,) = [name for name in results if name.endswith(f".{title}")]
    return name, results[name]


def reference_model(cls):
    if cls.__module__ != "with_agents":
        return Model(cls)
    return AgentModel(getattr(load_plain(sys.modules[cls.__module__].__file__), cls.__name__))


@pytest.fixture
def protocol_of(monkeypatch):
    """Imports a checkpoint's protocol under the module name that it was saved with."""
    imported = []

    def find(checkpoint):
        module, name = unbroken(checkpoint)[0].split(".")
        monkeypatch.syspath_prepend(checkpoint.parents[1])
        imported.append(module)
        return getattr(importlib.import_module(module), name)

    yield find
    for module in imported:
        sys.modules.pop(module, None)


@pytest.mark.parametrize(("release", "checkpoints", "traces"), [("0.1.0", 15, 10), ("0.2.0", 18, 21)])
def test_each_release_is_all_here(release, checkpoints, traces):
    assert sum(label(path).startswith(release) for path in CHECKPOINTS) == checkpoints
    assert sum(label(path).startswith(release) for path in TRACES) == traces


@pytest.mark.slow
@pytest.mark.parametrize("checkpoint", CHECKPOINTS, ids=label)
def test_a_released_checkpoint_resumes_under_the_python_that_saved_it(checkpoint, protocol_of, tmp_path):
    cls, (name, expected) = protocol_of(checkpoint), unbroken(checkpoint)
    shutil.copytree(checkpoint, tmp_path / checkpoint.name)
    if saved_python(checkpoint) != PYTHON:
        with pytest.raises(ModelError, match=f"by Python {saved_python(checkpoint)}, and this is {PYTHON}"):
            mcheck.verify(cls, keep_going=True, resume=tmp_path)
        return
    for _ in ("as released", "as this version saved it again"):
        result = mcheck.verify(cls, keep_going=True, resume=tmp_path)
        assert any(note.startswith("resumed from") for note in result.notes)
        assert [result.states, result.transitions, result.depth, result.schedules] == expected["counts"]
        assert {found.name: found.verdict for found in result.properties} == expected["verdicts"]
        if not name.startswith(BEYOND_THE_REFERENCE):
            model = reference_model(cls)
            assert_agrees(model, judge(model), result)


# Saved by 0.2.0 at depth 4, with its counts for an unbroken search and what keeps this version from going on.
OUTGROWN = {
    "with_closures.Annotated": ([33, 90, 6, None], None),
    "with_closures.Factories": ([27, 54, 6, None], None),
    "with_closures.DictLoop": ([122, 190, 6, 135], None),
    "with_closures.LocalDictLoop": ([69, 68, 6, 20], None),
    "with_hints.Nested": ([62, 75, 6, 40], None),
    "with_hints.DefaultDictLoop": ([69, 148, 8, 560], None),
    "with_hints.HintedByACall": ([9, 8, 8, None], "parser.<locals>.parse"),
    "with_closures.DictLoopUnderChange": ([384, 635, 8, 441], "open leads to a state that was not saved"),
    # That release took different states for one, so its counts are wrong.
    "with_closures.SharedLambda": (None, "what is shared"),
    "with_hints.KeysReplaced": (None, "renew leads to a state that was not saved"),
}


def outgrown(name, monkeypatch, tmp_path):
    """The protocol, and a function that says whether the copy of its checkpoint is as it was."""
    module, title = name.split(".")
    (checkpoint,) = HERE.glob(f"0.2.0-outgrown/{title}-*")
    if saved_python(checkpoint) != PYTHON:
        pytest.skip("it was saved by another Python")
    monkeypatch.syspath_prepend(checkpoint.parent)
    copy = shutil.copytree(checkpoint, tmp_path / checkpoint.name)

    def is_intact():
        return all((copy / file.name).read_bytes() == file.read_bytes() for file in checkpoint.iterdir())

    return getattr(importlib.import_module(module), title), is_intact


@pytest.mark.parametrize("name", OUTGROWN)
def test_what_a_release_left_out_is_worked_out_and_its_files_stay(name, monkeypatch, tmp_path):
    def counts(result):
        return [result.states, result.transitions, result.depth, result.schedules]

    (cls, is_intact), (expected, obstacle) = outgrown(name, monkeypatch, tmp_path), OUTGROWN[name]
    first, second = (mcheck.verify(cls, keep_going=True, resume=tmp_path) for _ in range(2))
    assert any((obstacle or "resumed from") in note for note in first.notes), first.notes
    assert any("0.2.0 saved is left as it was" in note for note in first.notes)
    assert any(note.startswith("resumed from") for note in second.notes)
    assert is_intact()
    assert len(list(tmp_path.iterdir())) == 2
    if expected:
        assert counts(first) == counts(second) == expected
    verdicts = {"KeysReplaced": "incomplete", "DictLoopUnderChange": "violated"}
    assert first.verdict == second.verdict == verdicts.get(cls.__name__, "holds")


def test_a_shorter_search_does_not_replace_a_releases_checkpoint(monkeypatch, tmp_path):
    cls, is_intact = outgrown("with_closures.SharedLambda", monkeypatch, tmp_path)
    with pytest.raises(ModelError, match="holds an unfinished search"):
        mcheck.verify(cls, checkpoint=tmp_path)
    for depth in (1, 2):
        assert mcheck.verify(cls, max_depth=depth, resume=tmp_path).depth == depth
    assert is_intact()


@pytest.mark.parametrize("trace", TRACES, ids=label)
def test_a_released_trace_renders_and_replays(trace, tmp_path):
    saved = json.loads(trace.read_text())["property"]
    actions = [step["action"] for step in saved["trace"]["steps"]]

    def run(*args):
        return CliRunner().invoke(cli, list(map(str, args)), catch_exceptions=False)

    files = [tmp_path / f"trace.{ending}" for ending in ("svg", "html", "mmd", "itf.json")]
    assert run("render", trace, *[f"--output={file}" for file in files]).exit_code == 0
    for text in (run("render", trace).stdout, *[file.read_text() for file in files[:3]]):
        assert saved["name"] in text
    assert len(json.loads(files[3].read_text())["states"]) >= len(actions)
    release = trace.parents[1]
    if trace.name.startswith("Tasks-") and saved_python(next(release.glob("cut/*"))) != PYTHON:
        pytest.skip("asyncio.wait_for takes other steps under another Python")
    replayed = run("replay", trace)
    assert replayed.exit_code == 1
    assert all(word in replayed.stdout for word in (saved["name"], "recurs", *actions))


def moved_copy(folder):
    """A copy of mcheck in which each private package has another name, and each line another number."""
    source = Path(mcheck.__file__).parent
    packages = [path.parent.name for path in source.glob("_*/__init__.py")]
    # A stored name, which has a colon, is no reference to a module.
    reference = re.compile(rf'(mcheck\.|")({"|".join(packages)})\b(?![\w.]*:)')
    copy = shutil.copytree(source, folder / "mcheck", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(_native.__file__, copy)
    for file in copy.rglob("*.py"):
        file.write_text("\n\n\n" + reference.sub(r"\1\2_moved", file.read_text()))
    for package in packages:
        (copy / package).rename(copy / f"{package}_moved")


RESUME_ALL = """
import importlib, json, sys
sys.meta_path[:] = [finder for finder in sys.meta_path if isinstance(finder, type)]  # no editable install
import mcheck
assert "_moved" in mcheck.choose.__module__
found = {}
for name in sys.argv[1:]:
    module, title = name.split(".")
    result = mcheck.verify(getattr(importlib.import_module(module), title), keep_going=True, resume="cut")
    assert any(note.startswith("resumed from") for note in result.notes), name
    found[name] = {
        "counts": [result.states, result.transitions, result.depth, result.schedules],
        "verdicts": {found.name: found.verdict for found in result.properties},
    }
print(json.dumps(found))
"""


@pytest.mark.slow
@pytest.mark.parametrize("release", sorted({path.parents[1] for path in CHECKPOINTS}), ids=label)
def test_what_is_saved_today_resumes_after_mchecks_modules_have_moved(release, protocol_of, tmp_path):
    expected = {}
    for checkpoint in release.glob("cut/*"):
        cls = protocol_of(checkpoint)
        whole = mcheck.verify(cls, keep_going=True)  # under this Python, which may not be the release's
        expected[f"{cls.__module__}.{cls.__name__}"] = {
            "counts": [whole.states, whole.transitions, whole.depth, whole.schedules],
            "verdicts": {found.name: found.verdict for found in whole.properties},
        }
        depth = len(json.loads((checkpoint / "checkpoint.json").read_text())["checkpoint"]["levels"]) - 1
        mcheck.verify(cls, keep_going=True, max_depth=depth, checkpoint=tmp_path / "cut")
    moved_copy(tmp_path)
    done = subprocess.run(
        [sys.executable, "-B", "-c", RESUME_ALL, *expected],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(release)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == expected
