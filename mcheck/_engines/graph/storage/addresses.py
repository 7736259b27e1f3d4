"""Finds in one process the class, function or other constant that a term names in another.

An *address* is a module's name and the steps from that module to the object. Following one imports
at most another part of a package that is imported. Both sides have to agree on each name, since
content hashes follow from names. What is mcheck's own goes by its stored name, wherever it lives.
"""

from __future__ import annotations

import enum
import inspect
import sys
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from operator import itemgetter
from types import CodeType, FunctionType, ModuleType
from typing import Any

from mcheck._engines.graph.audit.runner import Runner
from mcheck._engines.graph.storage.harmless import is_harmless
from mcheck._runtime.errors import UsageError
from mcheck._runtime.hosts import own_dict
from mcheck._runtime.origins import module_origin, origin
from mcheck._runtime.references import references
from mcheck._runtime.stored import stored_name, stored_thing
from mcheck._spec.tool import _method
from mcheck._values.codec import plain_name
from mcheck._values.terms import digest

_MOST_OBJECTS = 300_000
_LOGGER, _TOOL = "<logger>", "<tool method>"  # in place of a module's name, for what is made on demand
_STORED = "<mcheck>"  # and for what has a stored name


def _parts(obj: Any) -> Iterator[tuple[str, Any]]:
    """What an object holds, each with the step that leads to it. Checkpoints contain these steps."""
    if type(obj) is CodeType:
        seen: Counter[str] = Counter()
        for inner in obj.co_consts:
            if type(inner) is CodeType:
                seen[name := plain_name(inner)] += 1
                yield f"{name}:{seen[name]}", inner
    is_module = issubclass(type(obj), ModuleType)
    if is_module:
        yield "__dict__", own_dict(obj)
    items = []
    for kind, name, target in references(obj):
        if kind == "item":
            items.append((f"[{name!r}]", target))
        elif kind == "field" and type(obj).__module__ == "builtins":
            yield name, target
        elif kind == "attribute" and (not is_module or name[:2] != "__" or name.startswith("__newobj")):
            yield f".{name}", target  # copyreg has functions called __newobj__
    uses = Counter(step for step, _ in items)
    yield from ((step, target) for step, target in items if uses[step] == 1 and " at 0x" not in step)


class _Atlas:
    """The first shortest way to each object from some modules, as far as it has been needed."""

    def __init__(self, modules: tuple[str, ...]) -> None:
        self._modules = modules
        self._ways: dict[int, tuple[Any, list[str]]] = {}  # by id, with the object to keep that its own

    def find(self, wanted: object) -> list[str] | None:
        if id(wanted) not in self._ways:
            ways = self._ways = {id(sys.modules[name]): (sys.modules[name], [name]) for name in self._modules}
            pending = deque(ways.values())
            while pending and id(wanted) not in ways and len(ways) < _MOST_OBJECTS:
                holder, address = pending.popleft()
                for step, part in sorted(_parts(holder), key=itemgetter(0)):
                    if id(part) not in ways and type(part) not in (str, int, float, ModuleType):
                        ways[id(part)] = part, [*address, step]
                        pending += [] if step == "__dict__" else [ways[id(part)]]
        return self._ways.get(id(wanted), (None, None))[1]


def _signature(obj: object) -> str:
    line = f":{obj.__code__.co_firstlineno}" if type(obj) is FunctionType and not stored_name(obj) else ""
    return plain_name(obj) + line


