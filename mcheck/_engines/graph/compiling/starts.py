"""The initial states: one for each branch of `__init__`, found a batch at a time as they are asked for.

Python runs the first branches. If there are more, the machine goes on with them, and Python checks some.
"""

from __future__ import annotations

import zlib
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from mcheck._engines.graph.audit.runner import Runner, Stale
from mcheck._engines.graph.layout.facts import Facts, facts_of
from mcheck._engines.graph.layout.shape import Shape
from mcheck._engines.graph.layout.slots import Layout
from mcheck._engines.graph.steps.instances import RuleStats
from mcheck._engines.graph.tracking.tracked import ProxySet
from mcheck._engines.graph.tracking.trials import (
    Execution,
    NewCode,
    Record,
    SetOrderError,
    Trial,
    splits,
)
from mcheck._native import Core, count_orders
from mcheck._real.building import NO_INITIAL_STATE, Hosts, construct, init_error
from mcheck._runtime.errors import ModelError, Refusal
from mcheck._runtime.hosts import own_dict
from mcheck._spec.rules import LEDGER, PROTOCOL
from mcheck._spec.worlds import settings_of

if TYPE_CHECKING:
    from mcheck._engines.graph.translating.machine import Machine

Script = list[int]  # the position of the option that each `choose` takes
_FIRST_BRANCHES = 16  # that Python always runs and audits
_THINNED = 256  # after those, it audits one in so many
_PYTHON_BATCH, _MACHINE_BATCH = 1_024, 16_384  # branches
_AT_ONCE = 100_000  # states that are found before any is asked for, so that mistakes show early


class InitRunner:
    """Runs `__init__` in Python."""

    hosts: Hosts  # as the first branch made it

    def __init__(self, runner: Runner, cls: type, params: Mapping[str, Any]) -> None:
        self.runner, self.cls, self.params = runner, cls, params
        self.stats = RuleStats(0)
        runner.outside.adopt(cls, *params.values())

    def error(self, fact: str, line: tuple[str, int] | None = None) -> ModelError:
        return init_error(self.cls, fact, line)

    def _construct(self, script: Script, trial: Trial, record: Record) -> tuple[Execution, Hosts | None]:
        while True:
            run = Execution("init", script, self.runner.codec, False, trial, record)
            self.stats.calls += 1
            try:
                return run, construct(self.runner, run, self.cls, self.params)
            except (Stale, NewCode):
                trial = trial._replace(audited=True)

    def first(self, shape: Shape) -> tuple[Hosts, Facts]:
        """The hosts and the facts of the first initial state."""
        script: Script | None = []
        try:
            while script is not None:
                run, hosts = self._construct(
                    script, Trial(audited=self.stats.calls < _FIRST_BRANCHES), Record()
                )
                if hosts:
                    self.hosts = hosts
                    self.runner.outside.adopt(*{type(host): None for host in hosts.world.hosts.values()})
                    return hosts, facts_of(Layout(Core(None), self.runner.codec, shape, None, hosts), hosts)
                script = run.next_script()
        except Refusal as refusal:
            raise self.error(refusal.fact, refusal.line) from None
        raise self.error(NO_INITIAL_STATE)

    def branch(
        self, proxy_set: ProxySet, script: Script, trial: Trial, record: Record
    ) -> tuple[Execution, bytes | None]:
        """One branch, and its state unless a guard ruled it out."""
        codec, layout = self.runner.codec, proxy_set.layout
        try:
            run, hosts = self._construct(script, trial, record)
            if hosts is None:
                return run, None
            if settings_of(hosts.world.hosts) != settings_of(self.hosts.world.hosts):
                raise self.error(
                    "makes different agents, networks or tools on different branches of choose(). Make the "
                    "same ones on each, or turn the choice into a parameter and use --sweep."
                )
            facts = facts_of(layout, hosts)
            if layout.twins and run.script:  # with no choices it is the first state again, in new objects
                layout.twins.store(*facts, *facts.values())
        except Refusal as refusal:
            raise self.error(refusal.fact, refusal.line) from None
        for host in hosts.world.hosts.values():
            codec.remove_host(host, own_dict(host))
        for cell in {layout.slot(key).cell: None for key in facts}:
            proxy_set.cell(proxy_set.bindings[0][cell.host], cell.name)
        return run, layout.vector(facts)


class _Chunk(NamedTuple):
    """Some initial states. They differ little, so they compress well."""

    states: int
    size: int  # of each vector
    vectors: bytes
    scripts: bytes  # for each state, its script's length and its script


