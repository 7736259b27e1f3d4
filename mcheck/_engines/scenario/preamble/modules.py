"""The user's modules that a scenario rests on, and their statements."""

from __future__ import annotations
import __future__

import ast
import linecache
import re
import sys
import traceback
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import resolve_name
from itertools import accumulate, chain
from types import CodeType, FunctionType, ModuleType
from typing import Any

from mcheck._engines.scenario.steps import Holder
from mcheck._runtime.origins import module_origin
from mcheck._runtime.references import reachable
from mcheck._runtime.walks import cell_name

READS_TABLES = sys.version_info >= (3, 13)  # `[*names]` does not ask a set for an iterator
_ITER = "@iter"
_CELL_SOURCES = re.compile(r"In|_ih|_i+|_i\d+")  # the variables in which IPython keeps the text of cells


@lru_cache(maxsize=1024)
def parsed(text: str) -> list[ast.stmt]:
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(text).body
    return []


def _up_to(line: int, body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If) and statement.lineno < line <= (statement.end_lineno or 0):
            is_else = statement.orelse and statement.orelse[0].lineno <= line
            yield from _up_to(line, statement.orelse if is_else else statement.body)
        elif statement.lineno <= line:
            yield statement


def _texts(module: ModuleType) -> dict[str, str]:
    """Its source, by the name to give it. That of a notebook is each cell that has been run."""
    scope = vars(module)
    if filename := scope.get("__file__"):
        return {filename: "".join(linecache.getlines(filename))}
    return {cell_name(number): text for number, text in enumerate(scope.get("_ih", ()))}


def _statements(module: ModuleType) -> list[tuple[str, ast.stmt]]:
    """Those that have been begun. A script that checks itself is still in the middle of the last."""
    bodies = {name: parsed(text) for name, text in _texts(module).items()}
    running = [
        line
        for frame, line in traceback.walk_stack(sys._getframe())
        if frame.f_globals is vars(module) and frame.f_code.co_name == "<module>"
    ]
    if running and bodies:
        name, last = bodies.popitem()
        bodies[name] = list(_up_to(running[-1], last))
    return [(name, statement) for name, body in bodies.items() for statement in body]


@lru_cache(maxsize=1 << 15)
def _imports_in(statement: ast.stmt) -> list[ast.AST]:
    return [node for node in ast.walk(statement) if isinstance(node, ast.Import | ast.ImportFrom)]


def statements_of(names: Iterable[str]) -> list[tuple[str, ast.stmt]]:
    """Those of these modules, each with the name of its file."""
    return [pair for name in names for pair in _statements(sys.modules[name])]


def names_in(module: ModuleType) -> Iterator[tuple[Holder, Any]]:
    """Its variables, and the attributes of its classes."""
    is_notebook = "_ih" in vars(module)
    for name, value in list(vars(module).items()):
        if not name.startswith(("__", "@")) and not (is_notebook and _CELL_SOURCES.fullmatch(name)):
            yield (module.__name__, name), value
            if type(value) is FunctionType and "pytestmark" in vars(value):
                yield (module.__name__, name, "pytestmark"), vars(value)["pytestmark"]
            if issubclass(type(value), type) and value.__module__ == module.__name__:
                yield from (((module.__name__, name, key), each) for key, each in vars(value).items())


def _imported_names(module: ModuleType) -> Iterator[str]:
    for node in chain.from_iterable(_imports_in(each) for _, each in _statements(module)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = resolve_name("." * node.level + (node.module or ""), module.__package__)
                yield from (f"{base}.{alias.name}" for alias in node.names)


def _users_among(names: Iterable[str]) -> list[ModuleType]:
    """The modules of these names, and the packages around them."""
    found = (sys.modules.get(each) for name in names for each in accumulate(name.split("."), "{}.{}".format))
    return [module for module in found if isinstance(module, ModuleType) and module_origin(module) == "user"]


def behind(names: Iterable[str]) -> list[ModuleType]:
    """These modules and all that they import, if they are the user's, in the order in which they were run."""
    roots = _users_among(names)
    needed = set(map(id, reachable(roots, lambda module: _users_among(_imported_names(module)))))
    modules = {id(module): module for module in list(sys.modules.values()) if id(module) in needed}
    return sorted(modules.values(), key=lambda module: module.__name__ == "__main__")


def imported_libraries(names: Iterable[str]) -> dict[str, list[ModuleType]]:
    """The packages that these modules of the user's import, each with its modules that are loaded.

    What pytest and asyncio keep is the test's own, and the tasks and loops that no execution goes on with.
    """
    wanted = {each.partition(".")[0] for name in names for each in _imported_names(sys.modules[name])}
    wanted -= {"pytest", "asyncio"}
    found = defaultdict(list)
    for name, module in list(sys.modules.items()):
        package = name.partition(".")[0]
        if package in wanted and module_origin(module) in ("standard", "installed"):
            found[package].append(module)
    return found


def compiled_statements(module: ModuleType) -> Iterator[tuple[CodeType, int]]:
    """Each statement by itself, with its line, so that one that fails does not stop the rest.

    This changes the trees and the module, so use it only in a fork.
    """
    vars(module)[_ITER] = iter
    is_lazy = vars(module).get("annotations") is __future__.annotations
    flags = __future__.annotations.compiler_flag if is_lazy else 0
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT  # as a notebook does
    for name, statement in _statements(module):
        for node in list(ast.walk(statement)) if READS_TABLES else ():
            if isinstance(node, ast.Starred) and isinstance(node.ctx, ast.Load):
                node.value = ast.Call(ast.Name(_ITER, ast.Load()), [node.value], [])
                ast.fix_missing_locations(node)
        yield compile(ast.Module([statement], []), name, "exec", flags, dont_inherit=True), statement.lineno
