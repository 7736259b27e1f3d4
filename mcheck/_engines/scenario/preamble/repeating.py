"""An execution that repeats the preamble in place of the scenario, and is then thrown away.

The code runs without hooks, and the kernel denies it whatever would reach the world. A statement or a fixture
that fails leaves the value that it really made.
"""

from __future__ import annotations

import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from mcheck._engines.limits import Limits
from mcheck._engines.scenario.memory.hashes import seeded_hash
from mcheck._engines.scenario.preamble.fingerprints import files_in, fingerprint
from mcheck._engines.scenario.preamble.modules import compiled_statements
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.running.execution import Execution
from mcheck._engines.scenario.steps import FIXTURES, Holder, Line, Outcome
from mcheck._engines.scenario.system.set_order import Chosen
from mcheck._engines.scenario.world.kernel import world
from mcheck._runtime.errors import Refusal
from mcheck._runtime.places import code_of, place


def _no_search(*_: Any) -> NoReturn:
    raise _Skipped


class _Skipped(BaseException):
    """A script checks something else before this scenario, which there is no need to repeat."""


def _names_in(module: ModuleType) -> Iterator[tuple[Holder, Any]]:
    """Its variables, and the attributes of its classes."""
    for name, value in list(vars(module).items()):
        if not name.startswith("__"):
            yield (module.__name__, name), value
            if issubclass(type(value), type) and value.__module__ == module.__name__:
                yield from (((module.__name__, name, key), each) for key, each in vars(value).items())


class Repetition(Execution):
    def _build(self) -> None:
        preamble = self.job.repeats
        assert preamble
        self._failed: dict[str, list[str]] = defaultdict(list)
        with world.aside():
            watcher.put_back()
            Limits.__init__ = _no_search  # type: ignore[method-assign, assignment]
            for name in preamble.modules:
                vars(sys.modules[name]).setdefault("hash", partial(seeded_hash, hash))
            Chosen.walks = []
        world.board.importing = True
        for name in preamble.imports:
            module = sys.modules[name]
            with world.aside():
                statements = list(compiled_statements(module))
            for code, line in statements:
                watcher.leave_plain(code)
                self._attempt(name, partial(exec, code, vars(module)), (code.co_filename, line))
        held = self._repeat_fixtures(preamble.fixtures)
        world.active = False
        outcome = Outcome(orders=world.outcome.orders, whole=True, unrepeated=dict(self._failed))
        if outcome.orders:
            held |= dict(pair for name in preamble.modules for pair in _names_in(sys.modules[name]))
            outcome.fingerprints = {holder: fingerprint(each, Chosen.walks) for holder, each in held.items()}
        self._deliver(outcome)

    def _repeat_fixtures(self, names: Sequence[str]) -> dict[Holder, Any]:
        with world.aside():
            folder = Path(tempfile.mkdtemp(prefix="again", dir="."))
        values = {**self.blueprint.harness.values, "tmp_path": folder.absolute()}
        made: dict[Holder, Any] = {}
        for fixture in (each for each in self.blueprint.harness.fixtures if each.name in names):

            def repeat(name: str = fixture.name, make: Callable[..., Any] = fixture.repeat) -> None:
                values[name] = made[FIXTURES, name] = make(values)

            code = code_of(fixture.function)
            self._attempt(
                f"fixture {fixture.name}",
                repeat,
                (code.co_filename, code.co_firstlineno) if code else ("", 0),
            )
        with world.aside():
            return made | {(FIXTURES, "tmp_path"): list(files_in(folder))}

    def _attempt(self, owner: str, run: Callable[[], Any], line: Line) -> None:
        try:
            run()
        except _Skipped:
            pass
        except BaseException:
            self._failed[owner].append(place(*line))
        world.active = True

    def refuse(self, fact: str, *_: Any, **__: Any) -> NoReturn:
        raise Refusal(fact)
