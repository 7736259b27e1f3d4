"""Finds the functions to rewrite, and gives them their new code.

*Watched* code is the user's and that of `watch=`: threads switch at its accesses. *Tracked* code is the part
of Python that threads and tasks coordinate through: its accesses are noted, and nothing more. A project can
have thousands of files, so each watched function at first only asks for its file to be rewritten.
"""

from __future__ import annotations

import ast
import dis
import importlib
import linecache
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from types import CodeType, FunctionType
from typing import Any, Literal, NoReturn

from mcheck._engines.scenario.rewriting.transformer import CELL_FINDER, HOOK, Transformer
from mcheck._runtime.origins import REPORTERS, author, is_generated, origin
from mcheck._runtime.sources import SourceFile, fill_in, group_code, read_source

Role = Literal["watched", "tracked", "mcheck", "reporter", "generated", "standard", "library", "unreadable"]

# The modules that are tracked, each with the definitions in it that are, or None for all.
_TRACKED: dict[str, str | None] = {
    "threading": "Condition Semaphore BoundedSemaphore Event Barrier Timer Thread",
    "concurrent.futures.thread": None,
    "queue": "Queue PriorityQueue LifoQueue",
    "concurrent.futures._base": None,
    "asyncio.locks": None,
    "asyncio.queues": None,
    "asyncio.taskgroups": None,
    "asyncio.timeouts": None,
    "asyncio.tasks": (
        "wait wait_for _wait _cancel_and_wait as_completed _AsCompletedIterator _GatheringFuture gather "
        "shield"
    ),
}
_UNLOCKED = ("asyncio.locks", "asyncio.queues")  # nothing keeps two threads from being in one of these
_TRIP = bytes(
    part
    for name in ("RESUME", "LOAD_CONST", "UNARY_NEGATIVE", "RETURN_VALUE")
    for part in (dis.opmap[name], 0)
)
# Four instructions on the first line. Tracing trusts this table to fit the code.
_TRIP_LINES = bytes([0xEB, 0])


def _with_ends(tree: ast.Module) -> ast.Module:
    """pytest adds nodes that say only where they begin."""
    node: Any
    for node in ast.walk(tree):
        if hasattr(node, "lineno") and getattr(node, "end_lineno", None) is None:
            node.end_lineno, node.end_col_offset = node.lineno, node.col_offset
    return tree


def _has_source(code: CodeType) -> bool:
    """From 3.13 on, the text of `python -c` goes by the name that all code from `exec` has."""
    return code.co_filename != "<string>" and bool(linecache.getlines(code.co_filename))


def _hooked(source: SourceFile, trees: list[ast.Module], hooks: object) -> dict[CodeType, CodeType]:
    """Each function's code as these trees compile, and its code with hooks."""
    pairs: dict[CodeType, CodeType] = {}
    by_name = {HOOK + name: getattr(hooks, name) for name in dir(hooks)}
    for tree in trees:
        plain = source.compile(tree)
        rewritten = ast.fix_missing_locations(Transformer(source.text).visit(_with_ends(tree)))
        pairs[plain] = fill_in(source.compile(rewritten), by_name)
        groups = group_code(pairs[plain], {})
        for key, olds in group_code(plain, {}).items():
            news = [code for code in groups.get(key, ()) if code.co_varnames[:1] != (CELL_FINDER,)]
            if len(news) == len(olds):
                both = zip(olds, news, strict=True)
                pairs |= {old: new for old, new in both if old.co_freevars == new.co_freevars}
    return pairs


@cache
def tracked_code(hooks: tuple[object, object]) -> dict[str, dict[CodeType, CodeType]]:
    """The new code for the tracked part of Python, by file. Ask before forking, so that it is made once.

    The second of the `hooks` are for the modules that take no lock.
    """
    files = {}
    for name, wanted in _TRACKED.items():
        filename = str(importlib.import_module(name).__file__)
        text = "".join(linecache.getlines(filename))
        tree = ast.parse(text)
        tree.body = [
            node
            for node in tree.body
            if wanted is None or not hasattr(node, "name") or node.name in wanted.split()
        ]
        source = SourceFile(filename, "", 0)
        source.text = text
        with warnings.catch_warnings(action="ignore"):
            files[filename] = _hooked(source, [tree], hooks[name in _UNLOCKED])
    return files


class _Tripwire:
    """The constant that a function negates, in place of all its code, until its file is rewritten."""

    def __init__(self, filename: str) -> None:
        self.filename = filename

    def __neg__(self) -> NoReturn:
        watcher.on_unready(self.filename)
        watcher.rewrite(self.filename)
        raise RuntimeError(f"{self.filename} was called outside an execution")


