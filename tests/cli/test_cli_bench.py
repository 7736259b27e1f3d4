import json
import re
from pathlib import Path

import pytest

from mcheck import verify
from mcheck._cli.comparing.isolated import attempt, measure_while_quick
from mcheck._engines.options import Options
from mcheck._loader import load
from mcheck._results.tracefile import Counterexample

# Two people, each idle, looking or inside: all 3 * 3 pairs are reachable, and 8 once entering is checked.
LOCK = """\
from mcheck import Protocol, action, invariant, require, sometimes


class Lock(Protocol, violates="exclusive"):
    def __init__(self, room=2):
        self.room = room
        self.at = {"ann": "idle", "bob": "idle"}

    @action(who=("ann", "bob"))
    def look(self, who):
        require(self.at[who] == "idle" and "inside" not in self.at.values())
        self.at[who] = "looked"

    @action(who=("ann", "bob"))
    def enter(self, who):
        require(self.at[who] == "looked" and list(self.at.values()).count("inside") < self.room)
        self.at[who] = "inside"

    @invariant
    def exclusive(self):
        return list(self.at.values()).count("inside") <= 1

    @sometimes
    def used(self):
        return "inside" in self.at.values()


class Fixed(Lock):
    def enter(self, who):
        require("inside" not in self.at.values())
        super().enter(who)


class Shut(Lock):
    def enter(self, who):
        require(False)


class Same(Lock): ...
"""


def test_the_table_the_blocked_counterexamples_and_the_warning(mcheck, write):
    write("p.py", LOCK)
    run = mcheck("bench", "p.py")
    assert run.exit_code == 0
    assert [re.split(r"  +", line)[:4] for line in run.stdout.splitlines()[:5]] == [
        ["variant", "exclusive", "used", "states"],
        ["Lock", "violated in 4 steps", "holds", "9"],
        ["Fixed", "holds", "holds", "8"],
        ["Shut", "holds", "never reached", "4"],
        ["Same", "violated in 4 steps", "holds", "9"],
    ]
    assert re.findall(r"(?m)^  (\w.*)(?:\n    (at step \d))?", run.stdout)[:3] == [
        ("blocked by Fixed", "at step 4"),
        ("blocked by Shut", "at step 3"),
        ("not blocked by Same", ""),
    ]
    [warning] = re.findall("warning: .*", run.stdout)
    assert "holds in Shut" in warning and "used is never reached and enter never fires" in warning


def test_a_variant_that_raises_is_not_said_to_block_a_counterexample(write):
    write("p.py", LOCK, after="\nclass Raises(Lock):\n    def enter(self, who):\n        raise KeyError\n")
    example = Counterexample.of(result := verify(load("p.py::Lock").classes[0]), result["exclusive"])
    [tried] = attempt("p.py::Raises", [("Raises", {}, example)], unconfined=False)
    assert (tried.blocked, tried.step, tried.reason) == (None, 3, "it raises KeyError")


VARIATIONS = """
class Renamed(Lock):
    enter = None

    @action(who=("ann", "bob"))
    def go_in(self, who):
        Lock.enter(self, who)


class Alone(Lock):
    @action(who=("ann",))
    def look(self, who):
        Lock.look(self, who)


class Guarded(Lock):
    @action(who=lambda s: [who for who in s.at if set(s.at.values()) == {"idle"}])
    def look(self, who):
        Lock.look(self, who)
"""


def test_lacking_a_step_is_told_from_blocking_it(mcheck, write):
    write("p.py", LOCK, after=VARIATIONS)
    example = Counterexample.of(result := verify(load("p.py::Lock").classes[0]), result["exclusive"])
    outcomes = {
        name: (tried.blocked, tried.lacks_step)
        for name in ("Renamed", "Alone", "Guarded", "Shut")
        for tried in attempt(f"p.py::{name}", [(name, {}, example)], unconfined=False)
    }
    assert outcomes == {
        "Renamed": (None, True),
        "Alone": (None, True),
        "Guarded": (True, False),
        "Shut": (True, False),
    }
    text = mcheck("bench", "p.py::Lock", "p.py::Renamed").stdout
    assert "a step is missing from Renamed\n    at step 3: Renamed has no step named enter" in text
    assert "blocked" not in text