def _batch(states: int, vectors: bytes, scripts: bytes) -> _Chunk:
    return _Chunk(states, len(vectors) // states, zlib.compress(vectors, 1), zlib.compress(scripts, 1))


def _split_scripts(flat: bytes) -> Iterator[Script]:
    numbers = iter(array("I", flat))
    return (list(islice(numbers, length)) for length in numbers)


def _key(state: bytes | None) -> bytes | None:
    return state and state.rstrip(b"\0")


class InitialStates:
    """The initial states as vectors, numbered in the order of their scripts. Two may be the same state."""

    def __init__(
        self, initialiser: InitRunner, proxy_set: ProxySet, machine: Callable[[], Machine] | None
    ) -> None:
        self._initialiser, self._proxy_set, self._machine = initialiser, proxy_set, machine
        self.stats = initialiser.stats
        self.native_runs = 0
        self._record = Record()  # of the orders that `__init__` used
        self._function: int | None = None  # its translation, while the machine has not bailed
        self._batches: list[_Chunk] = []
        self._ends: list[int] = []  # the number of states up to the end of each batch
        self._next: Script | None = []
        self._tried = 0  # branches, by Python
        self._opened = lru_cache(1)(lambda position: zlib.decompress(self._batches[position].vectors))
        self.has(_AT_ONCE)

    def has(self, number: int) -> bool:
        """Whether there is a state with this number."""
        while number >= self.found and self._next is not None:
            self._find_more()
        return number < self.found

    @property
    def found(self) -> int:
        return self._ends[-1] if self._ends else 0

    def _place(self, number: int) -> tuple[int, int]:
        if not self.has(number):
            raise IndexError(number)
        position = bisect_right(self._ends, number)
        return position, number - self._ends[position] + self._batches[position].states

    def __getitem__(self, number: int) -> bytes:
        position, offset = self._place(number)
        size = self._batches[position].size
        return self._opened(position)[offset * size : (offset + 1) * size]

    def script(self, number: int) -> Script:
        position, offset = self._place(number)
        return next(islice(_split_scripts(zlib.decompress(self._batches[position].scripts)), offset, None))

    def _all(self) -> Iterator[_Chunk]:
        position = number = 0
        while self.has(number):
            yield self._batches[position]
            position, number = position + 1, self._ends[position]

    def batches(self) -> Iterator[tuple[bytes, int]]:
        """Vectors that are joined together, each time with the size of one."""
        return ((zlib.decompress(batch.vectors), batch.size) for batch in self._all())

    def __iter__(self) -> Iterator[bytes]:
        return (flat[at : at + size] for flat, size in self.batches() for at in range(0, len(flat), size))

    # Finding them.

    def _find_more(self) -> None:
        started = perf_counter()
        if self._tried == _FIRST_BRANCHES and self._function is None:
            self._function = self._translated()
        if self._function is None or not self._by_machine(self._function):
            self._function = None
            self._by_python(_PYTHON_BATCH if self._tried else _FIRST_BRANCHES)
        if self._next is None:
            loose = self._is_walked_by_a_library()
            if loose or (self._record.widest > 1 and not self._machine_ignores_order()):
                self._check_order(loose)
        # Steps have to be audited in the code that they share with `__init__`, too.
        self._initialiser.runner.instruments.forget_seen()
        self.stats.seconds += perf_counter() - started

    def _keep(self, states: int, vectors: bytes, scripts: bytes) -> None:
        if states:
            self._batches.append(_batch(states, vectors, scripts))
            self._ends.append(self.found + states)

    def _by_python(self, branches: int) -> None:
        initialiser, found, scripts = self._initialiser, [], array("I")
        for _ in range(branches):
            if self._next is None:
                break
            audited = self._tried < _FIRST_BRANCHES or not self._tried % _THINNED
            run, state = initialiser.branch(self._proxy_set, self._next, Trial(audited=audited), self._record)
            if state is not None:
                found.append(state)
                scripts.extend([len(run.script), *run.script])
                self._check_classes(self.found + len(found))
            if audited and _key(state) != self._again(run.script):
                raise initialiser.error(
                    "gave two different states from the same parameters. Does it use a counter, define a "
                    "class, or change a global, a class attribute or a default argument?"
                )
            self._tried, self._next = self._tried + 1, run.next_script()
        unpack = self._proxy_set.layout.unpack
        self._keep(len(found), b"".join([unpack(state).tobytes() for state in found]), scripts.tobytes())

    def _again(self, script: Script) -> bytes | None:
        return _key(self._initialiser.branch(self._proxy_set, script, Trial(audited=True), Record())[1])

    def _check_classes(self, states: int) -> None:
        classes = self._initialiser.runner.codec.classes if 1 < states <= _FIRST_BRANCHES else ()
        if made := [cls for cls in classes if "__init__.<locals>" in cls.__qualname__]:
            raise self._initialiser.error(
                f"defines the class {made[0].__name__} anew on each branch of choose(). Move it out of "
                "__init__."
            )

    def _translated(self) -> int | None:
        if (
            self._machine is None
            or not self.found
            or self._initialiser.hosts.terms.keys() != {PROTOCOL, LEDGER}
        ):
            return None
        held = [key for key in self._proxy_set.layout.facts(self[0]) if key[:2] == ("attribute", PROTOCOL)]
        return self._machine().initialiser(self._initialiser.params, [name for _, _, name in held])

    def _by_machine(self, function: int) -> bool:
        """False if Python has to do these branches, and so all the rest."""
        assert self._next is not None
        reason, batch = self._proxy_set.layout.core.enumerate(
            function, self[0], self._next, _MACHINE_BATCH, 0
        )
        if batch is None:
            assert reason is not None
            self.stats.fallbacks[reason[0], (reason[1], reason[2]) if reason[1] else None] += 1
            return False
        states, vectors, scripts, novel, dropped, following, _, widest, arranged = batch
        size, checked = len(vectors) // (states or 1), {0, *array("I", novel)}
        claims = [
            (script, _key(vectors[number * size : (number + 1) * size]))
            for number, script in enumerate(islice(_split_scripts(scripts), max(checked) + 1))
            if number in checked
        ]
        claims += [(script, None) for script in _split_scripts(dropped)]
        if any(self._again(script) != state for script, state in claims):
            self.stats.fallbacks["gave another state when translated, which is a bug in mcheck", None] += 1
            return False
        self._record.widest = max(self._record.widest, widest)
        self._record.arranged = max(self._record.arranged, min(arranged, 16) if widest else 0)
        self._keep(states, vectors, scripts)
        self.native_runs += states
        self._next = None if following is None else list(array("I", following))
        return True

    # The order of sets.

    def _variants(self) -> list[int]:
        count = min(count_orders(self._record.widest), max(2, 200 // self.found))
        return [*range(1, count), *splits(self._record)]

    def _machine_ignores_order(self) -> bool:
        def effect(function: int, variant: int) -> int | None:
            total, script = 0, b""
            while True:
                core = self._proxy_set.layout.core
                _, batch = core.enumerate(function, self[0], array("I", script), _MACHINE_BATCH, variant)
                if batch is None:
                    return None
                *_, following, states_hash, _, _ = batch
                total += states_hash
                if following is None:
                    return total % 2**64
                script = following

        if self._function is None:
            return False
        effects = {effect(self._function, variant) for variant in (0, *self._variants())}
        return len(effects) == 1 and None not in effects

    def _is_walked_by_a_library(self) -> bool:
        """Whether making its sets loose shows more of them being put in an order."""
        if not (self.found and self._record.sets):
            return False
        plain, loose = Record(), Record()
        self._initialiser.branch(self._proxy_set, self.script(0), Trial(loose=True), loose)
        if loose.arranged:
            self._initialiser.branch(self._proxy_set, self.script(0), Trial(), plain)
            self._record.add_orders(loose)
        return loose.arranged > plain.arranged

    def _check_order(self, loose: bool) -> None:
        def states(trial: Trial, seen: Record) -> Iterator[bytes]:
            script: Script | None = []
            while script is not None:
                run, state = self._initialiser.branch(
                    self._proxy_set, script, trial._replace(loose=loose), seen
                )
                if state is not None:
                    yield state
                script = run.next_script()

        # A library has walked the plain sets in Python's own order, which may be any of those to be tried.
        usual = list(states(Trial(), Record())) if loose else self

        def differs(trial: Trial, seen: Record, key: Callable[[bytes], Any] = _key) -> bool:
            return set(map(key, states(trial, seen))) != set(map(key, usual))

        for variant in self._variants():
            seen = Record()
            if differs(Trial(variant, "sets"), seen):
                line = next((at for at in list(seen.lines) if differs(Trial(variant, at), Record())), None)
                fact = (
                    "depends on the order of a set, which Python does not promise. Sort it, keep it as a "
                    "set, or use choose() to try every member."
                )
                error = self._initialiser.error(fact, line)
                matters = differs(Trial(variant, "sets"), Record(), self._proxy_set.layout.contents)
                raise error if matters else SetOrderError(*error.args)
