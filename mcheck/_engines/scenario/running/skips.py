"""The exceptions by which a test skips itself."""

from __future__ import annotations

import sys

from mcheck._results.result import Skip


def skip_behind(error: BaseException) -> Skip | None:
    """What a test framework would take an exception for, if it is one of those that skip a test."""
    if isinstance(error, BaseExceptionGroup):  # as from a task group
        skips = list(map(skip_behind, error.exceptions))
        return skips[0] if all(skips) else None
    if pytest := sys.modules.get("_pytest.outcomes"):
        if isinstance(error, pytest.Skipped):
            return Skip("pytest.skip", str(error.msg))
        if isinstance(error, pytest.XFailed):
            return Skip("pytest.xfail", str(error.msg))
    if (hypothesis := sys.modules.get("hypothesis.errors")) and isinstance(
        error, hypothesis.UnsatisfiedAssumption
    ):
        return Skip("hypothesis.reject", "")
    unittest = sys.modules.get("unittest.case")
    return (
        Skip("unittest.SkipTest", str(error)) if unittest and isinstance(error, unittest.SkipTest) else None
    )