def test_a_long_sweep_is_banded_and_a_run_that_dies_takes_no_other_with_it(mcheck, write):
    write(replace=("self.top = top", "self.top = top if top != 18 else __import__('os')._exit(9)"))
    run = mcheck("bench", "p.py", "--sweep", "top=1..9,11..22")
    assert [re.split(r"  +", line)[:3] for line in run.stdout.splitlines()[1:6]] == [
        ["Counter(top=1..3)", "holds", "2 to 4"],
        ["Counter(top=4..9,11..17)", "violated in 4 steps", "5 to 18"],
        ["Counter(top=18)", "error", "-"],
        ["Counter(top=19..22)", "violated in 4 steps", "20 to 23"],
        [""],
    ]
    assert "  blocked by Counter(top=1..3)\n" in run.stdout
    assert "not blocked by Counter(top=5..9,11..17,19..22)" in run.stdout


def test_a_run_that_is_cut_short_in_a_shared_process_is_left_to_run_alone(write):
    write()
    runs = [("endless", {"top": 10**12}), ("small", {"top": 1})]
    batch = measure_while_quick("p.py::Counter", runs, Options(keep_going=True, max_seconds=0.05))
    assert batch == ([], False)


def test_a_sweep_warns_where_a_violation_vanishes_with_the_work(mcheck, write):
    write("p.py", LOCK)
    for target in ("p.py::Lock", "p.py::Same"):  # a control, which skips the @sometimes, and not one
        [warning] = re.findall("warning: .*", mcheck("verify", target, "--sweep", "room=0,2").stdout)
        assert "exclusive holds with room=0," in warning and "used is never reached" in warning
        assert warning.endswith("unlike with room=2.")
    # With room for one it is used and exclusive, so doing less is not what removes the violation.
    assert "warning" not in mcheck("verify", "p.py::Same", "--sweep", "room=0..2").stdout


def test_a_baseline_fails_only_when_something_is_worse(mcheck, write):
    write("p.py", LOCK, before="print('noise')\n")
    saved = mcheck("bench", "p.py::Fixed", "--json", "--repeat", "2").stdout
    [variant] = json.loads(saved)["variants"]
    assert 2**20 < variant["memory"]["min"] <= variant["memory"]["median"] <= variant["memory"]["max"]
    Path("base.json").write_text(saved, "utf-16")
    assert mcheck("bench", "p.py::Fixed", "--baseline", "base.json").exit_code == 0
    write("p.py", LOCK, replace=('require("inside" not in self.at.values())', "pass"))
    run = mcheck("bench", "p.py::Fixed", "--baseline", "base.json", "--markdown")
    assert run.exit_code == 1 and "Fixed: exclusive held, and is now violated" in run.stdout
    assert run.stdout.startswith("| variant | exclusive |")


def test_a_variant_that_dies_or_is_cut_short_leaves_the_others(mcheck, write):
    dies = "\nclass Dies(Counter):\n    def __init__(self):\n        import os; os._exit(9)\n"
    write(after=dies)
    run = mcheck("bench", "p.py", "--max-depth", "1")
    assert run.exit_code == 2 and "Dies" in run.stderr
    assert re.search(r"Counter +undecided +2\+.*\nDies +error", run.stdout)


def test_a_plot_has_a_line_for_each_class(mcheck, write):
    pytest.importorskip("matplotlib", reason="the plot extra is not installed")
    write()
    assert mcheck("bench", "p.py", "--sweep", "top=1,2", "--plot", "g.svg").exit_code == 0
    assert {"Counter", "top", "states"} <= set(re.findall(r">([^<]+)</text>", Path("g.svg").read_text()))


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("--plot g.svg", "needs --sweep"),
        ("--sweep top=1,2 --plot g.gif", ".svg, .png or .pdf"),
        ("--baseline p.py", "not the JSON of mcheck bench"),
        ("--baseline none.json", "No such file"),
        ("--json --markdown", "Keep one"),
    ],
)
def test_a_wrong_call_is_refused_before_any_run(mcheck, write, args, words):
    write()
    run = mcheck("bench", "p.py", *args.split())
    assert (run.exit_code, run.stdout) == (2, "") and words in run.stderr


def test_a_formula_that_holds_for_want_of_its_premise_is_marked(mcheck, write):
    write(
        before="from mcheck import ltl\n",
        after="\n    f = ltl.leads_to(lambda s: s.x == 9, lambda s: False)\n",
    )
    shown = mcheck("bench", "p.py").stdout
    assert "holds vacuously" in shown and "is never true" in shown
