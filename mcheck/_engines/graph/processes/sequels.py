"""Takes a process's step with no replay, where at most its tool call has to run.

A step is a call and its *sequel*: the code from there to the next pause. The core reuses a step only where
both halves read the same, but a sequel sees no more of the tool than its reply, and a call sees nothing of
its caller. So each half is kept by itself. A sequel is reused wherever the process stands at the same place,
gets the same reply and reads the same values, and a call wherever it is made of a tool in the same state.
"""

from __future__ import annotations

from collections.abc import Hashable
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, NamedTuple

from mcheck._engines.graph.layout.slots import Cell
from mcheck._engines.graph.processes.history import is_in_tool, is_same, used_only_tools
from mcheck._engines.graph.tracking.trials import Record
from mcheck._runtime.errors import Abort
from mcheck._runtime.process import Process, Request, Task
from mcheck._spec.calls import Call, is_plain
from mcheck._spec.process import asyncio_patches
from mcheck._values.codec import Uncapturable
from mcheck._values.freeze import Freezer

if TYPE_CHECKING:
    from mcheck._engines.graph.tracking.tracked import Tracked

_MOST = 1_000  # halves that are kept for one position, or for one call


class Half(NamedTuple):
    """What came of a call, or of a sequel."""

    reads: dict[int, None]
    writes: dict[int, int]  # a sequel's include the process's new position
    replaced: list[Cell]  # while they had no items, so that none had to be emptied
    record: Record | None  # if it has anything to say about orders
    reply: Hashable  # of a call


class Halves:
    """The calls of one method with the same arguments, or the sequels of one position, by what they read."""

    def __init__(self) -> None:
        self._reads: dict[tuple[int, ...], None] = {}  # each list of slots that one has read
        self.known: dict[Hashable, Half] = {}

    def add(self, run: Tracked, given: Hashable, half: Half) -> None:
        """Keep the one that has just run, unless it looked at all of something that may yet grow."""
        if not run.record.tags and len(self.known) < _MOST:
            reads = tuple(half.reads)
            self._reads[reads] = None
            self.known[given, reads, *map(run.vectors[0].__getitem__, reads)] = half

    def find(self, run: Tracked, given: Hashable) -> Half | None:
        for reads in self._reads:
            half = self.known.get((given, reads, *map(run.vectors[0].__getitem__, reads)))
            if half and not (half.replaced and any(cell.everything.slots for cell in half.replaced)):
                return half
        return None


class Sequels:
    """What has followed the call that one position stands at."""

    def __init__(self, run: Tracked, call: Call, drops_reply: bool) -> None:
        self._call = call.copy(run)  # the tool may keep or change the arguments that it is given
        self._drops_reply = drops_reply
        self._sequels, self._calls = Halves(), Halves()
        request = call.tool, call.name, call.arguments, call.keywords
        if key := _value_key(run, request):
            self._calls = run.proxy_set.calls.setdefault((key, drops_reply, call.manner), self._calls)

    def reply_key(self, run: Tracked, call: Call, reply: object) -> Hashable:
        """All that a sequel can tell about a reply, or None if that is not known."""
        if is_plain(reply) and self._drops_reply:
            return (call.rebuild,)
        key = _value_key(run, reply)
        return key and (call.rebuild, key)

    def add(self, run: Tracked, reply: Hashable, writes: dict[int, int]) -> None:
        """Keep the sequel that has just run."""
        slots = run.layout.slots
        reads = {index: None for index in run.record.reads if not is_in_tool(run, slots[index])}
        writes = {index: number for index, number in writes.items() if not is_in_tool(run, slots[index])}
        self._sequels.add(run, reply, Half(reads, writes, [*run.replaced], _orders(run.record), None))

    def take(self, run: Tracked, task: Task) -> tuple[Half, Half] | None:
        """The call and its sequel in the run's state, if the sequel is known."""
        if not self._sequels.known:
            return None
        call = self._calls.find(run, None) or self._carry_out(run, task)
        if call and (sequel := self._sequels.find(run, call.reply)):
            return call, sequel
        run.widths.clear()
        return None

    def _carry_out(self, run: Tracked, task: Task) -> Half | None:
        """Make the call, and leave the proxies empty. None if there is more to it than a reply."""
        run.release()
        call = self._call.copy(run)
        caller = run.process = _Caller(task, run)
        try:
            try:
                with asyncio_patches():
                    context = copy_context()
                    context.run(call.perform)
            except (Abort, KeyboardInterrupt, MemoryError):
                raise
            except BaseException:
                if run.aborted:
                    raise
                return None
            if not (caller.is_ordinary and used_only_tools(run) and is_same(context, copy_context())):
                return None
            record, reply, slots = run.record, self.reply_key(run, call, caller.reply), run.layout.slots
            reads = {index: None for index in record.reads if is_in_tool(run, slots[index])}
            try:
                half = Half(reads, run.written(), [*run.replaced], _orders(record), reply)
            except Uncapturable:  # the replay will say so
                return None
            if not run.widths:
                self._calls.add(run, None, half)
            return half
        finally:
            run.process = None
            run.release()


def _orders(record: Record) -> Record | None:
    if not (record.widest or record.named or record.sensitive or record.sets):
        return None
    kept = Record()  # an audit goes on to change the run's own
    kept.add_orders(record)
    return kept


def _value_key(run: Tracked, value: object) -> Hashable:
    """Equal for values that no code could tell apart. None if this one cannot be captured."""
    try:
        return Freezer(run.codec, exact=True).freeze(value), _stored_parts(run, value)
    except Uncapturable:
        return None


def _stored_parts(run: Tracked, value: object) -> Hashable:
    """Which parts of a value are the very objects that states hold, as `is` could tell."""
    inside = [_stored_parts(run, part) for part in value] if type(value) is tuple else []
    return id(value) in run.codec.known, *inside


class _Caller(Process):
    """Stands for a process while its call alone is carried out."""

    run: Tracked
    reply: Any = None
    is_ordinary = True  # whether the calls that the tool made in turn were given plain data

    def note(self, call: Request, outcome: tuple[str, object]) -> None:
        if self.atomic:
            self.is_ordinary = self.is_ordinary and is_plain(outcome)
        else:
            self.reply = outcome[1]

    def assume(self, fact: str) -> None:
        self.run.proxy_set.assumed.add(fact)
