"""Real clusters, with a process for each worker, on loopback."""

import json
import re
import signal
import sys

import pytest
import scale_models
from reference import Model, assert_agrees, judge, load
from scale_support import (
    MODELS,
    TWO_PHASE_STATES,
    as_another_build,
    example,
    finish,
    outline,
    saved_levels,
    start,
    wait_for,
)

import mcheck
from mcheck import ModelError, Protocol
from mcheck._engines.graph.checkpoints import provenance
from mcheck._engines.graph.cluster.local import local_cluster

pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")


@pytest.fixture(scope="module")
def address():
    with local_cluster(2) as scheduler:
        yield scheduler


def test_everything_listens_on_loopback_only(address):
    processes = [
        psutil.Process(),
        *[p for p in psutil.Process().children() if "dask_worker" in str(p.cmdline())],
    ]
    listening = [c.laddr.ip for p in processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
    assert len(processes) == 3
    assert set(listening) == {"127.0.0.1"}


def test_states_are_divided_evenly_and_none_is_counted_twice(address):
    result = mcheck.verify(example("two_phase::TwoPhase"), {"n": 6}, symmetry=False, scheduler=address)
    assert (result.verdict, result.states) == ("holds", TWO_PHASE_STATES[6])
    held = re.search(r"held ([\d,]+) \+ ([\d,]+) states", "\n".join(result.notes)).groups()
    assert all(0.4 < int(count.replace(",", "")) / result.states < 0.6 for count in held)


@pytest.mark.parametrize("name", ["LateValues", "Namesakes", "EarlyEvidence", "EveryKind"])
def test_workers_agree_with_the_reference(name, address):
    cls = getattr(scale_models, name)
    assert_agrees(Model(cls), judge(Model(cls)), mcheck.verify(cls, keep_going=True, scheduler=address))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LateOrder", {}),
        ("two_phase::TwoPhase", {}),
        ("two_phase::TwoPhase", {"max_states": 40}),
        ("two_phase::TwoPhase", {"max_depth": 3, "workers": 1}),
        ("lossy_vote_agents::DuplicatedVote", {"params": {"n": 2}}),
        ("split_brain::LastWriteWins", {}),
    ],
)
def test_workers_give_the_counts_and_traces_of_one_process(name, options, address):
    cls = example(name) if "::" in name else getattr(scale_models, name)
    alone = mcheck.verify(cls, **options | {"workers": None})
    shared = mcheck.verify(cls, scheduler=address, **options)
    assert (outline(shared), shared.verdict, shared.stopped) == (outline(alone), alone.verdict, alone.stopped)


def test_liveness_is_incomplete_until_one_process_resumes_the_workers_checkpoint(address, tmp_path):
    cls = scale_models.EarlyInstances
    assert mcheck.verify(cls, scheduler=address, max_depth=3, checkpoint=tmp_path).stopped
    shared = mcheck.verify(cls, scheduler=address, resume=tmp_path)
    assert (shared.verdict, shared.states, shared["arrives"].verdict) == ("incomplete", 7, "incomplete")
    with pytest.raises(ModelError, match="Resume it with --workers 2, or without workers"):
        mcheck.verify(cls, scheduler=address, workers=1, resume=tmp_path)
    assert_agrees(Model(cls), judge(Model(cls)), mcheck.verify(cls, keep_going=True, resume=tmp_path))


@pytest.mark.parametrize(("answered", "verdict"), [(True, "holds"), (False, "violated")])
def test_a_process_that_loops_is_judged_under_workers(answered, verdict, address):
    result = mcheck.verify(scale_models.Polling, {"answered": answered}, scheduler=address)
    assert result.verdict == result["no_deadlock"].verdict == verdict


def test_a_model_error_on_a_worker_names_the_users_line(address):
    with pytest.raises(ModelError, match=r"LateImpurity.up \(.*scale_models.py:\d+\) changes .*TOUCHED"):
        mcheck.verify(scale_models.LateImpurity, scheduler=address)
    assert scale_models.TOUCHED == []


