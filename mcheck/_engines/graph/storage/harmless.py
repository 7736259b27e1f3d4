"""What a state that comes from a file may name.

Building a state calls the classes and functions in it, so a forged checkpoint must not get to name
`os.system`, `subprocess.Popen` or `getattr`.
"""

from __future__ import annotations

import enum
from types import CodeType, ModuleType
from typing import Any

from mcheck._runtime.origins import is_standard_module, is_users_module, origin
from mcheck._runtime.stored import stored_name
from mcheck._spec.capture import captures

# Parts of Python whose classes, and whose functions, only make values.
_CLASSES = frozenset(
    "array asyncio.locks asyncio.queues builtins collections datetime decimal fractions functools graphlib "  # noqa: SIM905
    "ipaddress itertools operator pathlib pathlib._local queue random re threading time types urllib.parse "
    "uuid zoneinfo".split()
)
_FUNCTIONS = frozenset("array bisect cmath copyreg heapq math operator statistics".split())  # noqa: SIM905
_ALSO = frozenset("abs all any chr divmod hex iter len max min ord pow repr round sorted sum".split())  # noqa: SIM905
_NEVER = ("attrgetter", "methodcaller", "code", "function", "module")


def is_harmless(obj: Any, root: str, own: str) -> bool:
    """`root` is the module from which the object was reached, and `own` is the protocol's."""
    if isinstance(obj, enum.Enum | enum.EnumType) or stored_name(obj):
        return True
    if isinstance(obj, CodeType):
        return origin(obj.co_filename) != "standard"
    if isinstance(obj, ModuleType):
        return is_users_module(obj.__name__) or obj.__name__ in _FUNCTIONS
    if not callable(obj):
        return not is_standard_module(root) or obj is Ellipsis or obj is NotImplemented
    home, name = str(getattr(obj, "__module__", None)), getattr(obj, "__name__", "")
    if type(obj).__module__ == "typing" or (isinstance(obj, type) and home == "collections.abc"):
        return True  # part of an annotation
    if isinstance(obj, type):
        if not is_standard_module(home) or issubclass(obj, BaseException) or obj in captures:
            return True
        return (home.lstrip("_") in _CLASSES and name not in _NEVER) or name in ("StringIO", "BytesIO")
    if not is_standard_module(home) and home != "None":
        return (
            is_users_module(root) or is_users_module(home) or home.partition(".")[0] == own.partition(".")[0]
        )
    plain = (home == "builtins" and name in _ALSO) or (home, name) == ("re", "_compile")
    return plain or home.lstrip("_") in _FUNCTIONS
