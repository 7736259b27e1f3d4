"""Says which modules may keep, or read, something that mcheck cannot see. Any may, unless it is listed."""

from __future__ import annotations

import sys
from importlib.machinery import EXTENSION_SUFFIXES

from mcheck._runtime.origins import REPORTERS, module_origin

# These compute from their arguments alone, or mcheck itself runs or refuses all else that they do.
_SELF_CONTAINED = frozenset(
    {"builtins", "future__", "abc", "types", "typing", "typing_extensions", "enum", "dataclasses", "numbers"}
    | {"collections", "collections_abc", "itertools", "functools", "operator", "heapq", "bisect", "array"}
    | {"copy", "contextlib", "math", "cmath", "fractions", "string", "textwrap", "re", "struct", "json"}
    | {"hashlib", "base64", "binascii", "zlib", "asyncio", "threading", "thread", "queue", "mcheck"}
)
_BETTER_KNOWN_AS = {"posix": "os", "posixpath": "os", "genericpath": "os"}


def unseen_library(module_name: object) -> str | None:
    """What a result calls this module's library, unless it is the user's source or hides nothing."""
    package = str(module_name).partition(".")[0]
    module = sys.modules.get(str(module_name)) or sys.modules.get(package)
    if module is None:
        return None
    if module_origin(module) == "user":
        is_extension = str(vars(module).get("__file__")).endswith(tuple(EXTENSION_SUFFIXES))
        return str(module_name) if is_extension else None
    name = _BETTER_KNOWN_AS.get(package, package.lstrip("_"))
    return None if name in _SELF_CONTAINED or name in REPORTERS else name
