"""A kill puts the globals, caches and locks of the user's modules back as the process found them.

All the processes of an execution share one interpreter. So if anyone else uses what a kill has taken back,
they may have meant it to last, and that is refused. Whatever `self` or a tool leads to is left as it is.
"""

from __future__ import annotations

import functools
import gc
import logging
import os
import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, MethodWrapperType, SimpleNamespace
from typing import Any

from mcheck._engines.scenario.memory.accesses import guarded
from mcheck._engines.scenario.memory.objects import CONTAINERS, is_installed, nature
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import CHANGES, LIBRARY_STATE, WRITE, Footprint, Holder, Location
from mcheck._engines.scenario.system import locks
from mcheck._engines.scenario.system.databases import IN_MEMORY, Connection
from mcheck._engines.scenario.world.actors import Life
from mcheck._engines.scenario.world.kernel import world
from mcheck._native import dict_of, epoch_of
from mcheck._runtime.hosts import fields, set_field
from mcheck._runtime.origins import is_standard
from mcheck._runtime.references import ATOMS, cell_contents, reachable
from mcheck._spec.tool import Tool

# In objects behind an instance of a library's class. A cache has fewer, an application more.
_LARGEST_FOREIGN = 200
_LEFT = "a kill leaves as they are the large objects of libraries that your globals hold"
_OUTSIDE = "a tool"  # in place of a process's name
_OF_SYS = ("stdin", "stdout", "stderr", "argv", "excepthook")  # the variables that programs assign
_SETTINGS = {"level": logging.NOTSET, "disabled": False, "propagate": True}  # of a new logger


def _parts(obj: Any) -> list[Any]:
    if issubclass(type(obj), Tool):
        return [obj._mc_object]
    if type(obj) is FunctionType:
        return [obj.__closure__, obj.__defaults__, obj.__kwdefaults__, *vars(obj).values()]
    if type(obj) in (MethodType, BuiltinFunctionType, MethodWrapperType):
        return [obj.__self__, getattr(obj, "__func__", None)]
    if type(obj) is SimpleNamespace:
        return [vars(obj)]
    if isinstance(obj, CONTAINERS) and type(obj).__dictoffset__:
        return [dict_of(obj), *gc.get_referents(obj)]
    if type(obj) in (staticmethod, classmethod, property, ContextVar):
        return gc.get_referents(obj)
    if nature(type(obj)) == "instance":
        return list(fields(obj).values())
    is_data = type(obj) is CellType or nature(type(obj)) in ("container", "holder")
    return gc.get_referents(obj) if is_data else []


def _contents(obj: Any) -> list[Any] | None:
    """All that has to be put back in an object. None if that cannot be done."""
    if isinstance(obj, dict):
        return [part for pair in obj.items() for part in pair]
    if isinstance(obj, list | set | deque):
        return list(gc.get_referents(obj) if isinstance(obj, set) else obj)
    if type(obj) is CellType:
        return list(cell_contents(obj))
    return _contents(fields(obj)) if nature(type(obj)) == "instance" or type(obj) is FunctionType else None


def _put_back(obj: Any, contents: list[Any]) -> None:
    pairs = zip(contents[::2], contents[1::2], strict=False)
    if isinstance(obj, dict):
        obj.clear()
        for key, value in pairs:
            obj[key] = value
    elif isinstance(obj, list | set | deque):
        obj.clear()
        (obj.update if isinstance(obj, set) else obj.extend)(contents)
    elif type(obj) is CellType:
        [obj.cell_contents] = contents or [None]
    else:
        for name in fields(obj):
            object.__delattr__(obj, name)
        for name, value in pairs:
            set_field(obj, name, value)


def _differ(one: list[Any], other: list[Any]) -> bool:
    return list(map(id, one)) != list(map(id, other))


@dataclass
class _Kept:
    """One object or variable, as it was when the processes began."""

    name: str  # of the global that leads to it
    location: Location
    has_changed: Callable[[], bool]
    restore: Callable[[], object] | None


def _variable(title: str, holder: Any, name: str, earlier: dict[str, Any]) -> _Kept:
    def restore() -> None:
        if name in earlier:
            setattr(holder, name, earlier[name])
        else:
            delattr(holder, name)

    location = world.names.of(holder), hash(name)
    return _Kept(
        title, location, lambda: vars(holder).get(name, restore) is not earlier.get(name, restore), restore
    )


