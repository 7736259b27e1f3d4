import json
import subprocess
import sys
from pathlib import Path

import pytest
from scale_support import MODELS, saved_levels

from mcheck._engines import limits

# A child's ru_maxrss begins at its parent's, so the child reads its own high-water mark.
PEAK = """
import atexit, sys
status = lambda: open("/proc/self/status").read()
atexit.register(lambda: print(status().split("VmHWM:")[1].split()[0], file=sys.stderr))
from mcheck._cli import main
main()
"""


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads /proc")
@pytest.mark.parametrize(("name", "grows"), [("Grid", "at"), ("Hoarder", "serial")])
def test_the_process_stays_within_a_tenth_of_max_memory_and_saves_its_work(name, grows, tmp_path):
    command = ["verify", f"{MODELS}::{name}", "--max-memory=100M", f"--checkpoint={tmp_path}", "--json"]
    done = subprocess.run([sys.executable, "-c", PEAK, *command], capture_output=True, text=True, timeout=180)
    (result,) = json.loads(done.stdout)["results"]
    assert (done.returncode, result["verdict"], result["stopped"]) == (3, "incomplete", "--max-memory 100M")
    assert 70 < int(done.stderr) / 1024 < 110
    notes = "\n".join(result["notes"])
    assert f"no violation within {result['depth']:,} steps" in notes
    assert "levels were growing" in notes
    assert f"the most values are in {grows}" in notes
    assert saved_levels(tmp_path) == result["depth"] + 1


def test_the_default_is_most_of_the_tightest_cgroup(tmp_path, monkeypatch):
    for name, text in {"loose": "max\n", "tight": f"{500 << 20}\n"}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(
        limits, "_cgroup_limits", lambda: [tmp_path / n for n in ("loose", "tight", "absent")]
    )
    assert limits.available() == 400 << 20
