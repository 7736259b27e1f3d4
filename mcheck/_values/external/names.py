"""Follows the names that the user's code spells out, into its globals and into the modules of libraries."""

from __future__ import annotations

import opcode
import sys
from collections.abc import Callable, Iterable
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    ModuleType,
)
from typing import Any

from mcheck._runtime.origins import REPORTERS, module_origin, trusted_packages
from mcheck._values.external import callables, capturing
from mcheck._values.external.capturing import global_in
from mcheck._values.external.libraries import unseen_library
from mcheck._values.external.ownership import is_machinery
from mcheck._values.external.snapshot import (
    SnapshotSet,
    Variable,
)

_IMPORT = opcode.opmap["IMPORT_NAME"]
_BY_ANY_NAME = frozenset({"globals", "vars", "eval", "exec", "__dict__", "modules"})
_BUSY = frozenset({"modules", "path_importer_cache", "stdin", "stdout", "stderr"})  # in `sys`
_DEFAULTS = frozenset({"__defaults__", "__kwdefaults__"})
_HANDLERS = frozenset({"handlers", "getHandlerByName"})
_LEVELS = frozenset({"level", "isEnabledFor", "getEffectiveLevel"})


def _is_code(obj: object) -> bool:
    return isinstance(obj, type | ModuleType | FunctionType | BuiltinFunctionType)


class Names:
    """Watches the namespaces that code names, and gives each value that it finds there to `reach`."""

    def __init__(
        self, watched: SnapshotSet, reach: Callable[..., None], original: Callable[[CodeType], CodeType]
    ) -> None:
        self._watched, self._reach, self._original = watched, reach, original
        self.codes: dict[CodeType, dict[str, Any]] = {}  # the code whose names were followed, and its globals
        self.libraries: set[str] = set()  # that the user's code names, and that cannot be seen into
        self._names: set[str] = set()
        self._followed: set[tuple[int, str]] = set()
        self._modules: list[dict[str, Any]] = []  # the user's that code holds as objects
        self._own_functions: list[FunctionType] = []

    def is_followed(self, scope: object, name: str) -> bool:
        return (id(scope), name) in self._followed

    def module(self, module: ModuleType) -> None:
        """Code that holds a module as an object can reach any name in it that some code spells."""
        self.note_library(module.__name__)
        if module_origin(module) == "user":
            self._modules.append(vars(module))
            self._globals(vars(module), self._names)

    def own_function(self, function: FunctionType) -> None:
        self._own_functions.append(function)
        if self._names & _DEFAULTS:
            self._watched.add(capturing.of_defaults(function))
        self.follow(function.__code__, function.__globals__)

    def follow(self, code: CodeType, scope: dict[str, Any]) -> None:
        code = self._original(code)
        if self.codes.get(code) is scope:
            return
        self.codes[code] = scope
        names = {
            *code.co_names,
            *[part for part in code.co_consts if type(part) is str and part.isidentifier()],
        }
        self._globals(scope, names if _BY_ANY_NAME.isdisjoint(code.co_names) else list(scope))
        modules = [scope[name] for name in code.co_names if issubclass(type(scope.get(name)), ModuleType)]
        if _IMPORT in code.co_code[::2]:
            package = scope.get("__package__") or ""
            spellings = [full for name in code.co_names for full in (name, f"{package}.{name}".rstrip("."))]
            imported = [sys.modules[name] for name in spellings if name in sys.modules]
            self._reach(imported, Variable("the module", "", ""))
            modules += imported
        for module in modules:
            if module_origin(module) in ("standard", "installed"):
                self._library(module, names, 2)
        if "open" in code.co_names and "open" not in scope and callables.loads_global(code, "open"):
            self.libraries.add("open()")
        if names & {"getcontext", "setcontext"} and "decimal" in sys.modules:
            self._watched.add(capturing.of_decimal_context())
        if "getattr" in code.co_names:
            names |= {name for module in modules if module_origin(module) == "user" for name in vars(module)}
        if fresh := names - self._names:
            self._names |= fresh
            self._watch_what_is_named(fresh)
            for namespace in self._modules:
                self._globals(namespace, fresh)
        for part in code.co_consts:
            if type(part) is CodeType:
                self.follow(part, scope)

    def _watch_what_is_named(self, fresh: set[str]) -> None:
        """Some things cost too much to watch, or change too innocently, unless code names them."""
        if fresh & _DEFAULTS:
            for function in self._own_functions:
                self._watched.add(capturing.of_defaults(function))
        if fresh & _HANDLERS:
            self._reach(capturing.log_handlers(), Variable("a handler of", "a logger", "handlers"))
        if fresh & {"setLevel", *_LEVELS} and "setLevel" in self._names and self._names & _LEVELS:
            self._watched.add(capturing.of_log_levels())

    def note_library(self, name: object) -> None:
        if library := unseen_library(name):
            self.libraries.add(library)

    def library_function(self, function: Any) -> None:
        """One that gives no answer is there to change something, so the globals that it names are watched."""
        self.note_library(function.__module__)
        module = sys.modules.get(getattr(function, "__globals__", {}).get("__name__", ""))
        if snapshot := capturing.of_setting(function):
            self._watched.add(snapshot)
        elif module and module_origin(module) != "mcheck" and callables.is_procedure(function):
            names = {name for name in function.__code__.co_names if "cache" not in name.lower()}
            data = {name for name in names if name in vars(module) and not _is_code(vars(module)[name])}
            self._library(module, data, 0)

    def _globals(self, scope: dict[str, Any], names: Iterable[str]) -> None:
        if (id(scope), "") not in self._followed:
            self._followed.add((id(scope), ""))
            self._watched.add(capturing.of_globals(scope))
        for name in self._unfollowed(scope, names):
            if name in scope and not is_machinery(name, scope[name]):
                self._reach([scope[name]], global_in(scope, name))

    def _unfollowed(self, scope: dict[str, Any], names: Iterable[str]) -> list[str]:
        fresh = sorted(name for name in names if (id(scope), name) not in self._followed)
        self._followed.update((id(scope), name) for name in fresh)
        return fresh

    def _library(self, module: ModuleType, names: set[str], levels: int) -> None:
        """Watch the attributes of a library's module that the user's code spells out."""
        scope = vars(module)
        self.note_library(module.__name__)
        if module.__name__ == "warnings" and names & {"simplefilter", "filterwarnings"}:
            self._reach([module.simplefilter], global_in(scope, "filters"))
        if module.__name__.partition(".")[0] in REPORTERS | trusted_packages:
            return
        for name in sorted(names & scope.keys()):
            if levels and issubclass(type(scope[name]), ModuleType):
                self._library(scope[name], names, levels - 1)
        watched = [
            name for name in names if not (is_machinery(name, None) or (module is sys and name in _BUSY))
        ]
        if fresh := self._unfollowed(scope, watched):
            self._watched.add(snapshot := capturing.of_library(module, fresh))
            for name, value in snapshot.before.items():
                self._reach([value], global_in(scope, name, f"{module.__name__}."), depth=1)
