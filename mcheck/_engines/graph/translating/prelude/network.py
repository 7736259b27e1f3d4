"""The machine's way to do what `_spec/network_runtime.py` does. The rest of the network is translated."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from mcheck._engines.graph.translating.prelude.names import Native
from mcheck._engines.graph.translating.prelude.primitives import erase
from mcheck._real.instances import meaning
from mcheck._runtime.execution import emit
from mcheck._runtime.hosts import Host
from mcheck._spec import agent, network, network_rules, network_runtime
from mcheck._spec.rules import admit, spend

_renewed = Native("renewed")  # a copy of part of the state, as loading it again would give
_MODULES = (agent.__name__, network.__name__, network_rules.__name__)


def is_plain(function: FunctionType) -> bool:
    """Whether this is a function of the network or of rules, and so is translated like the user's."""
    is_ours = function.__globals__.get("__name__") in _MODULES and function.__name__ != "<lambda>"
    return is_ours or function in (admit, meaning, spend, Host._mc_purge)


def _emit(kind: Any, source: Any = "", target: Any = "", detail: Any = None) -> None:
    pass


def _unordered_items(held: Any) -> Any:
    return held.items()


def _reset(host: Any, values: Any, shared: Any, names: Any) -> None:
    """A value that holds an object of `shared` as well is one that the machine has refused to load."""
    assert all(name in names for name in values)
    for name in names:
        if name in values:
            setattr(host, name, _renewed(values[name]))
        elif name not in host.durable:
            erase(host, name)


FUNCTIONS: dict[Any, Any] = {
    emit: _emit,
    Host._mc_view: Native("getattr"),
    network_runtime.listed_ids: Native("listed"),
    network_runtime.unordered_items: _unordered_items,
    network_runtime.unordered_tuple: Native("unordered_tuple"),
    network_runtime.confine_to: Native("confine_to"),
    network_runtime.reset: _reset,
}
