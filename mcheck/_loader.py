"""From `FILE[::Class]` to protocol classes.

A file gets the module name that `import` would give it, so the name is the same in every process. Two files
may then want one name, as may their neighbours, so each `Target` keeps its own modules and lends them to
`sys.modules` while it is `active()`. The user's files are always compiled from source: cached bytecode is
trusted by size and whole seconds, and a quick one-character fix would be checked as the old code.
"""

from __future__ import annotations

import codecs
import importlib
import linecache
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType, new_class

from mcheck._results.tracefile import Counterexample
from mcheck._runtime.errors import ModelError, UsageError
from mcheck._runtime.origins import origin
from mcheck._spec.protocol import Protocol
from mcheck._spec.scenario import Checkable, Scenario, class_behind

_PACKAGE = Path(__file__).parents[1]
# A user's file never stands in for one of these, since mcheck imports them as it goes.
_RESERVED = sys.stdlib_module_names | {
    "__main__",
    "mcheck",
    "click",
    "graphviz",
    "networkx",
    "numpy",
    "psutil",
    "rich",
}


@dataclass
class Target:
    """The protocols that one `FILE[::Class]` names."""

    path: Path
    finder: _Finder
    classes: list[type[Checkable]] = field(default_factory=list)
    modules: dict[str, ModuleType] = field(default_factory=dict)
    folder: str | None = None  # where the file moved the working directory, if it did

    def name_of(self, protocol: type[Checkable]) -> str:
        """What to write after `::` to load this class again."""
        scope = vars(self.modules[self.finder.name])
        names = [name for name, value in scope.items() if class_behind(value) is protocol]
        return protocol.__name__ if protocol.__name__ in names else names[0]

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make imports mean this file's neighbours. Run its protocols inside."""
        displaced = {name: sys.modules.pop(name) for name in self.finder.rivals()}
        displaced |= {name: sys.modules[name] for name in self.modules if name in sys.modules}
        sys.modules.update(self.modules)
        sys.meta_path.insert(0, self.finder)
        home = os.getcwd()
        try:
            if self.folder:
                os.chdir(self.folder)
            yield
        finally:
            if os.getcwd() != home:  # paths on the command line still start from here
                self.folder = os.getcwd()
                os.chdir(home)
            sys.meta_path.remove(self.finder)
            self.modules = {name: sys.modules[name] for name in self.finder.found if name in sys.modules}
            sys.modules.update(displaced)


def split_target(target: str) -> tuple[str, str | None]:
    """The file, and the class if one is named."""
    file, separator, name = target.rpartition("::")
    return (file, name) if separator and not os.path.isfile(target) else (target, None)


def load(target: str, *, allow_empty: bool = False) -> Target:
    """Run the file and pick the named class, or else the public protocols that it defines, in order."""
    file, wanted = split_target(target)
    path = _readable(file)
    loaded = Target(path, _Finder(path))
    # Last on the path, these supply only what nothing else does: namespace packages and the user's project.
    sys.path += [folder for folder in (*loaded.finder.folders, os.getcwd()) if folder not in sys.path]
    importlib.invalidate_caches()
    linecache.checkcache(str(path))
    with loaded.active():
        module = _execute(loaded.finder.name, file)
    defined = {
        class_behind(value): None
        for name, value in vars(module).items()
        if _is_protocol(value) and value.__module__ == module.__name__ and not name.startswith("_")
    }
    loaded.classes = list(defined) if wanted is None else [_named(module, wanted, file, list(defined))]
    if not loaded.classes and not allow_empty:
        raise UsageError(
            f"{file} {'defines no protocol' if path.read_bytes().strip() else 'is empty'}. mcheck checks the "
            "subclasses of mcheck.Protocol and mcheck.Scenario that a file defines, and its "
            "@scenario functions, "
            "unless their names start with an underscore."
        )
    return loaded


def with_every_property(protocol: type[Checkable]) -> type[Checkable]:
    """A control as an ordinary protocol, so that the properties it does not name are checked too."""
    if not protocol._mc_violates:
        return protocol
    names = {"__module__": protocol.__module__, "__qualname__": protocol.__qualname__}
    return new_class(protocol.__name__, (protocol,), exec_body=lambda body: body.update(names))


def _is_protocol(value: object) -> bool:
    cls = class_behind(value)
    return isinstance(cls, type) and cls not in (Protocol, Scenario) and issubclass(cls, Protocol | Scenario)


def _named(module: ModuleType, name: str, file: str, defined: list[type[Checkable]]) -> type[Checkable]:
    if _is_protocol(vars(module).get(name)):
        found: type[Checkable] = class_behind(vars(module)[name])
        return found
    known = f"Its protocols are {', '.join(cls.__name__ for cls in defined)}." if defined else "It has none."
    if name in vars(module):
        raise UsageError(f"{name} in {file} is not a subclass of mcheck.Protocol or mcheck.Scenario. {known}")
    raise UsageError(f"{file} has no protocol named {name!r}. {known}")


