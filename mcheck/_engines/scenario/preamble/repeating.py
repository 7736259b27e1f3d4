"""An execution that repeats the preamble in place of the scenario, and is then thrown away.

The code runs without hooks, and the kernel denies it whatever would reach the world. A statement or a fixture
that fails leaves the value that it really made.
"""

from __future__ import annotations

import dis
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib import _bootstrap
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

from mcheck._engines.callers import Call, stand_ins
from mcheck._engines.scenario.memory.hashes import seeded_hash
from mcheck._engines.scenario.preamble.caller import CALLER, preparations
from mcheck._engines.scenario.preamble.fingerprints import files_in, fingerprint
from mcheck._engines.scenario.preamble.libraries import Libraries
from mcheck._engines.scenario.preamble.modules import behind, compiled_statements, names_in
from mcheck._engines.scenario.preamble.traces import leaves, places_in
from mcheck._engines.scenario.rewriting.watching import watcher
from mcheck._engines.scenario.running.execution import Execution
from mcheck._engines.scenario.steps import (
    ENVIRONMENT,
    FIXTURES,
    FOLDER,
    INPUTS,
    LIBRARY,
    Holder,
    Line,
    Outcome,
    Repeated,
)
from mcheck._engines.scenario.system.clocks import Start
from mcheck._engines.scenario.system.files import Folder
from mcheck._engines.scenario.system.randomness import Seeded
from mcheck._engines.scenario.system.set_order import Chosen
from mcheck._engines.scenario.world.kernel import world
from mcheck._results.result import Result
from mcheck._runtime.errors import Refusal
from mcheck._runtime.origins import package_of
from mcheck._runtime.places import code_of, raising_line, step_frames, user_line
from mcheck._runtime.sources import group_code
from mcheck._runtime.walks import Stack, stack_of, users_frames
from mcheck._spec.fixtures import Fixture, first_value

_BETWEEN_LIVES = 61.5  # seconds, which changes a time down to its minute, and seldom the date


class _Skipped(BaseException):
    """The code asks for a check whose answer is not known."""


def _package_behind(value: Any) -> str:
    name = value.__name__ if type(value) is ModuleType else getattr(value, "__module__", "")
    return str(name).partition(".")[0]


def _stored_by(code: CodeType) -> list[str]:
    return [
        each.argval for each in dis.get_instructions(code) if each.opname in ("STORE_NAME", "STORE_GLOBAL")
    ]


def _identity(code: CodeType) -> tuple[object, ...]:
    return code.co_filename, code.co_firstlineno, code.co_qualname, code.co_freevars


def _run(code: CodeType, module: ModuleType) -> None:
    first_value(eval(code, vars(module)))  # a statement with an `await` gives a coroutine


def _hash(value: Any) -> Any:
    with world.aside():
        Repetition.walks.append(stack_of(users_frames(sys._getframe())))
    return seeded_hash(hash, value)


def _begin_life(life: int) -> None:
    world.pid += life
    Seeded.salt = life
    Start.epoch += life * _BETWEEN_LIVES
    Start.uptime += life * _BETWEEN_LIVES


