"""The scenarios in `protocols/` that need no framework are as they say."""

from pathlib import Path

import pytest

import mcheck
from mcheck._loader import load

FOLDER = Path(__file__).parents[3] / "protocols" / "scenarios"
WITH_FRAMEWORKS = ("langgraph_payment", "orchestrator")


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({path.stem for path in FOLDER.glob("*.py")} - {*WITH_FRAMEWORKS}))
def test_the_bug_is_found_and_its_fix_holds(name):
    target = load(str(FOLDER / f"{name}.py"))
    with target.active():
        assert [mcheck.check(cls, out=None).verdict for cls in target.classes] == ["holds", "violated"]
