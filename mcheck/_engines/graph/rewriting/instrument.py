"""Swaps the user's functions for rewritten ones while a run lasts.

Functions belong to the whole process, so runs in different threads take turns, and runs that nest
share what has been swapped until the last of them ends.

Only the files that a run uses are rewritten, so a large application costs little. A function is found in its
module, or is offered by the guard, which follows all that the user's code names and sees each call of an
audit.
"""

from __future__ import annotations

from threading import RLock
from types import CodeType, FunctionType
from typing import Any
from weakref import WeakSet

from mcheck._engines.graph.rewriting.definitions import functions_in, scopes_of
from mcheck._engines.graph.rewriting.sources import RewrittenFile, rewrite_file
from mcheck._native import change_class
from mcheck._runtime.sources import read_source
from mcheck._values.closures import take_survivors
from mcheck._values.external.state import AsWritten
from mcheck._values.loose import LooseFrozenset, LooseSet

_lock = RLock()
_entered: list[Instruments] = []
_sources: dict[int, RewrittenFile] = {}  # by id: every file that was rewritten
_originals: dict[int, CodeType] = {}  # by the id of rewritten code, which its source keeps alive
_tried: dict[int, CodeType] = {}  # by id
_swapped: WeakSet[FunctionType] = WeakSet()
_by_file: dict[str, RewrittenFile] = {}
_scopes: dict[int, dict[str, Any]] = {}  # by id: the namespaces that were searched
_loosened: list[tuple[object, type]] = []  # sets, with their own classes
_waiting: dict[str, WeakSet[FunctionType]] = {}  # by the name of a file that is not covered yet


def _note(original: CodeType, rewritten: CodeType, source: RewrittenFile) -> None:
    """Remember the way back, also for the functions that this code will make."""
    _originals.setdefault(id(rewritten), original)
    _tried[id(original)] = original
    for inner in original.co_consts:
        if type(inner) is CodeType and (counterpart := source.rewritten(inner)):
            _note(inner, counterpart, source)
    for inner in rewritten.co_consts:
        if type(inner) is CodeType and id(inner) not in _originals:
            _note(source.written(inner), inner, source)


class Instruments(AsWritten):
    """Gives the user's functions their rewritten code, from when each is first met until the run ends."""

    def __enter__(self) -> Instruments:
        _lock.acquire()
        _entered.append(self)
        self.forget_seen()
        return self

    def __exit__(self, *_: object) -> None:
        """Give every function its own code back, and every set its class."""
        try:
            _entered.remove(self)
            self.forget_seen()
            if not _entered:
                for function in [*_swapped, *take_survivors()]:
                    if original := _originals.get(id(function.__code__)):
                        function.__code__ = original
                while _loosened:
                    change_class(*_loosened.pop())
                for table in (_sources, _originals, _tried, _by_file, _scopes, _waiting, _swapped):
                    table.clear()
        finally:
            _lock.release()

    def loosen(self, held: object) -> None:
        """Have a set ask each execution for its order, whoever walks it."""
        if self in _entered:
            _loosened.append((held, type(held)))
            change_class(held, LooseSet if type(held) is set else LooseFrozenset)

    def cover(self, code: CodeType, scope: dict[str, Any] | None = None) -> bool:
        """Rewrite the file that holds this code, unless that was tried. True if any function changed.

        That reaches the functions that were offered, and those in `scope`, or else in the file's modules.
        """
        if id(code) in _originals or id(code) in _tried or self not in _entered:
            return False
        _tried[id(code)] = code
        source, filename = rewrite_file(read_source(code)), code.co_filename
        if source is None:
            return False
        _sources[id(source)] = _by_file[filename] = source
        functions = list(_waiting.pop(filename, ()))
        for namespace in scopes_of(filename) if scope is None else [scope]:
            if id(namespace) not in _scopes:
                _scopes[id(namespace)] = namespace
                functions += functions_in(namespace)
        return sum(map(self.offer, functions)) > 0

    def offer(self, function: FunctionType) -> bool:
        """Rewrite a function that the run may call: now, or once its file is covered. True if it changed."""
        live = function.__code__
        if id(live) in _originals or self not in _entered:
            return False
        source = _by_file.get(live.co_filename)
        if source is None:
            _waiting.setdefault(live.co_filename, WeakSet()).add(function)
            return False
        _tried[id(live)] = live
        if rewritten := source.rewritten(live):
            _note(live, rewritten, source)
            _swapped.add(function)
            function.__code__ = rewritten
        return rewritten is not None

    def is_uninstrumented(self, code: CodeType) -> bool:
        """Whether this code runs as it was written, with no hooks."""
        return id(code) not in _originals

    def original(self, code: CodeType) -> CodeType:
        """The code as the user wrote it."""
        return _originals.get(id(code), code)

    def forget_seen(self) -> None:
        """Make all code new again, for a search that starts over."""
        for source in _sources.values():
            source.probes.forget()
