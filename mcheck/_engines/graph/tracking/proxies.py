"""Stand-ins for hosts, whose attributes are loaded from a state when they are first used.

A proxy is an instance of a subclass of the host's class. Its real `__dict__` starts empty, and the
subclass has a descriptor for each attribute, which Python consults only while the name is not in that
dict. So the first read is seen, later ones cost nothing, and every write is found in the dict afterwards.
"""

from __future__ import annotations

import copyreg
import sys
from collections.abc import Callable, Hashable, Iterable
from types import FunctionType, MemberDescriptorType
from typing import TYPE_CHECKING, Any

from mcheck._engines.graph.tracking.views import DictView
from mcheck._runtime.execution import current, refuse
from mcheck._runtime.hosts import Host, own_dict, slot_names
from mcheck._runtime.origins import origin
from mcheck._spec.agent import Agent
from mcheck._spec.protocol import Protocol
from mcheck._values.external.ownership import Machinery
from mcheck._values.terms import ABSENT, Term

if TYPE_CHECKING:
    from mcheck._engines.graph.tracking.tracked import Tracked


class Binding:
    """What the execution in progress has done to one proxy."""

    __slots__ = ("host", "is_agent", "listed", "loaded", "proxy", "side", "values")

    def __init__(self, proxy: Any, host: Term, side: int, values: dict[str, Any]) -> None:
        self.proxy = proxy
        self.host = host
        self.side = side
        self.is_agent = isinstance(proxy, Agent)
        self.values = values  # the proxy's real __dict__
        self.loaded: dict[str, Any] = {}  # a view, an immutable value, FRESH or ABSENT
        self.listed = False


def _tracking() -> Tracked:
    run: Any = current.get()
    if not hasattr(run, "vectors"):
        refuse("uses the protocol outside the step that it was given to, perhaps from a thread or a cache.")
    return run  # type: ignore[no-any-return]


def _from_class(proxy: Any, name: str) -> Any:
    """What the host's own class has to say about an attribute that the state does not hold."""
    cls = proxy._mc_class
    for base in cls.__mro__:
        if name in vars(base) and type(member := vars(base)[name]) is not MemberDescriptorType:
            return member.__get__(proxy, cls) if hasattr(type(member), "__get__") else member
    if hasattr(cls, "__getattr__"):
        return cls.__getattr__(proxy, name)
    raise AttributeError(f"{cls.__name__!r} object has no attribute {name!r}", name=name, obj=proxy)


