"""Follows the calls of one execution, as Python's profiler hook reports them."""

from __future__ import annotations

import gc
import inspect
import sys
from _queue import SimpleQueue
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from types import CodeType, FrameType, FunctionType
from typing import Any

from mcheck._engines.graph.audit.purity import (
    BUILT_IN_NAMES,
    IN_PYTHON,
    RANDOM,
    Impurity,
    built_in_impurity,
    judge,
)
from mcheck._engines.graph.rewriting.caches import Arguments, compare_key
from mcheck._engines.graph.rewriting.instrument import Instruments
from mcheck._engines.graph.tracking.trials import LibraryCall, Record
from mcheck._runtime.errors import Refusal
from mcheck._runtime.execution import Run
from mcheck._runtime.hosts import Host
from mcheck._runtime.origins import REPORTERS, is_generated, origin, package_of
from mcheck._runtime.places import user_line
from mcheck._values.closures import was_made
from mcheck._values.codec import Codec
from mcheck._values.external.callables import is_cache, may_raise
from mcheck._values.external.capturing import cached_result
from mcheck._values.external.ownership import is_shared_generator
from mcheck._values.external.snapshot import Variable
from mcheck._values.external.state import ExternalState
from mcheck._values.freeze import LOCKS, immutable_term
from mcheck._values.stacks.frames import Hidden, function_of

Handler = Callable[[FrameType], None]


class CallReport:
    """What a watched execution met."""

    stale = False  # code was rewritten, or outside objects were found, too late for it: run it again
    uninstrumented = False  # it ran the user's code without hooks

    def __init__(self, run: Run, outer: CallReport | None) -> None:
        self.run = run
        self.outer = outer
        self.profiler: Any = sys.getprofile()  # the one to put back
        self.collecting = gc.isenabled()
        self.codes: dict[int, CodeType] = {}  # the user's that ran, by id
        self.answer: Any = None  # what it returned
        self.unseeded: dict[int, tuple[object, Refusal]] = {}  # random generators, by id


