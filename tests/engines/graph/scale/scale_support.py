import json
import os
import subprocess
import sys
import time
from pathlib import Path

from reference import PROTOCOLS, load

from mcheck._engines.graph.checkpoints import checkpoint

MODELS = Path(__file__).with_name("scale_models.py")
TWO_PHASE = f"{PROTOCOLS / 'two_phase.py'}::TwoPhase"
TWO_PHASE_STATES = {3: 288, 5: 8_832, 6: 50_816, 7: 296_448}  # SPIN and TLC, on bench/peers/two_phase


def example(name):
    file, _, cls = name.partition("::")
    return getattr(load(PROTOCOLS / f"{file}.py"), cls)


def outline(result, liveness=True):
    """All of a result that may not depend on how the search was divided."""
    properties = [
        (
            p.name,
            p.verdict,
            p.worst_case,
            p.trace and ([(s.action, s.args) for s in p.trace.steps], p.trace.loop),
        )
        for p in result.properties
        if liveness or p.kind != "eventually"
    ]
    return result.states, result.transitions, result.depth, result.symmetry, result.never_fired, properties


def as_another_build(monkeypatch):
    """From now on, what was saved so far seems to be from other source code of mcheck's."""
    monkeypatch.setattr(checkpoint, "build_digest", lambda: "another")


def start(*args, env=None):
    """`mcheck ... --json` in a child."""
    return subprocess.Popen(
        [sys.executable, "-m", "mcheck", *map(str, args), "--json"],
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(child):
    """Its exit status and its first result."""
    try:
        out, err = child.communicate(timeout=180)
    finally:
        child.kill()
    results = json.loads(out)["results"] if out else []
    assert results, err
    return child.returncode, results[0]


def wait_for(condition, child=None):
    deadline = time.monotonic() + 120
    while not condition():
        assert child is None or child.poll() is None, child.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def saved_levels(folder):
    """How many levels the checkpoint in a folder has."""
    found = list(Path(folder).glob("*/checkpoint.json"))
    return len(json.loads(found[0].read_text())["checkpoint"]["levels"]) if found else 0