class Addresses:
    """Tells other processes where each constant is, and finds the constants that they tell of.

    Make it after the run's first compilation: what that met has the same names in every process.
    """

    def __init__(self, runner: Runner, module: str) -> None:
        """`module` is the protocol's."""
        self._module = module
        self._runner, self._codec = runner, runner.codec
        self._founding = set(runner.codec.constants)
        self._told: dict[str, list[str]] = {}
        self._bound: set[tuple[str, ...]] = set()
        self._atlases: dict[tuple[str, ...], _Atlas] = {}
        runner.codec.qualify = self._qualify

    def _qualify(self, obj: object) -> str:
        """Tells apart objects that have no name of their own, whichever of them is met first."""
        address = self._address(obj)
        return f"#{digest(('address', *address)):x}" if address else ""

    def _address(self, obj: Any) -> list[str] | None:
        if isinstance(obj, getattr(sys.modules.get("logging"), "Logger", ())):
            return [_LOGGER, vars(obj)["name"]]
        if (
            type(obj) is FunctionType
            and " tool." in f" {obj.__qualname__}"
            and obj.__module__ == _method.__module__
        ):
            return [_TOOL, obj.__name__, "async" if inspect.iscoroutinefunction(obj) else ""]
        if stored_name(obj):
            return [_STORED]
        if isinstance(obj, enum.Flag):  # a combination exists only once it has been made
            of_class = self._address(type(obj))
            return of_class and [*of_class, f"({obj.value})"]
        for roots in self._roots(obj):
            if address := self._atlases.setdefault(roots, _Atlas(roots)).find(obj):
                return address
        return None

    def _roots(self, obj: Any) -> Iterator[tuple[str, ...]]:
        """The modules to look in, the likeliest first."""
        modules = {name: held for name, held in sys.modules.copy().items() if isinstance(held, ModuleType)}
        if isinstance(obj, ModuleType | CodeType | dict):
            file = obj.co_filename if isinstance(obj, CodeType) else False
            for name, module in modules.items():
                scope = object.__getattribute__(module, "__dict__")
                if obj is module or obj is scope or scope.get("__file__") == file:
                    yield (name,)
        homes = (str(getattr(obj, "__module__", None)), self._module, "builtins", "types")
        yield from ((name,) for name in homes if name in modules)
        yield tuple(sorted(name for name, module in modules.items() if module_origin(module) == "user"))

    def is_machinery(self, name: str) -> bool:
        """Whether a constant is a top-level part of mcheck or Python, so that its name is enough."""
        if name not in self._codec.constants:  # another process found that it is, and so never told of it
            return True
        obj = self._codec.constants[name]
        home = obj if isinstance(obj, ModuleType) else sys.modules.get(getattr(obj, "__module__", ""))
        if module_origin(home) not in ("mcheck", "standard") or name != plain_name(obj):
            return False
        return obj is home or vars(home).get(getattr(obj, "__qualname__", "")) is obj

    def tell(self, name: str) -> list[str]:
        """A constant's signature and address, or nothing if its name is enough."""
        if name not in self._told:
            obj = self._codec.constants[name]
            alone = "#" not in name and f"{name}#2" not in self._codec.constants
            address = None if alone and name in self._founding else self._address(obj)
            if address is None and name not in self._founding:
                raise UsageError(
                    f"A state holds {_shown(name)}, which another process could not find, so it cannot be "
                    "saved or shared among workers. Define it at the top level of a module, or keep a "
                    "plain name for it in the state."
                )
            if address:
                self._screen(name, obj, address[0])
            self._told[name] = [_signature(obj), *address] if address else []
        return self._told[name]

    def bind(self, name: str, told: list[str]) -> None:
        """Make a name mean here what it meant to the process that told it."""
        if (name, *told) in self._bound:
            return
        if not told and name in self._founding:
            return
        # Version 0.1.0 gave an address and a line for mcheck's own things too. Only their names count.
        obj = stored_thing(name) or self._follow(name, told[1:])
        if stored_name(obj) != name:
            if _signature(obj) != told[0]:
                raise _missing(name, "is something else here")
            self._screen(name, obj, told[1])
        if not self._codec.bind(name, obj):
            raise UsageError(
                f"A state holds {_shown(name)}, and several objects go by that name, so processes cannot "
                "agree on which is which. Give each a name of its own at the top level of a module, or keep "
                "a plain name for it in the state."
            )
        self._bound.add((name, *told))

    def _screen(self, name: str, obj: object, root: str) -> None:
        founding = name in self._founding and self._codec.constants[name] is obj
        if not (founding or root in (_LOGGER, _TOOL) or is_harmless(obj, root, self._module)):
            raise UsageError(
                f"A state holds {_shown(plain_name(obj))}, or something made with it. mcheck does not take "
                "that from a checkpoint or a worker, since loading a state could call it. Wrap it in a "
                "function of your own, or keep a plain name for it in the state."
            )

    def _follow(self, name: str, address: list[str]) -> Any:
        if not address or address == [_STORED]:
            raise _missing(name, "does not exist here")
        module, *steps = address
        if module == _LOGGER:
            import logging

            return logging.getLogger(*steps)
        if module == _TOOL:
            return _method(steps[0], bool(steps[1]))
        package, _, inside = module.partition(".")
        if inside and package in sys.modules and "__main__" not in inside:
            with suppress(ImportError):
                import_module(module)
        if module not in sys.modules:
            raise _missing(
                name, f"is in a module that is not imported yet. Import {module} at the top of the file"
            )
        obj: Any = sys.modules[module]
        for position, step in enumerate(steps):
            if position and (isinstance(obj, ModuleType) or steps[position - 1] == "__dict__"):
                raise _missing(name, "does not exist here")  # no address leads through another module
            if step.startswith("(") and isinstance(obj, type) and issubclass(obj, enum.Flag):
                obj = obj(int(step[1:-1]))
                continue
            if (
                step == "__code__"
                and type(obj) is FunctionType
                and origin(obj.__code__.co_filename) == "user"
            ):
                self._runner.instruments.cover(obj.__code__)  # closures are made from rewritten code
            found = [part for way, part in _parts(obj) if way == step]
            if not found:
                raise _missing(name, "does not exist here. Define it at the top level of a module")
            obj = found[0]
        return obj


def _shown(name: str) -> str:
    return name.partition("#")[0].removeprefix("outside:").replace(":", ".").strip(".")


def _missing(name: str, why: str) -> UsageError:
    return UsageError(f"A state from another process holds {_shown(name)}, which {why}.")
