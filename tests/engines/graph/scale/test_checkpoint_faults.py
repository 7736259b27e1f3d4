"""Whatever happens to a run or to its files, a resume gives the right answer or a clear refusal."""

import hashlib
import json
import os
import random
import resource
import shutil
import signal
import time
from collections import Counter

import pytest
import scale_models
from scale_support import (
    MODELS,
    TWO_PHASE,
    TWO_PHASE_STATES,
    example,
    finish,
    outline,
    saved_levels,
    start,
    wait_for,
)

import mcheck
from mcheck import ModelError

LARGE = ("verify", TWO_PHASE, "--set=n=7", "--no-symmetry")
ROUNDS = int(float(os.environ.get("MCHECK_EXAMPLES", "1")))


def test_kill_9_at_any_moment_leaves_a_checkpoint_that_opens(tmp_path):
    chance = random.Random(9)
    for round in range(ROUNDS):
        folder = tmp_path / str(round)
        for kill in range(2):
            before = saved_levels(folder)
            child = start(*LARGE, "--resume" if kill else "--checkpoint", folder, "--checkpoint-seconds=0")
            wait_for(lambda: saved_levels(folder) > before or child.poll() is not None)  # noqa: B023
            time.sleep(chance.uniform(0, 0.03))
            child.kill()
            assert child.communicate()[1] == ""
        result = mcheck.verify(example("two_phase::TwoPhase"), {"n": 7}, symmetry=False, resume=folder)
        assert (result.verdict, result.states) == ("holds", TWO_PHASE_STATES[7])
        assert len(list(folder.glob("*/states-*"))) <= 2


@pytest.mark.parametrize(("number", "name"), [(signal.SIGTERM, "SIGTERM"), (signal.SIGINT, "Ctrl-C")])
def test_a_signal_saves_the_search(number, name, tmp_path):
    grid = ("verify", f"{MODELS}::Grid")
    child = start(*grid, "--checkpoint", tmp_path, "--checkpoint-seconds=0.2", "--max-memory=1G")
    wait_for(lambda: saved_levels(tmp_path), child)
    child.send_signal(number)
    status, result = finish(child)
    assert (status, result["verdict"], result["stopped"]) == (3, "incomplete", name)
    assert saved_levels(tmp_path) == result["depth"] + 1


def test_a_full_disk_keeps_the_last_checkpoint_and_the_search_goes_on(tmp_path):
    cls, options = example("two_phase::TwoPhase"), {"params": {"n": 6}, "symmetry": False}
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, limit[1]))
    try:
        result = mcheck.verify(cls, checkpoint=tmp_path, checkpoint_seconds=0, **options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert result.verdict == "holds"
    assert "the last checkpoint could not be saved: File too large" in result.notes
    assert 0 < saved_levels(tmp_path) < result.depth
    assert len(list(tmp_path.glob("*/states-*"))) == 1
    assert mcheck.verify(cls, resume=tmp_path, **options).states == TWO_PHASE_STATES[6]


@pytest.mark.parametrize("failing", range(4))
def test_a_save_may_fail_at_each_of_its_system_calls(failing, tmp_path, monkeypatch):
    cls, calls = scale_models.EarlyEvidence, []

    def flaky(real):
        def call(*args):
            calls.append(real)
            if len(calls) > 8 + failing:
                raise OSError(28, "No space left on device")
            return real(*args)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", flaky(os.fsync))
        patch.setattr(os, "replace", flaky(os.replace))
        whole = mcheck.verify(cls, checkpoint=tmp_path, checkpoint_seconds=0)
    assert any("No space left" in note for note in whole.notes)
    assert outline(mcheck.verify(cls, resume=tmp_path)) == outline(whole)


def mutate_bytes(data, chance):
    at = chance.randrange(len(data))
    return chance.choice(
        [
            data[:at],
            data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :],
            data[:at] + chance.randbytes(4) + data[at + 4 :],
            data[:at] + data[at + chance.randint(1, 9) :],
        ]
    )


