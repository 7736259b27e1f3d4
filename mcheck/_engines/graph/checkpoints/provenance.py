"""What a run's states follow from: the user's modules, and the parameters."""

from __future__ import annotations

import ast
import hashlib
import linecache
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from itertools import islice
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import mcheck
from mcheck import _native
from mcheck._engines.graph.compiling.compiled import Compiled
from mcheck._runtime.errors import UsageError
from mcheck._runtime.masking import mask
from mcheck._runtime.origins import origin
from mcheck._runtime.sources import read_source
from mcheck._runtime.stored import stored_name
from mcheck._values.codec import Codec, Uncapturable
from mcheck._values.freeze import Freezer
from mcheck._values.terms import Term, digest, text

_MOST_STARTS = 100_000  # that go into a digest; the sources and parameters stand for the rest
VERSIONS = {"mcheck": _native.VERSION, "Python": f"{sys.version_info.major}.{sys.version_info.minor}"}

# A parameter's digest has the first line of each function in it. For mcheck's own, version 0.1.0 fixed these.
_LINES = {
    "mcheck._compile.values.codec:_rebuild_error": 149,
    "mcheck._model.runtime:choose": 220,
    "mcheck._model.runtime:require": 211,
    "mcheck._model.runtime:select": 231,
    "mcheck._model.process:wait_until": 39,
}


class Module(NamedTuple):
    file: str | None  # None for a namespace package
    folders: list[str] | None  # of a package
    contents: bytes


def read(file: str) -> bytes | None:
    """A file, or the notebook cell that goes by its name."""
    try:
        return Path(file).read_bytes()
    except (OSError, ValueError):
        entry = linecache.cache.get(file, ())
        return "".join(entry[2]).encode() if len(entry) == 4 and entry[1] is None else None


def sha256(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()


@cache
def build_digest() -> str:
    """Of mcheck's own source, which can change while its version does not."""
    files = sorted(Path(mcheck.__file__).parent.rglob("*.py"))
    return sha256(b"".join([_native.VERSION.encode(), *(file.read_bytes() for file in files)]))


def _locate(name: str, within: list[str] | None) -> tuple[str | None, list[str] | None]:
    """The file and folders of a module, without importing it."""
    if isinstance(module := sys.modules.get(name), ModuleType):
        file, folders = vars(module).get("__file__"), vars(module).get("__path__")
        return file, None if folders is None else list(folders)
    if within or "." not in name:
        for finder in sys.meta_path:
            with suppress(ImportError, AttributeError, KeyError, ValueError):
                if spec := finder.find_spec(name, within):
                    folders = spec.submodule_search_locations
                    return spec.origin if spec.has_location else None, None if folders is None else list(
                        folders
                    )
    return None, None


def _named_by(name: str, module: Module) -> Iterator[str]:
    """The modules that one imports anywhere in its text, or has taken something from."""
    package = name if module.folders is not None else name.rpartition(".")[0]
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        tree = ast.parse(module.contents)
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                with suppress(ImportError):
                    base = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
    if name in sys.modules:
        yield from map(_home, list(vars(sys.modules[name]).values()))


def _home(obj: object) -> str:
    if issubclass(type(obj), ModuleType):
        return str(vars(obj).get("__name__"))
    return str((obj if issubclass(type(obj), type | FunctionType) else type(obj)).__module__)


class Sources:
    """The protocol's own modules and all of the user's that they lead to, each as it was when first seen."""

    def __init__(self, cls: type, params: Mapping[str, Any]) -> None:
        self.modules: dict[str, Module] = {}
        self.cells: dict[str, bytes] = {}  # code that is in no module's file, as in a notebook
        self._folders: dict[str, list[str] | None] = {}  # of every name that was looked for
        self._imported = set(sys.modules)
        self._own = {base.__module__ for base in cls.__mro__}
        held = [part for value in params.values() for part in _frozen(value)[1]]
        self._add([*self._own, *map(_home, held)])
        self._add_classes(cls)

    def _add_classes(self, cls: type) -> None:
        files = {module.file for module in self.modules.values()}
        scope = vars(sys.modules[cls.__module__]) if cls.__module__ in sys.modules else {}
        beside = [] if scope.get("__file__") else list(scope.values())
        for holder in [*cls.__mro__, *beside]:
            for member in vars(holder).values() if isinstance(holder, type) else [holder]:
                code = member.__code__ if type(member) is FunctionType else None
                if code is None or origin(code.co_filename) != "user" or code.co_filename == "<string>":
                    continue
                source = read_source(code)
                if holder in cls.__mro__ and not (source and source.siblings(code)):
                    raise UsageError(
                        f"The source of {code.co_qualname} is missing, or has changed since it was imported. "
                        "Checkpoints and workers go by the source: put it in a file, and start Python again."
                    )
                if code.co_filename not in files and (contents := read(code.co_filename)):
                    self.cells[f"the cell that defines {code.co_qualname.partition('.')[0]}"] = contents
        if beside:
            self._add(map(_home, beside))

    def refresh(self) -> None:
        """Take in what has been imported since."""
        fresh = set(sys.modules) - self._imported
        self._imported |= fresh
        self._add(fresh)

    def _add(self, names: Iterable[str]) -> None:
        pending = sorted(names)
        while pending:
            name = pending.pop()
            parent = name.rpartition(".")[0]
            if name in self._folders:
                continue
            if parent and parent not in self._folders:
                pending += [name, parent]
                continue
            file, folders = _locate(name, self._folders.get(parent) if parent in self.modules else None)
            self._folders[name] = folders
            place = file or next(iter(folders or ()), None)
            whose = origin(place) if place else "standard"
            if whose == "user" or (whose == "installed" and name in self._own):
                module = self.modules[name] = Module(file, folders, (file and read(file)) or b"")
                pending += _named_by(name, module)


def _first_line(function: FunctionType) -> int:
    name = stored_name(function)
    return _LINES.get(name, 0) if name else function.__code__.co_firstlineno


def _frozen(value: object) -> tuple[str, list[Any]]:
    """Text that follows from a value's contents, and the constants that it mentions."""
    codec = Codec()
    try:
        term = Freezer(codec).freeze(value, ordered=True)
    except Uncapturable:
        return repr(value), [value]
    held = list(codec.constants.values())
    lines = sorted(_first_line(part) for part in held if type(part) is FunctionType)
    return f"{text(term)}{lines}", held


def parameter_marks(params: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
    """For each parameter, a digest to compare and a spelling to show."""
    return {
        name: (sha256(_frozen(value)[0].encode(errors="replace")), mask(repr(value))[:80])
        for name, value in params.items()
    }


def model_digest(compiled: Compiled, spell: Callable[[Term], Term] = lambda term: term) -> str:
    """Equal where two processes number rules alike and give each state the same content hash."""
    sample = map(compiled.layout.facts, islice(compiled.initial, _MOST_STARTS))
    starts = [digest(frozenset((":", key, spell(facts[key])) for key in facts)) for facts in sample]
    rules = [(rule.kind.value, rule.name, rule.title) for rule in compiled.catalogue.rules]
    return sha256(ascii((starts[0], sorted(starts), rules)).encode())
