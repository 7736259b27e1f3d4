"""Nothing in a result follows the order of Python's sets."""

import json
import os
import subprocess
import sys

from reference import PROTOCOLS

VERIFY = """
import dataclasses, json, runpy, sys
import mcheck

results = []
for target in sys.argv[2:]:
    file, name = target.split("::")
    result = mcheck.verify(runpy.run_path(file)[name], keep_going=True, threads=int(sys.argv[1]))
    results.append(dataclasses.replace(result, seconds=0, python_calls=0))
print(json.dumps(results, default=vars))
"""
TARGETS = [
    "majority_vote.py::HighestRound",
    "two_phase.py::EagerCommit",
    "paxos.py::BreaksPromise",
    "allocator.py::Bundles",
    "dining_philosophers.py::LeftForkFirst",
]


def test_results_and_traces_are_the_same_for_every_hash_seed_and_thread_count():
    runs = [
        subprocess.Popen(
            [sys.executable, "-c", VERIFY, str(threads), *TARGETS],
            cwd=PROTOCOLS,
            env=os.environ | {"PYTHONHASHSEED": str(seed)},
            stdout=subprocess.PIPE,
        )
        for seed, threads in ((0, 1), (1, 1), (2, 4))
    ]
    first, *others = [json.loads(run.communicate()[0]) for run in runs]
    assert [result["verdict"] for result in first] == ["violated"] * len(TARGETS)
    assert others == [first, first]
