"""An execution that repeats the preamble in place of the scenario, and is then thrown away.

The code runs without hooks, and the kernel denies it whatever would reach the world. A statement or a fixture
that fails leaves the value that it really made.
"""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import _bootstrap
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from mcheck._engines.limits import Limits
from mcheck._engines.scenario.memory.hashes import seeded_hash
from mcheck._engines.scenario.preamble.fingerprints import files_in, fingerprint
from mcheck._engines.scenario.preamble.modules import behind, compiled_statements
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.running.execution import Execution
from mcheck._engines.scenario.steps import ENVIRONMENT, FIXTURES, Holder, Line, Outcome
from mcheck._engines.scenario.system.files import Folder
from mcheck._engines.scenario.system.set_order import Chosen
from mcheck._engines.scenario.world.kernel import world
from mcheck._runtime.errors import Refusal
from mcheck._runtime.places import code_of, place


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
        self._modules_seen: list[str] = []
        self._made: dict[Holder, Any] = {}
        self._is_last = False  # the statement in which a script checks this scenario is running
        self._folder = Path(Folder.path, "fixtures-again")
        with world.aside():
            watcher.put_back()
            Limits.__init__ = self._no_search  # type: ignore[method-assign, assignment]
            self._see(preamble.modules)
            self._folder.mkdir()
            os.chdir(self.blueprint.home)
            Chosen.walks = []
        if preamble.imports:
            vars(_bootstrap)["_gcd_import"] = partial(self._import_by_name, vars(_bootstrap)["_gcd_import"])
        world.board.importing = True
        self._repeat_imports(preamble.imports)
        self._repeat_fixtures(preamble.fixtures)
        self._report()

    def _see(self, names: Sequence[str]) -> None:
        self._modules_seen += names
        for name in names:
            vars(sys.modules[name]).setdefault("hash", partial(seeded_hash, hash))

    def _import_by_name(self, original: Callable[..., ModuleType], *arguments: Any) -> ModuleType:
        """What `importlib.import_module` loads cannot be read off the source."""
        module = original(*arguments)
        with world.aside():
            names = [each.__name__ for each in behind([module.__name__])]
            self._see(names := [name for name in names if name not in self._modules_seen])
        self._repeat_imports(names)
        return module

    def _repeat_imports(self, names: Sequence[str]) -> None:
        for name in names:
            module = sys.modules[name]
            with world.aside():
                statements = list(compiled_statements(module))
            for code, line in statements:
                watcher.leave_plain(code)
                self._is_last |= name == "__main__" and code is statements[-1][0]
                self._attempt(name, partial(exec, code, vars(module)), (code.co_filename, line))

    def _no_search(self, *_: Any) -> NoReturn:
        if self._is_last:
            self._report()
        raise _Skipped

    def _report(self) -> NoReturn:
        world.active = False
        outcome = Outcome(orders=world.outcome.orders, whole=True, unrepeated=dict(self._failed))
        if outcome.orders:
            held = self._made | {ENVIRONMENT: sorted(os.environ.items())}
            held[FIXTURES, "tmp_path"] = list(files_in(self._folder))
            held |= dict(pair for name in self._modules_seen for pair in _names_in(sys.modules[name]))
            walks = Chosen.walks or []
            outcome.fingerprints = {holder: fingerprint(each, walks) for holder, each in held.items()}
        self._deliver(outcome)

    def _repeat_fixtures(self, names: Sequence[str]) -> None:
        values = {**self.blueprint.harness.values, "tmp_path": self._folder}
        if "self" in values:
            self._made[FIXTURES, "self"] = values["self"]
        for fixture in (each for each in self.blueprint.harness.fixtures if each.name in names):

            def repeat(name: str = fixture.name, make: Callable[..., Any] = fixture.repeat) -> None:
                values[name] = self._made[FIXTURES, name] = make(values)

            code = code_of(fixture.function)
            self._attempt(
                f"fixture {fixture.name}",
                repeat,
                (code.co_filename, code.co_firstlineno) if code else ("", 0),
            )

    def _attempt(self, owner: str, run: Callable[[], Any], line: Line) -> None:
        self._has_failed, world.board.denied = False, b""
        try:
            run()
        except _Skipped:
            pass
        except BaseException:
            self._has_failed = True
        if self._has_failed or world.board.denied:  # the code may have caught that, and gone another way
            self._failed[owner].append(place(*line))
        world.active = True

    def refuse(self, fact: str, *_: Any, **__: Any) -> NoReturn:
        self._has_failed = True
        raise Refusal(fact)
