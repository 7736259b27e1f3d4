"""What an execution can tell of its interpreter: its imports, its input and its end."""

from __future__ import annotations

import _locale
import builtins
import gc
import importlib._bootstrap
import importlib._bootstrap_external
import os
import platform
import sys
import time
from types import FrameType
from typing import Any

from mcheck._engines.scenario.memory.accesses import note_subclass, subclasses_of
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.steps import EVERYTHING, READ, WRITE
from mcheck._engines.scenario.system import descriptors
from mcheck._engines.scenario.system.redirect import intercepts, patches
from mcheck._engines.scenario.world.kernel import world
from mcheck._runtime.masking import mask
from mcheck._runtime.origins import origin

# The kernel sees only a fork, or a packet to a name server. These events say which program or host was meant.
_NAMING = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"}
_NAMING |= {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}
_bootstrap: Any = importlib._bootstrap
_list = os.listdir  # a test may mock it
_load = _bootstrap._load_unlocked


class Imports:
    """A package that one execution imports is imported in the server for the rest, if it can be."""

    have_effects = False  # one has left a file, a descriptor or a thread, which each execution needs anew


def _effects() -> tuple[int, int, int]:
    with world.aside():
        return world.board.changes, len(_list("/dev/fd")), len(world.strands)


def audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _NAMING:
        world.board.write("subject", mask(repr(arguments[0])))
    elif event == "sys.setprofile" and world.is_live():
        world.director.refuse(
            "starts or stops a profiler, which would take the place of mcheck's own. Leave it out of "
            "the scenario."
        )
    elif event == "mmap.__new__" and world.is_live() and not world.board.importing:
        descriptor, _, access, _ = arguments
        if descriptor != -1:
            descriptors.note_mapping(descriptor, access)


def _run_module(loader: Any, module: Any) -> None:
    """In place of the loaders' `exec_module`, so that watched code has its hooks from the start."""
    code = loader.get_code(module.__name__)
    if code is None:
        raise ImportError(f"cannot load module {module.__name__!r} when get_code() returns None")
    with world.aside():
        code = watcher.module_code(code)
    _bootstrap._call_with_frames_removed(exec, code, vars(module))


def _load_module(spec: Any) -> Any:
    """Tell the supervisor that an installed package is acting. Refuse one that needs what it is denied."""
    board, was_importing = world.board, world.board.importing
    board.importing = origin(str(spec.origin)) != "user" if spec.has_location else was_importing
    before = _effects() if board.importing and not was_importing and world.is_live() else None
    if spec.has_location and watcher.is_watched(str(spec.origin)) and world.is_live() and world.races.site:
        world.races.suspect(world.races.site)  # no site inside an import can stand for its races
    try:
        return _load(spec)
    except Exception as error:
        if board.denied and world.is_live() and board.importing and not was_importing:
            world.director.refuse(
                f"imports {spec.name}, which raised {mask(repr(error))}. That may be because it "
                f"{board.read('denied')} Or import it at the top of the file."
            )
        raise
    finally:
        board.importing = was_importing
        Imports.have_effects |= before is not None and before != _effects()
        if not was_importing:
            board.denied = board.subject = b""


patches.replace(vars(importlib._bootstrap_external)["_LoaderBasics"], "exec_module", _run_module)
# `platform.platform()`, as in a User-Agent, would run uname. It gives this answer where there is none.
patches.replace(vars(platform)["_Processor"], "from_subprocess", str)
patches.replace(_bootstrap, "_load_unlocked", _load_module)


_CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()


@intercepts(os, "sched_getaffinity")
def _cores(_: Any, pid: int) -> set[int]:
    """An execution keeps to one core, which must not shrink the pools that the scenario makes."""
    return set(_CORES)


@intercepts(sys, "_current_frames _current_exceptions")
def _other_stacks(original: Any) -> Any:
    """What they show changes with every step of every thread."""
    world.touch(EVERYTHING, WRITE)
    return {ident: _own_part(held) for ident, held in original().items()}


def _own_part(held: Any) -> Any:
    """A thread that waits for its turn has mcheck's frames on top of its own."""
    while type(held) is FrameType and held.f_back and origin(held.f_code.co_filename) == "mcheck":
        held = held.f_back
    return held


@intercepts(time, "tzset")
@intercepts(_locale, "setlocale")
def _configure(original: Any, *arguments: Any) -> Any:
    """The C library keeps these settings, and uses them where no hook can tell."""
    if original.__name__ != "setlocale" or arguments[1:] not in ((), (None,)):
        world.touch(EVERYTHING, WRITE)
    return original(*arguments)


@intercepts(object, "__subclasses__")
def _subclasses(original: Any) -> Any:
    world.touch(subclasses_of(original.__self__), READ)
    return original()


@intercepts(object, "__init_subclass__")
def _class_made(original: Any, *arguments: Any, **keywords: Any) -> Any:
    """However a class is made, this is called, unless a parent's own method is. That one has a hook."""
    note_subclass(original.__self__)
    return original(*arguments, **keywords)


@intercepts(gc, "enable")
def _enable_collector(_: Any) -> None:
    """It stays off, since when it ran would depend on mcheck's own allocations."""


@intercepts(builtins, "input")
def _input(*_: Any) -> None:
    world.director.refuse("reads input. Model the possible answers with choose().")


@intercepts(os, "_exit abort")
def _exit(original: Any, *status: Any) -> None:
    end(f"os.{original.__name__}({', '.join(map(repr, status))})")


def end(cause: str) -> None:
    """Fail the execution at the current line, with no `finally` or handler run."""
    try:
        raise SystemExit(f"{cause} ends the interpreter")
    except SystemExit as error:
        world.director.fail(error)
