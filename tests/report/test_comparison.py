import dataclasses
import re

import pytest
import samples

from mcheck._report.common.paint import PLAIN
from mcheck._report.comparison import baseline
from mcheck._report.comparison import tables as comparison_text
from mcheck._report.comparison.data import Comparison, Variant, document
from mcheck._report.comparison.plot import plot
from mcheck._report.web.notebook import result_html
from mcheck._results.result import PropertyResult


def variant(*properties, name="P", violates=(), bases=(), **fields):
    return Variant(
        name, "p.py", name, {}, [], violates, frozenset(bases), samples.result(*properties, **fields)
    )


def bound(verdict, worst=None, name="done"):
    return PropertyResult(name, "eventually", verdict, worst)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (variant(bound("holds", 4)), variant(bound("holds", 4)), None),
        (variant(bound("holds", 4)), variant(bound("holds", 3)), None),
        (variant(bound("violated")), variant(bound("holds", 9)), None),
        (variant(bound("violated")), variant(bound("violated")), None),
        (variant(bound("holds", 4)), variant(bound("holds", 5)), "rose from 4 to 5"),
        (variant(bound("violated", 9)), variant(bound("violated")), "no bound"),
        (variant(bound("holds")), variant(bound("incomplete")), "now undecided"),
        (variant(bound("incomplete")), variant(bound("violated")), "now violated"),
        (variant(bound("holds")), variant(bound("holds", name="other")), "now gone"),
        (variant(bound("holds")), variant(bound("holds"), bound("violated", name="new")), "new is violated"),
        (variant(bound("holds")), variant(bound("holds"), name="Q"), "P was not run"),
        (variant(bound("violated")), variant(bound("holds"), violates=("done",)), "no longer"),
    ],
)
def test_what_counts_as_worse_than_a_baseline(tmp_path, old, new, words):
    (file := tmp_path / "base.json").write_text(document(Comparison([old])))
    found = baseline.regressions(baseline.load(str(file)), Comparison([new]))
    assert [words in line for line in found] == [True] if words else found == []


def test_a_missing_action_is_a_loss_only_in_a_subclass_of_the_original():
    broken = variant(samples.commit(), name="Broken", fired=["rush"])
    holds = PropertyResult("consistent", "invariant", "holds")
    assert Comparison([broken, variant(holds)]).warnings() == []
    [warning] = Comparison([broken, variant(holds, bases=["Broken"])]).warnings()
    assert "rush was removed" in warning


def test_a_wide_table_is_turned_and_markdown_keeps_text_as_text():
    wide = Comparison([variant(*(bound("holds", name=f"property_{n}") for n in range(9)), name="<b>|_a_")])
    assert len(comparison_text.text(wide, PLAIN, 200).splitlines()) == 2
    assert len(comparison_text.text(wide, PLAIN, 80).splitlines()) == 1 + 9 + 3
    assert r"| \<b\>\|\_a\_ |" in comparison_text.markdown(wide)


def swept(name, values):
    one = variant(bound("holds", 4), name=name)
    return [dataclasses.replace(one, params={"n": value}, swept=["n"]) for value in values]


def test_a_short_sweep_keeps_its_rows_and_the_json_has_every_run():
    comparison = Comparison([*swept("Few", range(2)), *swept("Many", range(9))])
    rows = comparison_text.text(comparison, PLAIN, 200).splitlines()[1:]
    assert [row.split()[0] for row in rows] == ["Few(n=0)", "Few(n=1)", "Many(n=0..8)"]
    assert document(comparison).count('"label"') == 11


def test_equal_lines_of_a_plot_are_drawn_ever_narrower():
    pytest.importorskip("matplotlib", reason="the plot extra is not installed")
    svg = plot(Comparison([one for name in "ABC" for one in swept(name, range(3))]), "n", "svg").decode()
    widths = re.findall(r'clip-path="[^"]*" style="fill: none; stroke: #\w+; stroke-width: ([\d.]+)', svg)
    assert widths[:3] == ["7.5", "4.5", "1.5"]


def test_a_notebook_gets_the_report_and_a_picture_with_text_as_text():
    result = samples.result(samples.saying("<script>\x1b[7m"))
    assert result._repr_html_() == (shown := result_html(result))
    assert "&lt;script&gt;" in shown and "<script>" not in shown and "\x1b" not in shown
    assert shown.count("<img ") == 1
