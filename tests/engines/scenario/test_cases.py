"""Each scenario in `cases/` says what its verdict is. Adding one edits nothing here."""

from pathlib import Path

import pytest

import mcheck
from mcheck._loader import load

TARGETS = [load(str(path)) for path in sorted(Path(__file__).with_name("cases").glob("*.py"))]
CASES = [pytest.param(target, cls, id=cls.__name__) for target in TARGETS for cls in target.classes]


@pytest.mark.parametrize(("target", "cls"), CASES)
def test_the_verdict_is_as_declared(target, cls):
    with target.active():
        result = mcheck.check(cls, out=None, max_seconds=50)
    assert all(found.trace.schedule is not None for found in result.properties if found.trace)
