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
from types import CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

from mcheck._engines.callers import Answers, Call, stand_ins
from mcheck._engines.scenario.memory.hashes import seeded_hash
from mcheck._engines.scenario.preamble.caller import CALLER, preparations
from mcheck._engines.scenario.preamble.fingerprints import counterpart, equal_among, files_in, fingerprint
from mcheck._engines.scenario.preamble.libraries import Libraries
from mcheck._engines.scenario.preamble.modules import behind, compiled_statements
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.running.execution import Execution
from mcheck._engines.scenario.steps import ENVIRONMENT, FIXTURES, INPUTS, Holder, Line, Outcome
from mcheck._engines.scenario.system.files import Folder
from mcheck._engines.scenario.system.set_order import Chosen
from mcheck._engines.scenario.world.kernel import world
from mcheck._results.result import Result
from mcheck._runtime.errors import Refusal
from mcheck._runtime.places import code_of, place, user_line
from mcheck._spec.fixtures import Fixture, first_value


class _Skipped(BaseException):
    """A script checks something else before this scenario, which there is no need to repeat."""


def _names_in(module: ModuleType) -> Iterator[tuple[Holder, Any]]:
    """Its variables, and the attributes of its classes."""
    for name, value in list(vars(module).items()):
        if not name.startswith("__"):
            yield (module.__name__, name), value
            if type(value) is FunctionType and "pytestmark" in vars(value):
                yield (module.__name__, name, "pytestmark"), vars(value)["pytestmark"]
            if issubclass(type(value), type) and value.__module__ == module.__name__:
                yield from (((module.__name__, name, key), each) for key, each in vars(value).items())


def _run(code: CodeType, module: ModuleType) -> None:
    first_value(eval(code, vars(module)))  # a statement with an `await` gives a coroutine


class Repetition(Execution):
    def _build(self) -> None:
        preamble = self.job.repeats
        assert preamble
        self._failed: dict[str, list[str]] = defaultdict(list)
        self._modules_seen: list[str] = []
        self._made: dict[Holder, Any] = {}
        self._is_last = False  # the statement or the function that checks this scenario is running
        self._inputs: list[dict[str, Any]] = []  # of each check that may be this one
        self._libraries: Libraries | None = None
        self._walked_at: list[Line] = []
        self._folder = Path(Folder.path, "fixtures-again")
        with world.aside():
            watcher.put_back()
            stand_ins.append(self._answer)
            self._see(preamble.modules)
            self._folder.mkdir()
            os.chdir(self.blueprint.home)
            Chosen.walks, Chosen.on_walk = [], self._note_walk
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
                self._is_last = code is statements[-1][0]
                self._attempt(name, partial(_run, code, module), (code.co_filename, line))

    def _note_walk(self) -> None:
        with world.aside():
            self._walked_at += filter(None, [user_line()])
            self._libraries = self._libraries or Libraries(self._modules_seen)

    def _answer(self, call: Call) -> Any:
        """In place of a check. The repetition ends at the one that has the inputs of the real one."""
        real = self.blueprint.call
        if real and self._is_last and call.site == real.site:
            with world.aside():
                self._inputs.append(inputs := call.inputs())
                if equal_among([inputs], real.inputs(), Chosen.walks or []):
                    self._inputs = [inputs]
                    self._report()
        if answers := Answers.by_site.get(call.site):
            if isinstance(answer := answers.pop(0), Exception):
                raise answer
            return answer
        if self._inputs:  # a later round of a loop may be the real one
            return Result("", {}, "holds", True, 0, 0, 0, 0, 0.0, [], [])
        raise _Skipped

    def _report(self) -> NoReturn:
        world.active = False
        outcome = Outcome(orders=world.outcome.orders, whole=True, unrepeated=dict(self._failed))
        if outcome.orders:
            walks, outcome.walked_at = Chosen.walks or [], list(dict.fromkeys(self._walked_at))
            held = self._made | {ENVIRONMENT: sorted(os.environ.items())}
            held |= self._libraries.findings() if self._libraries else {}
            held[FIXTURES, "tmp_path"] = list(files_in(self._folder))
            held |= dict(pair for name in self._modules_seen for pair in _names_in(sys.modules[name]))
            for name, real in self.blueprint.call.inputs().items() if self.blueprint.call else ():
                if candidates := [each[name] for each in self._inputs if name in each]:
                    held[INPUTS, name] = counterpart(candidates, real, walks)
            outcome.fingerprints = {holder: fingerprint(each, walks) for holder, each in held.items()}
        self._deliver(outcome)

    def _repeat_fixtures(self, names: Sequence[str]) -> None:
        values = {**self.blueprint.fixtures.values, "tmp_path": self._folder}
        if "self" in values:
            self._made[FIXTURES, "self"] = values["self"]
        for fixture in (each for each in preparations(self.blueprint) if each.name in names):
            self._is_last = fixture.name == CALLER
            code = code_of(fixture.function)
            line = (code.co_filename, code.co_firstlineno) if code else ("", 0)
            self._attempt(f"fixture {fixture.name}", partial(self._repeat_fixture, fixture, values), line)

    def _repeat_fixture(self, fixture: Fixture, values: dict[str, Any]) -> None:
        made = fixture.repeat(values)
        if fixture.is_parameter:
            with world.aside():
                candidates, made = made, counterpart(made, values[fixture.name], Chosen.walks or [])
            if any(made is each for each in candidates):
                values[fixture.name] = made
        else:
            values[fixture.name] = made
        self._made[FIXTURES, fixture.name] = made

    def _attempt(self, owner: str, run: Callable[[], Any], line: Line) -> None:
        self._has_failed, world.board.denied = False, b""
        try:
            run()
        except _Skipped:
            pass
        except BaseException:
            self._has_failed = True
        # The code may have caught a denial, and gone another way. What follows the check is of no account.
        if (self._has_failed or world.board.denied) and not self._inputs:
            self._failed[owner].append(place(*line))
        world.active = True

    def refuse(self, fact: str, *_: Any, **__: Any) -> NoReturn:
        self._has_failed = True
        raise Refusal(fact)