def mutate_json(value, chance):
    if value and isinstance(value, dict | list) and chance.random() < 0.9:
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = mutate_json(value[key], chance)
        return value
    return chance.choice([None, -1, 0, 2**70, "", "../x", [], [[]], {}, {"a": 1}, True, 1.5])


def fuzz(tmp_path, count, damage):
    """Resume from damaged copies, and count the outcomes. Any exception but ModelError fails."""
    cls, chance, outcomes = scale_models.EveryKind, random.Random(1), Counter()
    options = {"keep_going": True, "threads": 1, "max_states": 1_000}
    whole = outline(mcheck.verify(cls, **options))
    mcheck.verify(cls, max_depth=4, checkpoint=tmp_path / "good", **options)
    for _ in range(count):
        copy = shutil.copytree(tmp_path / "good", tmp_path / "copy")
        damage(next(copy.glob("*/checkpoint.json")), next(copy.glob("*/states-*")), chance)
        try:
            outcomes["same" if outline(mcheck.verify(cls, resume=copy, **options)) == whole else "other"] += 1
        except ModelError:
            outcomes["refused"] += 1
        shutil.rmtree(copy)
    print(dict(outcomes))
    return outcomes


def test_damage_is_refused_and_never_changes_a_result(tmp_path):
    def damage(manifest, states, chance):
        file = chance.choice([manifest, states])
        file.write_bytes(mutate_bytes(file.read_bytes(), chance))

    outcomes = fuzz(tmp_path, 8 * ROUNDS, damage)
    assert outcomes["refused"] and not outcomes["other"]


def test_damage_under_a_matching_checksum_cannot_crash_the_reader(tmp_path):
    def damage(manifest, states, chance):
        body = json.loads(manifest.read_text())["checkpoint"]
        if chance.random() < 0.5:
            body = mutate_json(body, chance)
        else:
            states.write_bytes(data := mutate_bytes(states.read_bytes(), chance))
            body["parts"][0][1:] = len(data), hashlib.sha256(data).hexdigest()
        checksum = hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
        manifest.write_text(json.dumps({"format": 1, "sha256": checksum, "checkpoint": body}))

    assert fuzz(tmp_path, 8 * ROUNDS, damage)["refused"]


@pytest.mark.parametrize(
    "told",
    [
        ["posix:mkdir", "os", ".mkdir"],
        ["builtins:getattr", "builtins", ".getattr"],
        ["_io:FileIO", "io", ".FileIO"],
        ["posix:mkdir", "scale_support", ".os", ".mkdir"],
    ],
)
def test_a_forged_state_cannot_call_into_python(told, tmp_path):
    mcheck.verify(scale_models.EveryKind, keep_going=True, checkpoint=tmp_path)
    manifest = next(tmp_path.glob("*/checkpoint.json"))
    body, target = json.loads(manifest.read_text())["checkpoint"], tmp_path / "made"
    for _, state in body["found"].values():
        state["constants"][told[0]] = told
        state["body"][0][1] = [
            "reduced",
            ["const", told[0]],
            ["tuple", str(target)],
            None,
            ["tuple"],
            ["tuple"],
        ]
    checksum = hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
    manifest.write_text(json.dumps({"format": 1, "sha256": checksum, "checkpoint": body}))
    with pytest.raises(ModelError, match=r"loading a state could call it|does not exist here"):
        mcheck.verify(scale_models.EveryKind, keep_going=True, resume=tmp_path)
    assert not target.exists()


def test_a_later_format_is_refused_as_such(tmp_path):
    mcheck.verify(scale_models.EarlyEvidence, checkpoint=tmp_path)
    next(tmp_path.glob("*/checkpoint.json")).write_text('{"format": 2}')
    with pytest.raises(ModelError, match="has format 2, and this mcheck reads format 1"):
        mcheck.verify(scale_models.EarlyEvidence, resume=tmp_path)
