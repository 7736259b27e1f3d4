"""Whatever real threads can make of calls into the standard library, a scenario finds too."""

import os
import random
import socket
import subprocess

import pytest
from reference import real_threads
from standard_programs import MODULES, generate
from trials import attempt, confined, imported

import mcheck

SEEDS = range(max(1, round(5 * float(os.environ.get("MCHECK_EXAMPLES", "1")))))

PROGRAM = """\
import {modules}
from mcheck import Scenario, at_end, process
from standard_programs import finished, on_threads

THREADS = [{threads}]


class Program(Scenario, preemptions=None, violates={properties}):
    @process
    def main(self):
        self.outcome = on_threads(THREADS, {names})
"""
PROPERTY = """
    @at_end
    def {name}(self):
        return self.outcome != {outcome!r}
"""


def assert_all_are_found(folder, calls, names, outcomes):
    """Each outcome has a property that says that it never comes about, which has to be violated."""
    denied = {f"never_{number}": outcome for number, outcome in enumerate(outcomes)}
    text = PROGRAM.format(
        modules=", ".join(MODULES.split()),
        threads="".join(f"\n    lambda s: finished({call})," for call in calls),
        properties=tuple(denied),
        names=names,
    )
    text += "".join(PROPERTY.format(name=name, outcome=outcome) for name, outcome in denied.items())
    with imported(folder / "drawn_program.py", text) as module:
        result = mcheck.verify(module.Program, max_seconds=60)
    missed = {
        each: result[name].verdict for name, each in denied.items() if result[name].verdict != "violated"
    }
    assert not missed, f"{calls} after {result.executions} executions, assuming {result.assumed}"
    assert not [note for note in result.notes if "bug in mcheck" in note], calls


@pytest.mark.parametrize("seed", SEEDS)
def test_every_outcome_on_real_threads_is_found(seed, tmp_path, record_property):
    if os.environ.get("MCHECK_RANDOM"):
        seed = random.getrandbits(32)
    calls, names, outcomes = confined(generate, real_threads.run, seed)
    record_property("calls", calls)
    record_property("outcomes", len(outcomes))
    assert_all_are_found(tmp_path, calls, names, outcomes)


@pytest.mark.slow
def test_a_generator_is_found_running_after_one_member_has_gone(tmp_path):
    calls = ["statistics.stdev(s.doubles)", "s.recent.extend(s.doubles)"]
    outcome = "list(list(ValueError, None), list(deque(2, 2, 4), generator(None)))"
    assert_all_are_found(tmp_path, calls, ["recent", "doubles"], [outcome])


def test_an_outcome_that_is_not_found_fails_the_comparison(tmp_path):
    with pytest.raises(AssertionError, match="executions"):
        assert_all_are_found(tmp_path, ["s.numbers.pop()"], [], ["list(list(7), list())"])


def test_the_runner_pauses_inside_a_function():
    def total(seed):
        box = [0]

        def add():
            box[0] = abs(box[0]) + 1

        real_threads.run([add, add], seed)
        return box[0]

    assert any(total(seed) == 1 for seed in range(2000))


def test_a_trial_cannot_reach_files_processes_or_the_network(tmp_path):
    harms = [(tmp_path / "made").touch, tmp_path.rmdir, socket.socket]
    harms.append(lambda: subprocess.run(["true"]))
    assert confined(lambda: set(map(attempt, harms))) == {PermissionError}
    assert not list(tmp_path.iterdir())
