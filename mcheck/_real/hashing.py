"""Makes fresh objects that hash by address come in the same order in every set.

A `choose` in a loop over such a set means something else each time that `__init__` is run again. Python
promises nothing about those hashes, so when a schedule cannot be repeated it is tried with steady ones.
"""

from __future__ import annotations

import gc
from typing import Any

from mcheck._runtime.patching import Patches
from mcheck._runtime.references import reachable
from mcheck._values.codec import Codec


def steady_hashes(codec: Codec) -> Patches | None:
    """For the user's classes that the codec has met, if any hashes by address."""
    known: list[Any] = [cls for cls, info in codec.classes.items() if info.is_users]
    classes = [cls for cls in known if cls.__hash__ is object.__hash__]
    if not classes:
        return None
    # Those that exist may be in sets already.
    family = list(reachable(classes, type.__subclasses__))
    older = {id(obj): obj for obj in gc.get_referrers(*family) if type(obj) in family}
    patches = Patches()
    for cls in classes:
        patches.replace(cls, "__hash__", lambda obj: object.__hash__(obj) if id(obj) in older else 0)
    return patches
