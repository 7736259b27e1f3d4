import json
import re
from pathlib import Path

import networkx
import numpy
import pytest

from mcheck import ModelError, Protocol, Symmetric, action, state_graph


def test_every_format_has_the_chain_of_states_with_its_marks(mcheck, write):
    write()
    outputs = ["-o", "g.svg", "-o", "g.dot", "-o", "g.graphml", "-o", "g.npz"]
    run = mcheck("graph", "p.py", "--set", "top=5", *outputs)
    assert run.exit_code == 0 and "6 states, 5 edges" in run.stdout
    marks = re.findall(r'class="node ?([^"]*)"', Path("g.svg").read_text())
    assert marks == ["initial", "", "", "", "violating", "end violating"]
    assert Path("g.dot").read_text().count(" -> ") == 5 and "top = " not in Path("g.dot").read_text()
    network = networkx.read_graphml("g.graphml")
    assert [json.loads(state)["x"] for _, state in network.nodes(data="state")] == list(range(6))
    arrays = numpy.load("g.npz", allow_pickle=False)
    assert (list(arrays["indices"]), list(arrays["labels"])) == ([1, 2, 3, 4, 5], ["up"])
    assert list(arrays["violating"].nonzero()[0]) == [4, 5]


def test_too_large_a_picture_is_refused_with_a_depth_that_fits(mcheck, write, monkeypatch):
    monkeypatch.setattr("mcheck._report.export.graphs.MOST_DRAWN", 4)
    write()
    run = mcheck("graph", "p.py", "--set", f"top={10**9}", "-o", "g.svg")
    assert run.exit_code == 2 and "--max-depth 3 (4 states)" in run.stderr and not Path("g.svg").exists()
    assert mcheck("graph", "p.py", "--set", f"top={10**9}", "-o", "g.svg", "--max-depth", "3").exit_code == 0
    assert mcheck("graph", "p.py", "--set", "top=9", "-o", "g.npz", "--max-states", "3").exit_code == 3


class Lamps(Protocol):
    def __init__(self):
        self.on = dict.fromkeys(Symmetric("lamp", 3), False)

    @action(lamp=lambda s: s.on)
    def light(self, lamp):
        self.on[lamp] = True


def test_the_graph_from_python_is_a_cube_without_symmetry():
    cube = state_graph(Lamps, no_symmetry=True).to_networkx()
    assert networkx.is_isomorphic(networkx.Graph(cube), networkx.hypercube_graph(3))
    with pytest.raises(ModelError, match="no effect"):
        state_graph(Lamps, profile=True)


def test_the_profile_lists_each_step_and_property(mcheck, write):
    write()
    text = mcheck("verify", "p.py", "--profile").stdout
    assert "Python calls" in text and re.search(r"Counter\.up +\d+ +0 +3 ", text) and "Counter.small" in text
