"""Refuses code that depends on, or changes, anything but the state."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from types import CodeType, FunctionType
from typing import Any

from mcheck._compile.execution import NewCode
from mcheck._compile.guarding.culprit import Hunt, Suspects, line_that_changes, line_that_names, may_assign
from mcheck._compile.guarding.lookout import Lookout, Sighting
from mcheck._compile.guarding.outside import Outside
from mcheck._compile.guarding.ownership import Ownership, is_generated
from mcheck._compile.guarding.patches import patches
from mcheck._compile.guarding.snapshot import Batch, Variable
from mcheck._compile.guarding.watchdog import Watchdog
from mcheck._compile.rewriting.instrument import Instruments
from mcheck._compile.tracked import Tracked
from mcheck._compile.values.codec import Codec
from mcheck._compile.values.freeze import Freezer, Uncapturable
from mcheck._compile.values.terms import tagged
from mcheck._model.agent import Agent
from mcheck._model.errors import ModelError
from mcheck._model.network import Network
from mcheck._model.places import code_of, origin, place
from mcheck._model.protocol import Protocol
from mcheck._model.runtime import Host, Refusal, Run, fields

_FEW_VALUES = 200  # until there are more, audits check them as well as the end of a run
_FORCING = ("__setattr__", "__dict__", "vars")
_KEEP_IT_IN = (
    "which is outside the state, so mcheck cannot undo the change when it tries another schedule. Keep it in "
    "an attribute that __init__ makes afresh, with copy.deepcopy() if it starts from a shared value."
)
_SHARED = (
    "which holds an object that is also part of the state. Each state has a copy of its own, so reach it "
    "through self, or pass it as an argument."
)
_PARTICULAR = (
    "which holds particular symmetric identities, so they are not interchangeable. Keep that value in an "
    "attribute that __init__ builds, or pass --no-symmetry."
)


class Guard:
    def __init__(self, codec: Codec, instruments: Instruments) -> None:
        self.symmetric = False  # whether the search renames identities
        self._running: Run | None = None
        self._codec, self._instruments = codec, instruments
        self._ownership = Ownership()
        self._outside = Outside(codec, instruments, self._ownership, self._in_state)
        self._lookout = Lookout(codec, instruments, self._ownership, self._outside)
        self._watchdog = Watchdog(lambda: self._running)
        self._hosts: list[Host] = []  # that the last `__init__` made
        self._state: Freezer | None = None  # has seen their objects
        self._constants = 0  # how many of the codec's have been walked
        self._stepped = False  # since the last `__init__`
        self._steps: dict[int, CodeType] = {}  # the code that steps and properties have run, by id
        self._assigns = False  # whether that code may assign a global or a class attribute
        self._watched = False  # whether the execution in progress is
        self._at_risk: list[Batch] = []
        self._hunt: Hunt | None = None
        self._cleared: dict[int, tuple[int, bool]] = {}  # by the id of code: when it named nothing forbidden

    @property
    def running(self) -> Run | None:
        """The execution in progress, watched or not."""
        return self._running

    @running.setter
    def running(self, run: Run | None) -> None:
        ended, self._running = self._running, run
        if run is not None:
            self._watched = False
            for cache in self._lookout.volatile:
                cache.cache_clear()
            if run.mode == "init" and self._stepped and not self._hunt:
                picture = self._outside.change(thorough=True)
                self._hunt = Hunt(picture) if picture else None
        elif ended is None or self._watched:
            return
        elif ended.mode == "init":
            self._outside.rebase(follow=False)
        elif self._at_risk and type(ended) is Tracked and not self._hunt:
            self._glance(ended)

    def _glance(self, run: Run) -> None:
        """A change that a later step takes back would escape audits, so some things are always compared."""
        picture = self._outside.change(among=self._at_risk)
        if picture and not isinstance(run.aborted, Refusal):
            self._hunt, run.aborted = Hunt(picture), NewCode()

    def change_so_far(self) -> Variable | None:
        """What the execution in progress has changed outside the state, and may yet take back."""
        if not (self._watched or self._at_risk):
            return None
        picture = self._outside.change(among=None if self._watched else self._at_risk)
        return (picture.change() or picture.variable) if picture else None

    def _note_steps(self, sighting: Sighting) -> None:
        album = self._outside.album
        if not sighting.codes.keys() <= self._steps.keys():
            fresh = [code for key, code in sighting.codes.items() if key not in self._steps]
            self._steps |= sighting.codes
            for code in self._suspects(fresh):
                self._assigns = self._assigns or may_assign(code, self._outside.is_variable)
        self._at_risk = [album.objects] * bool(album.objects.pictures) + [album.namespaces] * self._assigns

    def __enter__(self) -> Guard:
        patches.install()
        for patch in patches.by_real.values():
            self._codec.constant(patch, patch.name.replace(".", ":"))
        self._constants = len(self._codec.constants)
        self._watchdog.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._watchdog.stop()
        patches.remove()

    def adopt(self, *roots: object) -> None:
        """Begin to watch classes and functions, and what they name, and have their files rewritten."""
        for root in roots:
            for code, scope in _codes_of(root):
                is_model = isinstance(root, type) and issubclass(root, Protocol | Agent)
                if is_model and origin(code.co_filename) == "installed":
                    self._ownership.files.add(code.co_filename)
                if self._ownership.owns(code, {}) and not is_generated(code):
                    self._instruments.cover(code, scope)
            name = getattr(root, "__name__", None) if isinstance(root, type | FunctionType) else None
            self._outside.add(root, Variable("the value of", name or "a parameter", name or ""))
        if any(isinstance(root, type) and "_mc_class" in vars(root) for root in roots):
            self._outside.rebase()  # making a subclass runs the user's `__init_subclass__`

    @contextmanager
    def watching(self, run: Run) -> Iterator[Sighting]:
        """Audit one execution. A fault becomes a Refusal in `run.aborted`. `__init__` may write outside."""
        self._follow_constants()
        if run.mode == "init":
            self._check_outside()
            self._hosts, self._state = [], None
        self._stepped, self._watched = run.mode != "init", True
        outer, self._running = self._running, run
        hunt, self._hunt = self._hunt, None
        with hunt or nullcontext():
            sighting = self._lookout.start(run)
            try:
                yield sighting
            finally:
                self._lookout.stop(sighting)
                self._running = outer
        if run.mode == "init":
            networks = [host for host in run.hosts if isinstance(host, Network)]
            agents = [agent for network in networks for agent in network._spawned.values()]
            self._hosts = [*sighting.built, *run.hosts, *agents]
            self._outside.rebase(made_by_init=True)
            return
        self._note_steps(sighting)
        if hunt:
            run.aborted = self._blame(hunt, sighting)
        elif isinstance(run.aborted, Refusal):
            return
        elif refusal := self._forbidden_name(sighting):
            run.aborted = refusal
        elif picture := self._outside.change():
            self._hunt, sighting.stale = Hunt(picture), True  # once more, to find the line
        elif len(self._codec.values) < _FEW_VALUES and any(map(_may_force, sighting.codes.values())):
            self._check_values()

    def final_check(self) -> None:
        """Raise ModelError if an execution that was not watched changed something outside the state."""
        self._check_outside()
        self._check_values()

    def _follow_constants(self) -> None:
        """States hold classes, functions and modules that no code names."""
        constants = self._codec.constants
        while len(constants) > self._constants:
            fresh = list(islice(reversed(constants.items()), len(constants) - self._constants))
            self._constants = len(constants)
            for name, obj in reversed(fresh):
                if not name.startswith("globals:"):
                    self._outside.add(obj, Variable("the value of", name.rpartition(":")[2], ""))

    def _in_state(self, obj: object) -> bool:
        if self._state is None and self._hosts:
            self._state = Freezer(self._codec)
            self._state.kept = {}
            for value in [value for host in self._hosts for value in fields(host).values()]:
                with suppress(Uncapturable):
                    self._state.freeze(value)
        return self._state is not None and id(obj) in self._state.seen

    # Changes.

    def _suspects(self, codes: Iterable[CodeType]) -> Suspects:
        return {code: self._outside.codes.get(code) for code in map(self._instruments.original, codes)}

    def _blame(self, hunt: Hunt, sighting: Sighting) -> Refusal:
        variable, line = hunt.variable, hunt.line
        if line is None:
            sure, line = line_that_changes(variable, self._suspects(sighting.codes.values()))
            if sure < 3 <= line_that_changes(variable, self._suspects(self._steps.values()))[0]:
                raise self._changed_earlier(variable)
        return Refusal(f"changes {variable}, {_way_out(variable)}", line)

    def _check_outside(self) -> None:
        if self._hunt:
            raise self._changed_earlier(self._hunt.variable)
        if self._stepped and (picture := self._outside.change(thorough=True)):
            raise self._changed_earlier(picture.change() or picture.variable)

    def _changed_earlier(self, variable: Variable) -> ModelError:
        steps = self._suspects(self._steps.values())
        sure, line = line_that_changes(variable, steps)
        who = "A step or a property"
        if line and sure > 1:
            inside = [code for code in steps if (code.co_filename, code.co_firstlineno) <= line]
            code = max(inside, key=lambda code: (code.co_filename, code.co_firstlineno))
            who = f"{code.co_qualname.rpartition('<locals>.')[2]} ({place(*line)})"
        return ModelError(f"{who} changes {variable}, {_way_out(variable)}")

    def _check_values(self) -> None:
        """States share their immutable values, so none may have been changed by force."""
        codec = self._codec
        for term, value in list(codec.values.items()):
            if term[0] not in ("object", "reduced", "function") or codec.known.get(id(value)) is None:
                continue
            known = codec.known.pop(id(value))
            try:
                now = Freezer(codec).freeze(value, ordered=any(tagged(term, "ordered")))
            except Uncapturable:
                now = None
            finally:
                codec.known[id(value)] = known
            if now != term:
                raise self._forced(type(value))

    def _forced(self, cls: type) -> ModelError:
        every = self._suspects(self._steps.values())
        steps = list(filter(_may_force, every))
        lines = [
            line_that_names(Variable("the method", name, name), code, None)
            for name in _FORCING
            for code in steps
        ]
        line = next(filter(None, lines), None)
        return ModelError(
            f"A step or a property{f' ({place(*line)})' if line else ''} changes a {cls.__name__} in place, "
            "though it is immutable and states share it. Build a new one, as dataclasses.replace() does, or "
            "make the class an ordinary mutable one."
        )

    # Constants that a step may not use.

    def _forbidden_name(self, sighting: Sighting) -> Refusal | None:
        outside = self._outside
        particular = outside.identities if self.symmetric else []
        if not outside.shared and not particular:
            return None
        version = (outside.links + len(self._codec.constants), self.symmetric)
        codes = [code for key, code in sighting.codes.items() if self._cleared.get(key) != version]
        for objects, reason in ((outside.shared, _SHARED), (particular, _PARTICULAR)) if codes else ():
            holders, variables = outside.ways_to(objects)
            for variable in variables:
                for code, scope in self._suspects(codes).items():
                    if line := line_that_names(variable, code, scope):
                        return Refusal(f"uses {variable}, {reason}", line)
            for key in holders:
                if key in self._codec.outside and key in self._codec.known:
                    name = self._codec.outside[key].partition(":")[2]
                    return Refusal(f"runs in a state that refers to {name}, {reason}")
        self._cleared |= dict.fromkeys(sighting.codes, version)
        return None


def _may_force(code: CodeType) -> bool:
    """Whether code may go round the protection of a frozen object that is already built."""
    return code.co_name not in ("__init__", "__post_init__") and any(
        name in code.co_names for name in _FORCING
    )


def _way_out(variable: Variable) -> str:
    if variable.kind == "the cached result of":
        return "which later calls would get in its changed form. Copy it first, or remove the cache."
    return _KEEP_IT_IN


def _codes_of(root: Any) -> Iterator[tuple[CodeType, dict[str, Any] | None]]:
    """The code of a function or of a class's methods, each with its globals."""
    members = (
        [part for cls in root.__mro__ for part in vars(cls).values()] if isinstance(root, type) else [root]
    )
    for member in members:
        if type(member) is FunctionType and (code := code_of(member)):
            yield code, member.__globals__ if member.__code__ is code else None