def _object(title: str, obj: Any) -> _Kept:
    if type(obj) is functools._lru_cache_wrapper:
        size = obj.cache_info().misses
        return _Kept(title, world.place(obj), lambda: obj.cache_info().misses != size, obj.cache_clear)
    if (contents := _contents(obj)) is None:
        return _Kept(title, world.place(obj), lambda: False, None)
    if type(obj).__dictoffset__:
        dict_of(obj)
    restore = functools.partial(_put_back, obj, contents)
    return _Kept(title, world.place(obj), lambda: _differ(contents, _contents(obj) or []), restore)


def _watched_modules() -> dict[str, Any]:
    files = {
        name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())
    }
    return {name: sys.modules[name] for name, file in files.items() if file and watcher.is_watched(file)}


def _is_watched(cls: type) -> bool:
    return watcher.is_watched(getattr(sys.modules.get(cls.__module__), "__file__", None) or "")


def _loggers() -> list[logging.Logger]:
    return [
        each
        for each in (logging.root, *logging.root.manager.loggerDict.values())
        if isinstance(each, logging.Logger)
    ]


def _settings_of(logger: logging.Logger) -> dict[str, Any]:
    return {name: getattr(logger, name) for name in _SETTINGS}


def _refuse_in_restart(title: str) -> None:
    strand = world.current
    if strand.life and strand.life.is_restart and not strand.atomic and not world.judging:
        world.director.refuse(
            f"uses {title} after {strand.life.name} has been killed. Its module made it from the time, a pid "
            "or a random value as it was imported, so a real restart would give it another value. Make it "
            "inside the process, or if it is meant to outlast a kill, keep it in self, a tool or a file."
        )


