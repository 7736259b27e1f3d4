"""Has the audits of order cover the sets that a library makes for itself, and walks in code with no hooks.

A recorded run leaves them in Python's own order, so that real objects can follow a counterexample.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from operator import itemgetter
from typing import Any

from mcheck._engines.graph.tracking.trials import Execution
from mcheck._native import arrange_sets
from mcheck._runtime.execution import current
from mcheck._runtime.origins import author, package_of, trusted_packages
from mcheck._runtime.patching import Patches
from mcheck._values.external.libraries import unseen_library
from mcheck._values.loose import raw


def _has_one_place(member: Any) -> bool:
    """Whether its hash is the same in every run of Python."""
    kind = type(member)
    return all(map(_has_one_place, member)) if kind is tuple else kind in (int, bool, float)


def _walk(held: Any, table: Iterator[Any]) -> Iterator[Any]:
    """The real iterator keeps step, so that it raises as usual if the set changes meanwhile."""
    caller = sys._getframe().f_back
    if caller is None or author(caller.f_code, caller.f_globals) in ("mcheck", "user"):
        return table
    run, package = current.get(), package_of(caller)
    if not isinstance(run, Execution) or package in trusted_packages or not unseen_library(package):
        return table
    members = list(raw(held))
    if all(map(_has_one_place, members)):
        return table
    varied = run.vary(members, False, which=frozenset(map(hash, members)))
    return table if varied is members else map(itemgetter(1), zip(table, varied, strict=False))


@contextmanager
def _arranged() -> Iterator[None]:
    earlier = arrange_sets(_walk, True)
    try:
        yield
    finally:
        arrange_sets(earlier)


library_sets = Patches()
library_sets.add(_arranged)
