"""A model checker for multi-agent protocols written in plain Python.

Names load on first use, so that `mcheck --help` and the pytest plugin cost nothing.
"""

import os as _os

__version__ = "0.3.0"

if _os.path.exists(_os.path.join(__path__[0], "..", "CMakeLists.txt")):
    # A checkout hides the installed package from `python -m`, and only that one has the extension.
    from pkgutil import extend_path as _extend_path

    __path__ = _extend_path(__path__, __name__)

from mcheck._runtime.walks import begin as _begin

_begin()

TYPE_CHECKING = False
if TYPE_CHECKING:
    from mcheck._public import *  # noqa: F403
else:

    def __getattr__(name):
        if name == "__all__" or not name.startswith("_"):
            from mcheck import _public

            if name == "__all__" or name in _public.__all__:
                globals()[name] = getattr(_public, name)
                return globals()[name]
        raise AttributeError(f"module 'mcheck' has no attribute {name!r}")

    def __dir__():
        return [*__getattr__("__all__"), "__version__"]


del TYPE_CHECKING