class Globals:
    """Made when the processes of an execution begin, if any of them can be killed."""

    def __init__(self, survivors: list[Any], redrawn: Sequence[Holder]) -> None:
        """A real restart would give the `redrawn` variables other values."""
        self._redrawn = redrawn
        self._seen = {id(each): each for each in reachable(survivors, _parts)}
        self._scopes: list[tuple[str, Any, dict[str, Any]]] = []
        self._objects: list[_Kept] = []
        self._locks: list[Any] = []
        self._users: dict[Location, dict[str, int]] = {}  # the modes in which each process has used each
        self._lost: dict[Location, tuple[_Kept, str]] = {}  # with the process that has lost it
        self._modules = _watched_modules()
        for module in self._modules.values():
            self._note_scope("", module)
        self._note_object("os.environ", vars(os.environ)["_data"])
        self._scopes.append(("sys.", sys, {name: vars(sys)[name] for name in _OF_SYS}))
        self._settings = {logger: _settings_of(logger) for logger in _loggers()}
        self._seen.clear()
        world.observers.append(self._observe)

    def _note_scope(self, prefix: str, holder: Any) -> None:
        variables = dict(vars(holder))
        self._scopes.append((prefix, holder, variables))
        for name, value in variables.items():
            if (
                not name.startswith("__") or type(value) is FunctionType
            ):  # Python and libraries keep the others
                pending = [value]
                while pending:
                    pending += self._note_object(prefix + name, pending.pop())

    def _note_object(self, title: str, obj: Any) -> list[Any]:
        """The result is the parts that have to be noted too."""
        cls = type(obj)
        if cls in ATOMS or id(obj) in self._seen:
            return []
        self._seen[id(obj)] = obj
        if issubclass(cls, type):
            if _is_watched(obj):
                self._note_scope(f"{obj.__name__}.", obj)
            return [*obj.__bases__, cls]
        if cls.__module__ == "logging" and isinstance(obj, logging.Filterer):
            added = (*obj.filters, *getattr(obj, "handlers", ()))
            return [each for each in added if _is_watched(type(each)) or isinstance(each, logging.Filterer)]
        if nature(cls) == "instance" and (is_installed(cls) or is_standard(cls)):
            behind = list(islice(reachable([obj], _parts), _LARGEST_FOREIGN + 1))
            if len(behind) > _LARGEST_FOREIGN or cls.__module__ == "logging":
                world.assumed |= {_LEFT} if is_installed(cls) else set()
                return []
        if locks.is_lock(obj):
            self._locks.append(obj)
        elif cls is SimpleNamespace:
            dict_of(obj)
        elif isinstance(obj, Connection) and obj._mc_session.name == IN_MEMORY:
            self._objects.append(_Kept(title, world.place(obj._mc_session, "data"), bool, None))
        elif nature(cls) not in ("inert", "holder", "code") or cls is FunctionType:
            self._objects.append(_object(title, obj))
        return [*_parts(obj), cls]

    def _observe(self, location: Location, mode: int) -> None:
        strand = world.current
        who = _OUTSIDE if strand.atomic else strand.life.name if strand.life else "__init__'s thread"
        for place in {location, (location[0], None)}:
            users = self._users.setdefault(place, {})
            users[who] = users.get(who, 0) | mode
        self.check_use({location: mode}, who)

    def check_use(self, footprint: Footprint, who: str) -> None:
        """Refuse if it uses what a kill has taken from another, or could not take back."""
        for location in footprint if self._lost else ():
            if lost := self._lost.get(location) or self._lost.get((location[0], None)):
                kept, owner = lost
                if who != owner or not kept.restore:
                    self._refuse(kept, owner, who)

    @staticmethod
    def _refuse(kept: _Kept, owner: str, who: str) -> None:
        if who == owner:
            fact = f"after a restart of {who}, and mcheck cannot make it anew as a real restart would."
        else:
            fact = f"in {who}, after {owner} has changed it and been killed. A real kill loses its globals."
        world.director.refuse(
            f"uses the global {kept.name} {fact} Keep what is to outlive a kill in self, a tool or a file, "
            "and make the rest inside the process."
        )

    def _candidates(self) -> Iterator[_Kept]:
        yield from self._objects
        for prefix, holder, earlier in self._scopes:
            for name in earlier if holder is sys else dict.fromkeys([*earlier, *vars(holder)]):
                kept = _variable(prefix + name, holder, name, earlier)
                if kept.has_changed() and (not name.startswith("__") or kept.location in self._users):
                    yield kept

    def _users_of(self, kept: _Kept) -> dict[str, int]:
        """Code without hooks may have changed it, as a part of its holder or unseen."""
        for location in (kept.location, (kept.location[0], None)):
            users = self._users.get(location, {})
            if any(mode & CHANGES for mode in users.values()) or not kept.has_changed():
                return users
        return self._users.get(LIBRARY_STATE, {})

    def _forget_imports(self) -> None:
        """The next life imports anew what the processes have imported."""
        for name in _watched_modules().keys() - self._modules.keys():
            del sys.modules[name]

    def _is_changed_by(self, obj: Any, life: Life) -> bool:
        """Whether this life has changed it, and nobody else."""
        users = self._users.get((world.names.known(obj) or 0, None), {})
        return [who for who, mode in users.items() if mode & CHANGES] == [life.name]

    def _reset_loggers(self, life: Life) -> None:
        for logger in _loggers():
            if self._is_changed_by(logger.handlers, life):
                logger.handlers[:] = [each for each in logger.handlers if epoch_of(each) < life.epoch]
                world.mark(world.place(logger.handlers), WRITE)
            settings = self._settings.get(logger, _SETTINGS)
            if _settings_of(logger) != settings and self._is_changed_by(logger, life):
                vars(logger).update(settings)
                logger.setLevel(logger.level)  # which clears the caches
                world.mark(world.place(logger), WRITE)

    def _guard_redrawn(self) -> None:
        """A class differs if one of its attributes does, and each of those is guarded by itself."""
        for module, *names in self._redrawn:
            value: Any = sys.modules.get(module)
            for name in names:
                value = getattr(value, "__dict__", {}).get(name)
            if not issubclass(type(value), type):
                refuse = functools.partial(_refuse_in_restart, f"{'.'.join(names)} in {module}")
                guarded.setdefault(names[-1], {}).setdefault(id(value), refuse)

    def lose(self, life: Life) -> str | None:
        """Take back what a killed life has changed, and say so."""
        names: dict[Hashable, None] = {}
        for lock in self._locks:
            locks.free_for(lock, life)
        self._forget_imports()
        self._reset_loggers(life)
        for kept in list(self._candidates()):
            users = self._users_of(kept)
            if users.get(life.name, 0) & CHANGES and _OUTSIDE not in users:
                others = [who for who, mode in users.items() if who != life.name and mode & CHANGES]
                if others:  # theirs cannot be told from its own, so nobody may use it again
                    kept.restore = None
                if kept.restore:
                    with suppress(AttributeError, TypeError):
                        kept.restore()
                self._lost[kept.location] = kept, life.name
                world.mark(kept.location, WRITE)
                names[kept.name] = None
        self._guard_redrawn()
        return f"what it kept in {', '.join(map(str, names))} is lost" if names else None
