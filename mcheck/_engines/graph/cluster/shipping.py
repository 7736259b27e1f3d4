"""Takes a protocol to a worker as source, which is imported there under the names that it has here."""

from __future__ import annotations

import importlib
import linecache
import pickle
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from types import ModuleType
from typing import Any

from mcheck._engines.graph.checkpoints.provenance import Module, Sources
from mcheck._runtime.errors import UsageError


@dataclass(frozen=True)
class Shipment:
    modules: dict[str, Module]
    module: str
    qualname: str
    params: bytes  # pickled, like all that Dask carries, but to be opened only once the modules are there


def _find(module: ModuleType | None, qualname: str) -> Any:
    return reduce(lambda holder, name: getattr(holder, name, None), qualname.split("."), module)


def pack(cls: type, params: Mapping[str, Any], sources: Sources) -> Shipment:
    if cls.__module__ == "__main__" or _find(sys.modules.get(cls.__module__), cls.__qualname__) is not cls:
        raise UsageError(
            f"Workers have to import {cls.__name__}, which they cannot from a function, a notebook or the "
            "script being run. Define it at the top level of a file, and import it from there."
        )
    for name, value in params.items():
        try:
            pickle.dumps(value)
        except Exception as error:
            raise UsageError(
                f"The parameter {name} cannot be sent to workers ({error}). Pass plain data."
            ) from None
    modules = {
        name: module
        for name, module in sources.modules.items()
        if name != "__main__" and (module.file is None or module.file.endswith(".py"))
    }
    return Shipment(modules, cls.__module__, cls.__qualname__, pickle.dumps(dict(params)))


class _ModuleFinder:
    """Imports the shipped modules from their source, in place of any that the worker has."""

    def __init__(self, modules: dict[str, Module]) -> None:
        self._modules = modules

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        file, folders, _ = self._modules[name]
        spec = ModuleSpec(name, self, origin=file)  # type: ignore[arg-type]
        spec.submodule_search_locations, spec.has_location = folders, file is not None
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        file, _, contents = self._modules[module.__name__]
        if file:
            # An entry with no time is never checked against the disk, which may hold something else.
            linecache.cache[file] = (len(contents), None, decode_source(contents).splitlines(True), file)
            exec(compile(contents, file, "exec", dont_inherit=True), vars(module))


@contextmanager
def unpacked(shipment: Shipment) -> Iterator[tuple[type, dict[str, Any]]]:
    """The class and its parameters. Afterwards the worker is left with no trace of their modules."""
    importer = _ModuleFinder(shipment.modules)
    displaced = {name: sys.modules.pop(name) for name in shipment.modules if name in sys.modules}
    sys.meta_path.insert(0, importer)
    try:
        try:
            found = (
                _find(importlib.import_module(shipment.module), shipment.qualname),
                pickle.loads(shipment.params),
            )
        except (Exception, SystemExit) as error:
            raise UsageError(
                f"A worker cannot load {shipment.qualname}: {type(error).__name__}: {error}. Only Python "
                "source is sent to workers, so install its libraries and data files on each."
            ) from None
        yield found
    finally:
        sys.meta_path.remove(importer)
        for name, module in shipment.modules.items():
            sys.modules.pop(name, None)
            linecache.cache.pop(module.file or "", None)
        sys.modules.update(displaced)
