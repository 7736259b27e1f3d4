import datetime
import math
import os
import re
import time
from time import time as now
from types import SimpleNamespace

import pytest

from mcheck._runtime.patching import Patches

# One function for each of C's calling conventions, and methods of objects that exist already.
CALLS = [
    (time.get_clock_info, ("time",), {}),
    (os.getppid, (), {}),
    (math.sqrt, (4,), {}),
    (math.gcd, (4, 6), {}),
    (math.isclose, (1, 2), {"abs_tol": 3}),
    (datetime.datetime(2020, 1, 2).isoformat, (), {"sep": " "}),
    (re.compile("a").sub, ("b", "aa"), {"count": 1}),
]


@pytest.mark.parametrize(("function", "args", "keywords"), CALLS, ids=[call[0].__name__ for call in CALLS])
def test_a_handler_is_given_the_original_and_the_arguments(function, args, keywords):
    expected, seen, patches = function(*args, **keywords), [], Patches()

    def handler(original, *given, **named):
        seen.append((original.__self__, given, named))
        return original(*given, **named)

    patches.intercept(function, handler)
    with patches:
        answer = function(*args, **keywords)
    assert answer == expected == function(*args, **keywords)
    assert seen == [(function.__self__, args, keywords)]


def test_patches_last_until_their_last_user_leaves():
    holder, patches = SimpleNamespace(old=1), Patches()
    patches.replace(holder, "old", 2)
    patches.replace(holder, "new", 3)
    patches.intercept(time.time, lambda _: -1.0)
    with patches:
        with patches:
            pass
        inside = (dict(vars(holder)), now())
    assert inside == ({"old": 2, "new": 3}, -1.0)
    assert vars(holder) == {"old": 1} and now() > 0


def test_only_built_ins_can_be_intercepted():
    patches = Patches()
    patches.intercept(os.path.join, print)
    with pytest.raises(TypeError, match="built-in"), patches:
        pass