class Watcher:
    """Knows which code is watched, and rewrites it. It changes functions for good, so use it in a fork."""

    def __init__(self) -> None:
        self.on_unready: Callable[[str], None] = lambda _: None  # told of a file that is needed
        self.originals: dict[int, CodeType] = {}  # by the id of the new code
        self._packages: tuple[str, ...] = ()
        self._hooks: object = None
        self._tracked_files: set[str] = set()
        self._waiting: dict[str, list[tuple[FunctionType, CodeType]]] = defaultdict(list)
        self._pairs: dict[str, dict[CodeType, CodeType]] = {}
        self._roles: dict[int, tuple[Role, CodeType]] = {}

    def start(
        self,
        packages: tuple[str, ...],
        hooks: object,
        tracking: tuple[object, object],
        objects: Iterable[Any],
    ) -> None:
        self._packages, self._hooks = packages, hooks
        tracked = tracked_code(tracking)
        self._tracked_files = set(tracked)
        for pairs in tracked.values():
            self._register(pairs, "tracked")
        for function in objects:
            if type(function) is FunctionType:
                code = function.__code__
                if code.co_filename in tracked:
                    function.__code__ = tracked[code.co_filename].get(code, code)
                elif self.is_watched(code.co_filename) and _has_source(code):
                    self._waiting[code.co_filename].append((function, code))
                    trip = (_Tripwire(code.co_filename),)
                    function.__code__ = code.replace(
                        co_code=_TRIP, co_consts=trip, co_exceptiontable=b"", co_linetable=_TRIP_LINES
                    )

    def is_watched(self, filename: str) -> bool:
        return origin(filename) == "user" or filename.startswith(self._packages)

    def may_have_hooks(self, filename: str) -> bool:
        return filename in self._tracked_files or self.is_watched(filename)

    def is_ready(self, filename: str) -> bool:
        return filename in self._pairs

    def rewrite(self, filename: str) -> None:
        """Give a file's functions their hooks. One whose source cannot be found gets its own code back."""
        waiting = self._waiting.pop(filename, [])
        codes = [code for _, code in waiting]
        if not codes and filename not in self._pairs:
            with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
                codes = [compile("".join(linecache.getlines(filename)), filename, "exec", dont_inherit=True)]
        pairs = self._pairs.setdefault(filename, {})
        if codes and (source := read_source(codes[0])):
            with suppress(SyntaxError, RecursionError), warnings.catch_warnings(action="ignore"):
                for trees in source.readings():
                    pairs |= _hooked(source, trees, self._hooks) | pairs
                    if all(code in pairs for code in codes):
                        break
        self._register(pairs, "watched")
        for function, code in waiting:
            function.__code__ = pairs.get(code, code)

    def module_code(self, code: CodeType) -> CodeType:
        """What to run for a module that is imported from now on."""
        if not self.is_watched(code.co_filename):
            return code
        if not self.is_ready(code.co_filename):
            self.on_unready(code.co_filename)
            self.rewrite(code.co_filename)
        return self._pairs[code.co_filename].get(code, code)

    def put_back(self) -> None:
        """Let the functions that have not been rewritten run as they are."""
        for waiting in self._waiting.values():
            for function, code in waiting:
                function.__code__ = code
                self.leave_plain(code)

    def leave_plain(self, code: CodeType) -> None:
        """Take some code for the user's, though it has no hooks."""
        self._register({code: code}, "watched")

    def _register(self, pairs: dict[CodeType, CodeType], role: Role) -> None:
        for old, new in pairs.items():
            self.originals[id(new)] = old
            for inner in [new, *(code for group in group_code(new, {}).values() for code in group)]:
                self._roles[id(inner)] = role, inner

    def role(self, code: CodeType, scope: dict[str, Any]) -> Role:
        """What an execution makes of some code, whose globals are `scope`."""
        known = self._roles.get(id(code))
        if known is None:
            known = self._roles[id(code)] = self._role(code, scope), code
        return known[0]

    def _role(self, code: CodeType, scope: dict[str, Any]) -> Role:
        whose = author(code, scope)
        if whose == "mcheck":
            return "mcheck"
        if whose != "user" and str(scope.get("__name__")).partition(".")[0] in REPORTERS:
            return "reporter"
        if is_generated(code):
            return "generated"
        if code.co_code == _TRIP:
            return "watched"
        if whose == "standard":
            return "standard"
        return "unreadable" if whose == "user" or self.is_watched(code.co_filename) else "library"


watcher = Watcher()
