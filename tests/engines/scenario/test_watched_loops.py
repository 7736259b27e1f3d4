"""Looking at a loop's locals, to see whether it only waits, leaves them as they were."""

import importlib
import textwrap

import pytest

import mcheck

# The loop outlasts the timer that starts to look for a library's spin.
MODULE = "total = 3\nfor _ in range(50_000_000):\n    pass\n"
CLASS = "class Slow:\n" + textwrap.indent(MODULE, "    ") + "total = Slow.total\n"


@pytest.mark.slow
@pytest.mark.parametrize("body", [MODULE, CLASS], ids=["module", "class"])
def test_a_library_that_is_slow_to_import_keeps_its_names(body, tmp_path, monkeypatch):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "slow_library.py").write_text(body)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")

    @mcheck.scenario
    def imports():
        assert importlib.import_module("slow_library").total == 3

    assert mcheck.verify(imports).verdict == "holds"


def test_what_locals_gave_keeps_its_entries():
    @mcheck.scenario
    def remembers():
        kept, total = 3, 0
        names = locals()
        while total < kept:
            total += 1
        assert names["kept"] == 3

    assert mcheck.verify(remembers).verdict == "holds"
