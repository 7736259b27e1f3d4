"""Swaps the user's functions for rewritten ones while a run lasts.

Functions belong to the whole process, so runs in different threads take turns, and runs that nest
share what has been swapped until the last of them ends.
"""

from __future__ import annotations

import gc
from threading import RLock
from types import CodeType, FunctionType

from mcheck._compile.rewriting.sources import Source, read_source

_lock = RLock()
_entered: list[Instruments] = []
_sources: dict[int, Source] = {}  # by id: every file that was rewritten
_originals: dict[int, CodeType] = {}  # by the id of rewritten code, which its source keeps alive
_tried: dict[int, CodeType] = {}  # by id


def _functions() -> list[FunctionType]:
    return [obj for obj in gc.get_objects() if type(obj) is FunctionType]


def _note(original: CodeType, rewritten: CodeType, source: Source) -> None:
    """Remember the way back, also for the functions that this code will make."""
    _originals.setdefault(id(rewritten), original)
    _tried[id(original)] = original
    for inner in original.co_consts:
        if type(inner) is CodeType and (counterpart := source.rewritten(inner)):
            _note(inner, counterpart, source)
    for inner in rewritten.co_consts:
        if type(inner) is CodeType and id(inner) not in _originals:
            _note(source.plain(inner), inner, source)


class Instruments:
    def __enter__(self) -> Instruments:
        _lock.acquire()
        _entered.append(self)
        self.forget_seen()
        return self

    def __exit__(self, *_: object) -> None:
        """Give every function its own code back."""
        try:
            _entered.remove(self)
            self.forget_seen()
            if not _entered:
                for function in _functions() if _originals else ():
                    if original := _originals.get(id(function.__code__)):
                        function.__code__ = original
                for table in (_sources, _originals, _tried):
                    table.clear()
        finally:
            _lock.release()

    def cover(self, code: CodeType) -> bool:
        """Rewrite the file that holds this code, unless that was tried. True if any function changed."""
        if id(code) in _originals or id(code) in _tried or self not in _entered:
            return False
        _tried[id(code)] = code
        source = read_source(code)
        if source is None:
            return False
        _sources[id(source)] = source
        filename, changed = code.co_filename, False
        for function in _functions():
            live = function.__code__
            if live.co_filename == filename and id(live) not in _originals:
                _tried[id(live)] = live
                if rewritten := source.rewritten(live):
                    _note(live, rewritten, source)
                    function.__code__ = rewritten
                    changed = True
        return changed

    def is_blind(self, code: CodeType) -> bool:
        """Whether this code runs as it was written, with no hooks."""
        return id(code) not in _originals

    def original(self, code: CodeType) -> CodeType:
        """The code as the user wrote it."""
        return _originals.get(id(code), code)

    def forget_seen(self) -> None:
        """Make all code new again, for a search that starts over."""
        for source in _sources.values():
            source.probes.forget()