def test_a_limit_on_a_worker_or_on_time_is_never_a_pass(address):
    assert mcheck.verify(scale_models.Grid, scheduler=address, max_memory="1M").stopped == "--max-memory 1M"
    assert mcheck.verify(scale_models.Grid, scheduler=address, max_seconds=0.5).stopped == "--max-seconds 0.5"


def test_workers_get_the_source_as_it_is_now_with_its_neighbours(address, tmp_path):
    (tmp_path / "sized.py").write_text(
        "from mcheck import *\nfrom scale_size import TOP\n"
        "class P(Protocol):\n    def __init__(self):\n        self.x = 0\n"
        "    @action\n    def up(self):\n        self.x = (self.x + 1) % TOP\n"
    )
    for top in (3, 12):
        (tmp_path / "scale_size.py").write_text(f"TOP = {top}\n")
        try:
            assert mcheck.verify(load(tmp_path / "sized.py", top).P, scheduler=address).states == top
        finally:
            del sys.modules["scale_size"]


@pytest.mark.parametrize("name", ["mcheck", "Python"])
def test_workers_of_another_version_are_refused(name, address, monkeypatch):
    monkeypatch.setitem(provenance.VERSIONS, name, "0.0")
    with pytest.raises(ModelError, match=rf"A worker has {name} .*, and this is 0\.0\."):
        mcheck.verify(scale_models.EarlyEvidence, scheduler=address)


def test_workers_take_up_another_builds_checkpoint_but_do_not_vouch_for_it(address, tmp_path, monkeypatch):
    cls, options = example("two_phase::TwoPhase"), {"params": {"n": 5}, "symmetry": False}
    mcheck.verify(cls, max_depth=4, checkpoint=tmp_path, scheduler=address, **options)
    as_another_build(monkeypatch)
    mcheck.verify(cls, max_depth=6, resume=tmp_path, scheduler=address, **options)
    saved = json.loads(next(tmp_path.glob("*/checkpoint.json")).read_text())["checkpoint"]
    assert (len(saved["levels"]), saved["versions"]["build"]) == (7, provenance.build_digest())
    assert mcheck.verify(cls, resume=tmp_path, **options).states == TWO_PHASE_STATES[5]


def test_another_builds_processes_resume_only_without_workers(address, tmp_path, monkeypatch):
    mcheck.verify(scale_models.Flipping, max_depth=3, checkpoint=tmp_path, scheduler=address)
    as_another_build(monkeypatch)
    with pytest.raises(ModelError, match="Resume it without workers"):
        mcheck.verify(scale_models.Flipping, resume=tmp_path, scheduler=address)
    assert mcheck.verify(scale_models.Flipping, resume=tmp_path).verdict == "violated"


def test_a_protocol_that_workers_cannot_import_is_refused():
    class Inner(Protocol):
        pass

    with pytest.raises(ModelError, match="Define it at the top level of a file"):
        mcheck.verify(Inner, workers=2)


def test_workers_end_when_mcheck_is_killed():
    child = start("verify", f"{MODELS}::Grid", "--workers=1")
    wait_for(lambda: psutil.Process(child.pid).children(), child)
    workers = psutil.Process(child.pid).children()
    child.kill()
    child.communicate()

    def is_over(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(is_over, workers)))


def test_a_killed_worker_gives_incomplete_and_its_checkpoint_resumes(tmp_path):
    grid = ("verify", f"{MODELS}::Grid", "--set=n=3", "--set=side=30")
    child = start(*grid, "--workers=2", "--checkpoint", tmp_path, "--checkpoint-seconds=0")
    wait_for(lambda: saved_levels(tmp_path) > 4, child)
    workers = psutil.Process(child.pid).children()
    max(workers, key=lambda worker: worker.create_time()).send_signal(signal.SIGKILL)
    status, result = finish(child)
    assert (status, result["verdict"], result["stopped"]) == (3, "incomplete", "a worker was lost")
    assert not any(worker.is_running() for worker in workers)
    status, result = finish(start(*grid, "--resume", tmp_path))
    assert (status, result["states"], result["transitions"]) == (0, 30**3, 3 * 29 * 30**2)