class Repetition(Execution):
    walks: list[Stack] = []  # each walk of a set and each call of `hash`

    def _build(self) -> None:
        assert self.job.repeats
        self._preamble = self.job.repeats
        self._failed: list[Line] = []
        self._cut: list[Line] = []
        self._begun: Line = "", 0  # the statement or the function that is running
        self._modules_seen: list[str] = []
        self._bound: set[Holder] = set()  # the modules' variables that have been made again
        self._real: dict[Holder, Any] = {}
        self._codes: dict[tuple[object, ...], CodeType] = {}  # as the modules are compiled here
        self._made: dict[Holder, Any] = {}
        self._has_failed = False
        self._is_last = False  # the statement or the function that checks this scenario is running
        self._is_importing, self._has_arrived = True, False
        self._rounds: list[bytes] = []  # a digest of each test's parameters, or of each check's inputs
        self._libraries: Libraries | None = None
        self._walked_at: list[Line] = []
        self._library_orders: list[list[Any]] = []
        self._folder = Path(Folder.path, "fixtures-again")
        self._values = {**self.blueprint.fixtures.values, "tmp_path": self._folder}
        self._parameters = self.blueprint.fixtures.parameters.values
        with world.aside():
            watcher.put_back()
            stand_ins.append(self._answer)
            self._see(self._preamble.modules)
            self._folder.mkdir()
            os.chdir(self.blueprint.home)
            _begin_life(self._preamble.life)
            Chosen.walks, Chosen.on_walk, Chosen.for_a_library = [], self._note_walk, self._for_a_library
        vars(_bootstrap)["_gcd_import"] = partial(self._import_by_name, vars(_bootstrap)["_gcd_import"])
        world.board.importing = True
        self._repeat_imports(self._preamble.modules)
        self._is_importing = False
        if self._preamble.parameters:
            self._attempt(self._repeat_parameters, code_of(self.blueprint.fixtures.test))
        for fixture in preparations(self.blueprint) if self._preamble.fixtures else ():
            repeat = partial(self._repeat_fixture, fixture)
            self._attempt(repeat, code_of(fixture.function), is_last=fixture.name == CALLER)
        self._report()

    def _see(self, names: Sequence[str]) -> None:
        self._modules_seen += names
        for name in names:
            self._real |= names_in(sys.modules[name])
            vars(sys.modules[name]).setdefault("hash", _hash)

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
                groups = (group for code, _ in statements for group in group_code(code, {}).values())
                self._codes |= {_identity(code): code for group in groups for code in group}
                stored = [_stored_by(code) for code, _ in statements]
            for (code, line), variables in zip(statements, stored, strict=True):
                watcher.leave_plain(code)
                is_last = code is statements[-1][0] and self._is_checking(module)
                bound = {(name, each) for each in variables}
                self._bound |= bound
                if not self._attempt(partial(_run, code, module), code, line, is_last=is_last):
                    self._bound -= bound

    def _is_checking(self, module: ModuleType) -> bool:
        call = self.blueprint.call
        frame = call.frames[-1] if call and call.frames else None
        is_home = frame and frame.f_code.co_name == "<module>" and frame.f_globals is vars(module)
        return bool(is_home or (frame and module.__name__ == "__main__"))

    def _note_walk(self) -> None:
        with world.aside():
            self._walked_at += filter(None, [user_line()])
            self.walks.append(stack_of(users_frames(sys._getframe())))
            self._libraries = self._libraries or Libraries(self._modules_seen)

    def _for_a_library(self, members: list[Any]) -> list[Any]:
        """A turn by one moves every member."""
        self.walks.append(stack_of(users_frames(sys._getframe())))
        self._library_orders.append(members[1:] + members[:1] if self._preamble.turns_libraries else members)
        return self._library_orders[-1]

    def _note_round(self, given: dict[str, Any]) -> None:
        with world.aside():
            self._rounds.append(fingerprint(given, []).digest)

    def _answer(self, call: Call) -> Any:
        """In place of a check. The real one is the first at its place that has no answer yet."""
        real = self.blueprint.call
        answers = real.earlier.get(call.site) if real else None
        is_here = real and self._is_last and call.site == real.site
        if is_here and self._preamble.rounds:
            self._note_round(call.inputs())
        if answers:
            answer = answers.pop(0)
            if answer is None or isinstance(answer, Exception):
                raise answer or _Skipped
            return answer
        if not is_here:
            raise _Skipped
        self._has_arrived = True
        if world.board.denied:  # the caller has caught that, and may have gone another way
            self._failed.append(self._begun)
            self._cut.append(self._begun)
        if self._preamble.rounds:
            return Result("", {}, "holds", True, 0, 0, 0, 0, 0.0, [], [])
        self._made |= {(INPUTS, name): each for name, each in call.inputs().items()}
        self._report()

    def _may_reach_folder(self, values: Iterable[Any]) -> bool:
        texts = (
            str(leaf)
            for _, leaf in leaves(list(values), with_libraries=True)
            if not isinstance(leaf, list | dict)
        )
        is_lent = self.blueprint.harness.teardowns or os.getcwd() != self.blueprint.home
        return bool(is_lent) or any(self._folder.name in text for text in texts)

    def _held(self, names: dict[Holder, Any]) -> dict[Holder, Any]:
        held = self._made | names | {ENVIRONMENT: sorted(os.environ.items())}
        held |= self._libraries.findings() if self._libraries else {}
        # A library that calls the caller, as click does, has its arguments. Only that library hands them out.
        for package in set(map(package_of, step_frames(sys._getframe()))):
            if kept := held.pop((LIBRARY, package), None):
                held |= {key: kept for key, each in names.items() if _package_behind(each) == package}
        is_given = not self._has_arrived
        if self._may_reach_folder(each for key, each in held.items() if is_given or key[0] != FIXTURES):
            held[FOLDER] = list(files_in(self._folder))
        return held

    def _remade(self, names: dict[Holder, Any]) -> dict[Holder, Any]:
        """A constant is the same object as before, also in a module that has it from `import *`."""
        bound = {(holder[1], id(names[holder])) for holder in self._bound if holder in names}
        return {
            holder: each
            for holder, each in names.items()
            if (holder[1], id(top := names[holder[:2]])) in bound or top is not self._real.get(holder[:2])
        }

    def _report(self) -> NoReturn:
        world.active = False
        if "self" in self._values and self._preamble.fixtures and not self._failed:
            self._made[FIXTURES, "self"] = self._values["self"]
        names = dict(pair for name in self._modules_seen for pair in names_in(sys.modules[name]))
        held = self._held(names) if world.outcome.orders else {}
        remade = self._made | self._remade(names)
        is_wanted = self._preamble.has_real_walks and not self.job.orders
        own = (
            self._made | names
            if self._preamble.life or (self._library_orders and not self.job.orders)
            else {}
        )
        repeated = Repeated(
            {holder: fingerprint(each, Chosen.walks or []) for holder, each in held.items()},
            {
                holder: fingerprint(each, self._library_orders, with_libraries=False)
                for holder, each in own.items()
                if not holder[-1].startswith("__")
            },
            {holder: places_in(each) for holder, each in remade.items() if is_wanted},
            set(self.walks),
            list(dict.fromkeys(self._walked_at)),
            self._failed,
            self._cut,
            sorted(self._rounds),
            self._has_arrived,
            self._has_arrived and self._is_importing,
        )
        self._deliver(Outcome(orders=world.outcome.orders, whole=True, repeated=repeated))

    def _repeat_parameters(self) -> None:
        parameters = self.blueprint.fixtures.parameters
        tests = parameters.collect()
        self._parameters = tests[parameters.position]
        for name in parameters.direct:
            self._made[FIXTURES, name] = self._values[name] = self._parameters[name]
        for given in tests if self._preamble.rounds and not self._preamble.fixtures else ():
            self._note_round(given)

    def _repeat_fixture(self, fixture: Fixture) -> None:
        function = inspect.unwrap(getattr(fixture.function, "__func__", fixture.function))
        if type(function) is FunctionType:
            function.__code__ = self._codes.get(_identity(function.__code__), function.__code__)
        made = fixture.repeat(self._values, self._parameters)
        if fixture.name != "self":
            self._made[FIXTURES, fixture.name] = self._values[fixture.name] = made

    def _attempt(
        self, run: Callable[[], Any], code: CodeType | None, line: int = 0, *, is_last: bool = False
    ) -> bool:
        """Whether it ran to its end. An import by name begins one attempt within another."""
        outer = self._is_last, self._has_failed, world.board.denied, self._begun
        self._is_last, self._has_failed, world.board.denied = is_last, False, b""
        where = self._begun = (code.co_filename, line or code.co_firstlineno) if code else ("", 0)
        walks, is_done = len(self.walks), False
        try:
            run()
            # The code may have caught a denial, and gone another way.
            is_done = not (self._has_failed or world.board.denied)
        except _Skipped:
            self._has_failed = not self._is_importing
        except BaseException as error:
            world.active = False
            self._has_failed, where = True, raising_line(error.__traceback__) or where
        if self._has_arrived:  # what follows the checks is of no account
            self._report()
        if self._has_failed or world.board.denied:
            self._failed.append(where)
        if not is_done:
            self._cut.append(self._begun)
        if not is_done or is_last:
            del self.walks[walks:]
        self._is_last, self._has_failed, world.board.denied, self._begun = outer
        world.active = True
        return is_done

    def refuse(self, fact: str, *_: Any, **__: Any) -> NoReturn:
        self._has_failed = True
        raise Refusal(fact)