class CallMonitor:
    """A profile function that refuses impure calls, and has the user's code rewritten and watched as it is
    met.
    """

    _now: CallReport

    def __init__(self, codec: Codec, instruments: Instruments, outside: ExternalState) -> None:
        self._codec, self._instruments = codec, instruments
        self._outside, self._ownership = outside, outside.ownership
        self._handlers: dict[int, Handler | None] = {}  # by the id of code
        self.volatile: list[Any] = []  # caches whose hits would hide from an audit that an order was used
        self.lent: list[Any] = []  # caches that are called with no hook, so that only a miss shows its key
        self._alive: list[CodeType] = []
        self._has_run: set[tuple[str, str]] = set()
        self._strangers: dict[tuple[str, int, str], set[FunctionType]] = {}  # by place: that no name led to
        self._returns: dict[FrameType, Callable[[Any], None]] = {}
        self._active: CallReport | None = None
        self._special: dict[tuple[str, str], Handler] = {
            ("importlib._bootstrap", "_find_and_load"): self._importing,
            ("_frozen_importlib", "_find_and_load"): self._importing,
            ("random", "Random.seed"): self._seeding,
            ("random", "Random.setstate"): self._seeding,
            ("pydantic.main", "BaseModel.__init__"): self._pydantic_defaults,
            ("pydantic.main", "BaseModel.model_copy"): self._pydantic_copy,
        }
        self._profile = self._profiler()

    def start(self, run: Run) -> CallReport:
        report = self._now = self._active = CallReport(run, self._active)
        gc.disable()  # its callbacks and finalizers are no part of the step
        sys.setprofile(self._profile)
        return report

    def stop(self, report: CallReport) -> None:
        sys.setprofile(report.profiler if callable(report.profiler) else None)
        if report.profiler is not None and not callable(report.profiler):
            report.profiler.enable()  # cProfile's is written in C
        if report.collecting:
            gc.enable()
        self._active = report.outer
        if report.outer:
            self._now = report.outer
        else:
            self._returns.clear()
        for _, refusal in report.unseeded.values():
            report.run.aborted = report.run.aborted or refusal

    def _profiler(self) -> Callable[[FrameType, str, Any], None]:
        handler_for, first_call, returns = self._handlers.get, self._first_call, self._returns

        def profile(frame: FrameType, event: str, argument: Any) -> None:
            if event == "call":
                handler = handler_for(id(frame.f_code), first_call)
                if handler is not None:
                    handler(frame)
            elif event == "c_call":
                if argument.__name__ in BUILT_IN_NAMES:
                    self._built_in(argument, frame)
                elif argument.__name__ in _LOCKING and type(argument.__self__) in _NATIVE_PRIMITIVES:
                    self._synchronising(type(argument.__self__).__name__, frame)
                elif argument is sys.exc_info or argument is sys.exception:
                    self._asking_for_the_exception(frame)
            elif returns and event == "return" and frame in returns:
                returns.pop(frame)(argument)

        return profile

    def _first_call(self, frame: FrameType) -> None:
        code, handler = frame.f_code, None
        if self._ownership.owns(code, frame.f_globals) and not self._is_a_librarys(frame):
            handler = self._meet(frame)
        else:
            key = (str(frame.f_globals.get("__name__")), code.co_qualname)
            handler = self._special.get(key)
            if key[0] in ("threading", "queue") and (owner := key[1].partition(".")[0]) in _PRIMITIVES:
                handler = (
                    None if code.co_name == "__init__" else lambda at: self._synchronising(owner, at.f_back)
                )
            if key in IN_PYTHON:
                handler = partial(self._impure, IN_PYTHON[key], ".".join(key).removesuffix(".__init__"))
        self._alive.append(code)
        self._handlers[id(code)] = handler
        if handler:
            handler(frame)

    def _is_a_librarys(self, frame: FrameType) -> bool:
        """Whether this is code that a library compiled for itself, in a namespace that is no module's."""
        caller, scope = frame.f_back, frame.f_globals
        return (
            frame.f_code.co_filename.startswith("<")
            and "__name__" not in scope
            and caller is not None
            and origin(caller.f_code.co_filename) == "installed"
            and not any(scope is known for known in self._outside.codes.values())
        )

    # The user's code.

    def _meet(self, frame: FrameType) -> Handler | None:
        code, outside, report = frame.f_code, self._outside, self._now
        if is_generated(code):
            return None
        known, place = len(self._codec.outside) + len(outside.caches), _place(code)
        if self._instruments.cover(code, frame.f_globals):
            report.stale = True
        # What a dict given to eval() holds came from the state, or from a variable that is watched.
        has_own_globals = code.co_filename.startswith("<") and "__name__" not in frame.f_globals
        is_reporting = frame.f_back and package_of(frame.f_back) in REPORTERS and code.co_name not in _SHOWING
        # What a logging handler keeps is its own business, unless that can make it raise in the step.
        if not has_own_globals and not (is_reporting and not may_raise(code)):
            if is_reporting and code.co_argcount > 1:
                name = code.co_qualname.partition(".")[0]
                outside.add(frame.f_locals[code.co_varnames[0]], Variable("the attributes of", name, name))
            outside.add_code(code, frame.f_globals)
            if place not in outside.functions and self._predates_the_run(code):
                self._strangers[place] = set()
        try:
            functions = [function_of(frame)]
        except Hidden:
            functions = [part for part in gc.get_referrers(code) if type(part) is FunctionType]
        for function in functions:
            self._take_in(function)
            report.stale = report.stale or function.__code__ is not code
        self._has_run.add((code.co_filename, code.co_qualname))
        if len(self._codec.outside) + len(outside.caches) > known:
            report.stale = True
        return partial(self._user_call, self._instruments.is_uninstrumented(code), place)

    def _take_in(self, function: FunctionType) -> None:
        """Have a function rewritten, and watch it if it was made before the run and only a library has it."""
        code = function.__code__
        self._instruments.offer(function)
        watched = self._strangers.get(_place(code))
        if watched is None or function in watched or was_made(function):
            return
        if self._predates_the_run(code):
            watched.add(function)
            for held in (function, *self._caches_around(function)):
                self._outside.add(held, Variable("the function", code.co_name, code.co_name))

    def _caches_around(self, function: FunctionType) -> list[object]:
        """Only the collector knows of a cache that no name leads to, and only a library could call one."""
        if not self._outside.libraries:
            return []
        return [holder for holder in gc.get_referrers(function) if is_cache(holder)]

    def _predates_the_run(self, code: CodeType) -> bool:
        maker = code.co_qualname.rpartition(".<locals>.")[0]
        return bool(code.co_flags & inspect.CO_OPTIMIZED) and (code.co_filename, maker) not in self._has_run

    def _user_call(self, uninstrumented: bool, place: tuple[str, int, str], frame: FrameType) -> None:
        report, code = self._now, frame.f_code
        report.codes[id(code)] = code
        if uninstrumented:
            report.uninstrumented = True
        if uninstrumented or place in self._strangers:
            with suppress(Hidden):
                self._take_in(function_of(frame))  # closures share their code, so this may be another
        if place in self._outside.caches:
            self._cache_miss(self._outside.caches[place], frame)

    def _cache_miss(self, cache: Any, frame: FrameType) -> None:
        report, codec, name = self._now, self._codec, frame.f_code.co_name
        run = report.run
        arguments = _arguments_of(frame)
        keys = [*arguments[0], *arguments[1].values()]
        line = frame.f_code.co_filename, frame.f_code.co_firstlineno
        by_attribute = isinstance(cache, cached_property)
        if by_attribute and id(keys[0]) not in codec.outside and not self._is_frozen(keys[0]):
            return  # the answer becomes an attribute, and so part of the state
        if run.mode != "init":
            for key in keys:
                if id(key) not in codec.outside and immutable_term(codec, key) is None:
                    run.abort(
                        Refusal(
                            f"calls {name}, whose cache is keyed on a {type(key).__name__} that can change, "
                            "so it would answer for another state. Remove the cache, or pass immutable "
                            "values.",
                            line,
                        )
                    )
        choices, record = len(run.widths), getattr(run, "record", Record())
        widest, named, record.widest, record.named = record.widest, record.named, 0, 0

        def on_return(answer: Any) -> None:
            ordered = record.widest or record.named
            record.widest, record.named = max(widest, record.widest), max(named, record.named)
            if len(run.widths) > choices:
                run.abort(Refusal(f"calls choose() inside {name}, which is cached. Remove the cache.", line))
            if cache in self.lent and run.mode != "init":
                compare_key(codec, cache, *arguments)
            if ordered and not by_attribute and cache not in self.volatile:
                self.volatile.append(cache)
            if immutable_term(codec, answer) is None:  # one that is made afresh each time is no constant
                self._outside.add(answer, cached_result(name), constant=cache not in self.volatile)

        self._returns[frame] = on_return

    def _is_frozen(self, obj: object) -> bool:
        return not isinstance(obj, Host) and immutable_term(self._codec, obj) is not None

    # Libraries.

    def _impure(self, impurity: Impurity, name: str, frame: FrameType) -> None:
        run = self._now.run
        if refusal := judge(run, impurity, name, frame):
            run.abort(refusal)

    def _synchronising(self, name: str, caller: FrameType | None) -> None:
        """A process that uses a real lock or queue was written for threads, which switch far more often."""
        process = self._now.run.process
        if (
            process
            and not process.atomic
            and caller
            and self._ownership.owns(caller.f_code, caller.f_globals)
        ):
            process.assume(
                f"the real {name} in {caller.f_code.co_qualname} is never contended, since nothing else runs "
                "between two tool calls. A Scenario checks threads with their locks and queues"
            )

    def _built_in(self, function: Any, frame: FrameType) -> None:
        if found := built_in_impurity(function):
            self._impure(*found, frame)
        elif unseeded := self._now.unseeded.get(id(function.__self__)):
            self._now.run.abort(unseeded[1])

    def _asking_for_the_exception(self, caller: FrameType) -> None:
        if isinstance(run := self._now.run, LibraryCall) and origin(caller.f_code.co_filename) != "mcheck":
            run.sees_caller = True

    def _seeding(self, frame: FrameType) -> None:
        report, generator = self._now, frame.f_locals["self"]
        report.unseeded.pop(id(generator), None)
        if is_shared_generator(generator):
            self._impure(_RESEED, "random.seed", frame)
        elif frame.f_locals.get("a", 0) is None and judge(report.run, RANDOM, "", frame):
            fact = f"{RANDOM.deed} (random.Random with no seed). {RANDOM.way_out}"
            report.unseeded[id(generator)] = generator, Refusal(fact, user_line(frame))

    def _pydantic_defaults(self, frame: FrameType) -> None:
        """pydantic calls a `default_factory` from native code, unseen."""
        model, given = frame.f_locals.get(frame.f_code.co_varnames[0]), frame.f_locals.get("data", {})
        for name, field in getattr(type(model), "__pydantic_fields__", {}).items():
            factory = getattr(field.default_factory, "func", field.default_factory)
            if name not in given and field.alias not in given and (found := built_in_impurity(factory)):
                self._impure(*found, frame)

    def _pydantic_copy(self, frame: FrameType) -> None:
        """A state leaves out what an immutable value has cached, and such a copy would keep it."""
        model, changes = frame.f_locals["self"], frame.f_locals.get("update")
        if changes and (cached := self._codec.info(type(model)).cached) and self._is_frozen(model):
            fact = (
                f"copies a {type(model).__name__} with model_copy(update=...), which keeps the old value of "
                f"its cached {min(cached)} if that has ever been read. Make it a plain @property."
            )
            self._now.run.abort(Refusal(fact, user_line(frame)))

    def _importing(self, start: FrameType) -> None:
        """A module's body runs once, whatever it does, and is no part of the step."""
        report, outside = self._now, self._outside
        unchanged = report.run.mode != "init" and outside.change(thorough=True) is None

        def until_it_ends(frame: FrameType, event: str, _: object) -> None:
            if frame is start and event == "return":
                if unchanged:
                    outside.rebase()
                importer = start.f_back
                while importer and id(importer.f_code) not in report.codes:
                    importer = importer.f_back
                if importer and self._instruments.original(importer.f_code) in outside.codes:
                    outside.add_code(importer.f_code, importer.f_globals, again=True)
                sys.setprofile(self._profile)

        sys.setprofile(until_it_ends)


_PRIMITIVES = ("Queue", "Condition", "Semaphore", "BoundedSemaphore", "Event", "Barrier")
_NATIVE_PRIMITIVES = (*LOCKS, SimpleQueue)
_LOCKING = frozenset({"acquire", "release", "__exit__", "put", "put_nowait", "get_nowait"})
_SHOWING = ("__repr__", "__str__", "__format__")
_RESEED = RANDOM._replace(deed="reseeds the generator that the whole program shares")


def _arguments_of(frame: FrameType) -> Arguments:
    """Those of a call that is just beginning."""
    given, count = inspect.getargvalues(frame), frame.f_code.co_argcount
    values = [given.locals.get(name) for name in given.args]
    keywords = dict(zip(given.args[count:], values[count:], strict=True))
    return (
        (*values[:count], *given.locals.get(given.varargs or "", ())),
        keywords | given.locals.get(given.keywords or "", {}),
    )


def _place(code: CodeType) -> tuple[str, int, str]:
    """Stands for a function's code, whether or not it has been rewritten."""
    return code.co_filename, code.co_firstlineno, code.co_name