def _readable(file: str) -> Path:
    if os.path.isdir(file):
        raise UsageError(f"{file} is a directory. Name the files in it, as in {os.path.join(file, '*.py')}.")
    if file.endswith(".json"):
        raise UsageError(f"{file} is not a Python file. To run a saved trace: mcheck replay {file}")
    try:
        with open(file, "rb") as opened:
            if opened.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                raise UsageError(f"{file} is saved as UTF-16, which Python cannot run. Save it as UTF-8.")
        return Path(file).resolve()
    except FileNotFoundError:
        before = file.rpartition(":")[0]
        hint = " A class is named after two colons: FILE::Class." if os.path.isfile(before) else ""
        hint = f" Did you mean {file}.py?" if os.path.isfile(f"{file}.py") else hint
        raise UsageError(f"No such file: {file or repr(file)}.{hint}") from None
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None


def _execute(name: str, file: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (ModelError, KeyboardInterrupt, BrokenPipeError):
        raise
    except BaseException as error:
        raise ModelError(f"Cannot load {file}: {_explain(error)}") from None


def _explain(error: BaseException) -> str:
    import traceback

    frames = traceback.extract_tb(error.__traceback__)
    if isinstance(error, SystemExit):
        cause = 'it calls sys.exit() when imported. Put that code under `if __name__ == "__main__":`.'
    elif isinstance(error, AssertionError) and origin(frames[-1].filename) == "mcheck":
        cause = 'it runs a check when imported. Put that call under `if __name__ == "__main__":`.'
    elif isinstance(error, SyntaxError):
        cause = "there is a syntax error."
    elif isinstance(error, ModuleNotFoundError):
        cause = f"the module {error.name!r} is not installed for {sys.executable}, nor beside the file."
    elif isinstance(error, ImportError) and "no known parent package" in str(error):
        cause = "a relative import needs a package. Put an __init__.py beside the file."
    else:
        cause = f"importing it raised {type(error).__name__}."
    ours = (str(_PACKAGE) + os.sep, "<frozen ", os.path.dirname(importlib.__file__))
    report = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = report
    while link is not None:
        link.stack[:] = [frame for frame in link.stack if not frame.filename.startswith(ours)]
        link = link.__cause__ or link.__context__
    return f"{cause}\n{''.join(report.format()).rstrip()}"


class _FromSource(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _Finder:
    """Finds one protocol file, the packages around it and the modules beside it."""

    def __init__(self, path: Path) -> None:
        chain = [path.parent if path.name == "__init__.py" else path]
        while (chain[0].parent / "__init__.py").is_file() and chain[0].parent != chain[0]:
            chain.insert(0, chain[0].parent)
        parts = [(link.stem if link == path else link.name).replace(".", "_") for link in chain]
        self.folders = list(dict.fromkeys([str(chain[0].parent), str(path.parent)]))
        self.reserved = set(_RESERVED)
        elsewhere = [
            place for place in sys.path if origin(place + os.sep) == "installed" and place not in self.folders
        ]
        for part in (parts[0], parts[-1]):  # a file called langgraph.py means the real one by that name
            if (len(chain) == 1 or part != parts[0]) and PathFinder.find_spec(part, elsewhere):
                self.reserved.add(part)
        if parts[0] in self.reserved:
            parts[0] += "_protocol"
        self.name = ".".join(parts)
        self.files = {
            ".".join(parts[: index + 1]): str(link if link == path else link / "__init__.py")
            for index, link in enumerate(chain)
        }
        self.found: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        file = self.locate(name, path)
        if file is None:
            return None
        self.found.add(name)
        return spec_from_file_location(name, file, loader=_FromSource(name, file))

    def locate(self, name: str, path: Sequence[str] | None) -> str | None:
        if name in self.files:
            return self.files[name]
        if name in self.reserved or (path is not None and name.partition(".")[0] not in self.found):
            return None
        spec = PathFinder.find_spec(name, path or self.folders)
        return spec.origin if spec and isinstance(spec.loader, SourceFileLoader) else None

    def rivals(self) -> list[str]:
        """The imported modules that hold a name which means another file here, and the file's old self."""
        taken = set()
        names = {re.sub(r"\.py$", "", entry) for folder in self.folders for entry in _entries(folder)}
        for name in (names | self.files.keys()) & sys.modules.keys():
            ours, theirs = self.locate(name, None), getattr(sys.modules[name], "__file__", None) or ""
            if ours and (name == self.name or os.path.realpath(theirs) != os.path.realpath(ours)):
                taken.add(name)
        inside = tuple(name + "." for name in taken)
        return [name for name in list(sys.modules) if name in taken or name.startswith(inside)]


def _entries(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def load_for(example: Counterexample, against: str | None) -> Target:
    """A target with one class.

    A file alone means its class of the trace's name, or its only one. A class alone is in the trace's file.
    """
    if against is None:
        if example.file is None or not os.path.isfile(example.file):
            where = f"in {example.file}, which is not there" if example.file else "in no file"
            raise UsageError(
                f"The trace is of {example.protocol} {where}. Name the protocol with --against FILE::Class, "
                "or from Python with against=."
            )
        return load(f"{example.file}::{example.protocol}")
    if against.isidentifier() and example.file and not os.path.exists(against):
        against = f"{example.file}::{against}"
    target = load(against)
    if split_target(against)[1] is None and len(target.classes) > 1:
        names = ", ".join(cls.__name__ for cls in target.classes)
        target.classes = [cls for cls in target.classes if cls.__name__ == example.protocol]
        if len(target.classes) != 1:
            raise UsageError(f"{against} has several protocols: {names}. Name one, as in {against}::Class.")
    return target
