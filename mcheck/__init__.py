"""A model checker for multi-agent protocols written in plain Python.

Names load on first use, so that `mcheck --help` and the pytest plugin cost nothing.
"""

import os as _os

__version__ = "0.2.0"

if _os.path.exists(_os.path.join(__path__[0], "..", "CMakeLists.txt")):
    # A checkout hides the installed package from `python -m`, and only that one has the extension.
    from pkgutil import extend_path as _extend_path

    __path__ = _extend_path(__path__, __name__)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from mcheck._api import check as check
    from mcheck._api import replay as replay
    from mcheck._api import simulate as simulate
    from mcheck._api import state_graph as state_graph
    from mcheck._api import verify as verify
    from mcheck._check.graph import StateGraph as StateGraph
    from mcheck._check.replay import Replay as Replay
    from mcheck._check.result import PropertyResult as PropertyResult
    from mcheck._check.result import Result as Result
    from mcheck._check.result import Step as Step
    from mcheck._check.result import Trace as Trace
    from mcheck._check.schedule import run as run
    from mcheck._model.agent import Agent as Agent
    from mcheck._model.capture import capture as capture
    from mcheck._model.decorators import action as action
    from mcheck._model.decorators import at_end as at_end
    from mcheck._model.decorators import eventually as eventually
    from mcheck._model.decorators import fault as fault
    from mcheck._model.decorators import invariant as invariant
    from mcheck._model.decorators import on as on
    from mcheck._model.decorators import sometimes as sometimes
    from mcheck._model.decorators import timer as timer
    from mcheck._model.decorators import transition as transition
    from mcheck._model.errors import ModelError as ModelError
    from mcheck._model.network import Network as Network
    from mcheck._model.process import process as process
    from mcheck._model.process import wait_until as wait_until
    from mcheck._model.protocol import Protocol as Protocol
    from mcheck._model.runtime import choose as choose
    from mcheck._model.runtime import require as require
    from mcheck._model.runtime import select as select
    from mcheck._model.symmetric import Identity as Identity
    from mcheck._model.symmetric import Symmetric as Symmetric
    from mcheck._model.tool import tool as tool
else:
    _HOMES = {
        name: module
        for module, names in {
            "_api": "check replay simulate state_graph verify",
            "_check.graph": "StateGraph",
            "_check.replay": "Replay",
            "_check.result": "PropertyResult Result Step Trace",
            "_check.schedule": "run",
            "_model.agent": "Agent",
            "_model.capture": "capture",
            "_model.decorators": "action at_end eventually fault invariant on sometimes timer transition",
            "_model.errors": "ModelError",
            "_model.network": "Network",
            "_model.process": "process wait_until",
            "_model.protocol": "Protocol",
            "_model.runtime": "choose require select",
            "_model.symmetric": "Identity Symmetric",
            "_model.tool": "tool",
        }.items()
        for name in names.split()
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'mcheck' has no attribute {name!r}")
        value = getattr(__import__(f"mcheck.{_HOMES[name]}", fromlist=[name]), name)
        globals()[name] = value
        return value

    def __dir__():
        return [*__all__, "__version__"]


del TYPE_CHECKING
