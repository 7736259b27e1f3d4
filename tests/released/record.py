"""Records what a release of mcheck writes, for `test_released.py` to read in every later version.

Make a folder here that is named for the release, with the last release's `with_*.py` and any new protocols
in it. Then run this file with a Python that has that release installed, and not this checkout:

    python tests/released/record.py

Nothing in the folder of a release changes afterwards.
"""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import mcheck

# The depth at which each search is cut.
CUTS = {
    "with_actions": {"Turns": 2, "Witnessed": 4, "Values": 3, "Patched": 2, "Shaped": 5},
    "with_agents": {"Vote": 4, "Crashes": 4, "Snoop": 3},
    "with_processes": {"Retries": 4, "Editors": 4, "Spin": 4, "Awaits": 3, "Tasks": 3},
    "with_formulas": {"Supervisor": 2, "Backlog": 4, "Retrying": 2},
}
FINISHED = {"with_actions": ["Turns"], "with_processes": ["Spin"]}
TRACED = {
    "with_actions": ["Turns", "Witnessed"],
    "with_agents": ["Vote", "Crashes"],
    "with_processes": ["Retries", "Editors", "Spin", "Tasks"],
    "with_formulas": ["Supervisor", "Retrying"],
}


def record_checkpoints():
    """Gives what the release found in each search that it ran unbroken."""
    unbroken = {}
    for module, cuts in CUTS.items():
        for name, depth in cuts.items():
            cls = getattr(importlib.import_module(module), name)
            result = mcheck.verify(cls, keep_going=True, max_depth=depth, checkpoint="cut", threads=1)
            assert any("--resume" in note for note in result.notes), result.notes
            saving = {"checkpoint": "finished"} if name in FINISHED.get(module, ()) else {}
            result = mcheck.verify(cls, keep_going=True, threads=1, **saving)
            unbroken[f"{module}.{name}"] = {
                "counts": [result.states, result.transitions, result.depth, result.schedules],
                "verdicts": {found.name: found.verdict for found in result.properties},
            }
    for lock in Path().glob("*/*/lock"):
        lock.unlink()
    return unbroken


def record_traces():
    targets = [f"{module}.py::{name}" for module, names in TRACED.items() for name in names]
    targets.append("with_scenarios.py")
    command = [sys.executable, "-B", "-m", "mcheck", "verify", *targets, "--keep-going", "--out=traces"]
    assert subprocess.run(command, stdout=subprocess.DEVNULL).returncode == 1
    for file in Path("traces").iterdir():
        if file.suffix != ".json":
            file.unlink()
        else:  # tracebacks name the folders of the machine that made them
            file.write_text(file.read_text().replace(os.getcwd() + os.sep, "").replace(sys.base_prefix, ""))


if __name__ == "__main__":
    os.chdir(Path(__file__).with_name(mcheck.__version__))
    sys.path.insert(0, os.getcwd())
    sys.dont_write_bytecode = True
    Path("unbroken.json").write_text(json.dumps(record_checkpoints(), indent=1) + "\n")
    record_traces()