class _Attribute(Machinery):
    """Loads an attribute from the state the first time that an execution reads it."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, proxy: Any, owner: Any = None) -> Any:
        if proxy is None:
            return getattr(owner._mc_class, self.name)
        value = _tracking().get(proxy._mc_binding, self.name)
        return _from_class(proxy, self.name) if value is ABSENT else value


class _Managed(Machinery):
    """A property, or another data descriptor, that keeps its value in `__dict__` under its own name."""

    __slots__ = ("descriptor", "name")

    def __init__(self, name: str, descriptor: Any) -> None:
        self.name, self.descriptor = name, descriptor

    def __get__(self, proxy: Any, owner: Any = None) -> Any:
        if proxy is None:
            return getattr(owner._mc_class, self.name)
        value = _tracking().expose(proxy._mc_binding, self.name)
        if value is ABSENT or hasattr(type(self.descriptor), "__get__"):
            return _from_class(proxy, self.name)
        return value

    def __set__(self, proxy: Any, value: Any) -> None:
        self.descriptor.__set__(proxy, value)

    def __delete__(self, proxy: Any) -> None:
        self.descriptor.__delete__(proxy)


def _get_dict(proxy: Any, depth: int = 1) -> dict[str, Any]:
    cls = proxy._mc_class
    if {*slot_names(cls)} - {*cls._mc_fixed} and origin(sys._getframe(depth).f_code.co_filename) != "mcheck":
        refuse(  # a proxy keeps its slots in its dict, where a real object would not show them
            f"uses the __dict__ of a {cls.__name__}, which also has __slots__. Remove __slots__, or name "
            "each attribute."
        )
    return _tracking().get_all(proxy._mc_binding)


def _set_dict(proxy: Any, values: dict[str, Any]) -> None:
    held, values = _get_dict(proxy, 2), dict(values)
    held.clear()
    held.update(values)


class _Proxy:
    """The methods of every proxy class."""

    _mc_binding: Binding
    _mc_class: Any
    _mc_stored: set[str]  # the attributes that may be read through a view

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("__") and not hasattr(self._mc_class, name):
            value = _tracking().get(self._mc_binding, name)
            if value is not ABSENT:
                return value
        return _from_class(self, name)

    def __delattr__(self, name: str) -> None:
        _tracking().delete(self._mc_binding, name)
        self._mc_class.__delattr__(self, name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if isinstance(self, Agent):
            return Agent.__reduce_ex__(self, protocol)
        if not isinstance(self, Protocol):
            return copyreg.__newobj__, (self._mc_class,), dict(vars(self))  # type: ignore[attr-defined]
        real, slots = object.__new__(self._mc_class), slot_names(self._mc_class)
        for name, value in vars(self).items():
            if name in slots:
                object.__setattr__(real, name, value)
            else:
                own_dict(real)[name] = value
        return real.__reduce_ex__(protocol)

    def _mc_view(self, name: str) -> Any:
        binding = self._mc_binding
        if name not in binding.values and name in self._mc_stored:
            view = _tracking().view(binding, name)
            if view is not None:
                return view
        return getattr(self, name)

    def _mc_purge(self, name: str, doomed: Callable[[Any], bool]) -> None:
        view = self._mc_view(name)
        if type(view) is DictView:
            view.purge(doomed)
        else:
            Host._mc_purge(self, name, doomed)  # type: ignore[arg-type]


def _set_on_agent(proxy: Any, name: str, value: Any) -> None:
    _tracking().check_reach(proxy._mc_binding, name)
    proxy._mc_class.__setattr__(proxy, name, value)


def proxy_class(cls: type[Host], shadowed: Iterable[str]) -> type:
    members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
    computed = {
        name
        for name, member in members.items()
        if hasattr(type(member), "__set__")
        and (type(member) is not MemberDescriptorType or name in cls._mc_fixed)
    }
    namespace: dict[str, Any] = {
        name: item for name, item in vars(_Proxy).items() if type(item) is FunctionType
    }
    for name, member in members.items():
        if isinstance(member, classmethod) and not name.startswith("__"):
            namespace[name] = staticmethod(getattr(cls, name))  # so that it gets the real class
        elif not (
            name.startswith(("__", "_mc_", "_abc_")) or name in computed or type(member) is FunctionType
        ):
            namespace[name] = _Attribute(name)
    for name in shadowed:
        namespace[name] = _Managed(name, members[name]) if name in computed else _Attribute(name)
    namespace |= {
        "__slots__": ("_mc_binding",),
        "__module__": cls.__module__,
        "__qualname__": cls.__qualname__,
        "__class__": property(lambda proxy: cls),
        "__dict__": property(_get_dict, _set_dict),
        "_mc_class": cls,
        "_mc_stored": set(),
        "_mc_fixed": (*cls._mc_fixed, "_mc_binding"),
    }
    if issubclass(cls, Agent):
        namespace["__setattr__"] = _set_on_agent
    return type(cls)(cls.__name__, (cls,), namespace)  # type: ignore[misc,no-any-return]


def blank_copies(hosts: dict[Hashable, Any], class_for: Callable[[Any], type]) -> dict[Hashable, Any]:
    """Hosts like these, wired to each other, with no attributes."""
    blanks: dict[int, Any] = {id(host): object.__new__(class_for(host)) for host in hosts.values()}
    for host in hosts.values():
        for name in host._mc_fixed:
            value = getattr(host, name)
            if type(value) is dict:
                value = {key: blanks.get(id(held), held) for key, held in value.items()}
            object.__setattr__(blanks[id(host)], name, blanks.get(id(value), value))
    return {key: blanks[id(host)] for key, host in hosts.items()}


def bind(proxy: Any, host: Term, side: int) -> Binding:
    real_dict = next(vars(base)["__dict__"] for base in proxy._mc_class.__mro__ if "__dict__" in vars(base))
    binding = Binding(proxy, host, side, real_dict.__get__(proxy))
    object.__setattr__(proxy, "_mc_binding", binding)
    return binding


def track(binding: Binding, name: str) -> bool:
    """Give a proxy's class a descriptor for an attribute. False if the name was a method's until now."""
    cls: Any = type(binding.proxy)
    if type(vars(cls).get(name)) is _Managed:
        return True
    if type(vars(cls).get(name)) is not _Attribute:
        if hasattr(cls, name):
            return False
        setattr(cls, name, _Attribute(name))
    if cls.__getattribute__ is object.__getattribute__:
        cls._mc_stored.add(name)
    return True
