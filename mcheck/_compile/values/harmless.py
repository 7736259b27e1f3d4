"""What a state that comes from a file may name.

Building a state calls the classes and functions in it, so a forged checkpoint must not get to name
`os.system`, `subprocess.Popen` or `getattr`.
"""

from __future__ import annotations

import enum
import sys
from types import CodeType, ModuleType
from typing import Any

from mcheck._compile.guarding.ownership import module_origin
from mcheck._model.capture import captures
from mcheck._model.places import origin
from mcheck._model.stored import stored_name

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
        return _is_own(obj.__name__) or obj.__name__ in _FUNCTIONS
    if not callable(obj):
        return not _is_standard(root) or obj is Ellipsis or obj is NotImplemented
    home, name = str(getattr(obj, "__module__", None)), getattr(obj, "__name__", "")
    if isinstance(obj, type):
        if not _is_standard(home) or issubclass(obj, BaseException) or obj in captures:
            return True
        return (home.lstrip("_") in _CLASSES and name not in _NEVER) or name in ("StringIO", "BytesIO")
    if not _is_standard(home) and home != "None":
        return _is_own(root) or _is_own(home) or home.partition(".")[0] == own.partition(".")[0]
    plain = (home == "builtins" and name in _ALSO) or (home, name) == ("re", "_compile")
    return plain or home.lstrip("_") in _FUNCTIONS


def _is_own(module: str) -> bool:
    return module in sys.modules and module_origin(sys.modules[module]) == "user"


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names and not _is_own(module)
