"""Counterexamples saved as JSON. docs/trace-format.md describes the file.

Records are written and read by their dataclass fields, so a field added to `result.py` is saved with no
change here. The reader trusts nothing: it checks every value against the field's type.
"""

from __future__ import annotations

import ast
import dataclasses
import functools
import json
import math
import os
import re
import types
import typing
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcheck._results.data import Data, MapData, Name, ObjectData, SetData, TupleData
from mcheck._results.masked import masked
from mcheck._results.records import AnyData, RecordReader, field_types, malformed
from mcheck._results.result import PropertyResult, Result, Source, Trace
from mcheck._runtime.errors import UsageError

FORMAT = 1
MAX_NESTING = 200
_on_one_line = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True)
class Counterexample:
    """A violated property with its trace, and what is needed to build the protocol again."""

    protocol: str
    property: PropertyResult
    file: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    opaque_params: dict[str, str] = field(default_factory=dict)  # those that are not literals, described

    @classmethod
    def of(cls, result: Result, found: PropertyResult) -> Counterexample:
        literals = {name: value for name, value in result.params.items() if _is_literal(value)}
        opaque = {name: show_param(value) for name, value in result.params.items() if name not in literals}
        return cls(result.protocol, found, result.file, literals, opaque)

    def trace(self) -> Trace:
        assert self.property.trace is not None
        return self.property.trace


def show_param(value: object) -> str:
    """A parameter as text that is the same in every process: sets are sorted and addresses left out."""
    value = masked(value)
    if type(value) is dict:
        return "{" + ", ".join(f"{show_param(key)}: {show_param(item)}" for key, item in value.items()) + "}"
    if type(value) is list:
        return f"[{', '.join(map(show_param, value))}]"
    if type(value) is tuple:
        return f"({', '.join(map(show_param, value))}{',' if len(value) == 1 else ''})"
    if isinstance(value, set | frozenset) and value:
        members = "{" + ", ".join(sorted(map(show_param, value))) + "}"
        return members if type(value) is set else f"{type(value).__name__}({members})"
    if isinstance(value, type | types.FunctionType):
        return value.__qualname__
    if type(value) is float and math.isinf(value):
        return "1e999" if value > 0 else "-1e999"
    return repr(value) if isinstance(value, str | bytes) else re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def parse_literal(text: str) -> Any:
    """The value of a Python literal. Anything else raises ValueError."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (SyntaxError, TypeError, MemoryError, RecursionError, OverflowError) as error:
        raise ValueError(text) from error


def _is_literal(value: object) -> bool:
    try:
        parsed = parse_literal(show_param(value))
    except ValueError:
        return False
    return type(parsed) is type(value) and bool(parsed == value)


def short_path(file: str | os.PathLike[str]) -> str:
    """The path from the working directory if the file is inside it, and otherwise as given."""
    try:
        return str(Path(file).relative_to(Path.cwd()))
    except (ValueError, OSError):
        return os.fspath(file)


def dumps(example: Counterexample, folder: Path) -> bytes:
    """The contents of a trace file that will be kept in `folder`."""
    try:
        base = Path(os.path.relpath(Path.cwd(), folder.resolve())).as_posix()
    except ValueError:  # another drive
        base = Path.cwd().as_posix()
    document = {
        "format": FORMAT,
        "protocol": example.protocol,
        "base": base,
        "file": example.file and Path(short_path(example.file)).as_posix(),
        "params": {name: show_param(value) for name, value in example.params.items()},
        "opaque_params": example.opaque_params,
        "property": _encoder(PropertyResult)(example.property),
    }
    # A lone surrogate has no UTF-8 form; its backslash escape is also its JSON escape.
    return (_lay_out(document, 0) + "\n").encode("utf-8", "backslashreplace")


def load(path: str | os.PathLike[str]) -> Counterexample:
    """Read a trace file, or raise UsageError. Its file names come back usable from the working directory."""
    try:
        raw = Path(path).read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read the trace {path}: {error.strerror}.") from None
    try:
        return _read(json.loads(raw), Path(path).absolute().parent)
    except json.JSONDecodeError as error:
        problem = f"it is cut short or is not JSON (line {error.lineno}: {error.msg})"
        problem = problem if error.doc.strip() else "it is empty"
        if Path(path).suffix in (".py", ".html", ".svg", ".dot"):
            problem = "a trace is one of the .json files in mcheck-out"
    except UnicodeError:
        problem = "it is cut short or is not text"
    except RecursionError:
        problem = "it is nested too deeply"
    except _NewerFormat as error:
        raise UsageError(
            f"The trace {path} has format {error}, which is newer than the format {FORMAT} that this version "
            "reads. Upgrade mcheck, or save the trace again with `mcheck verify`."
        ) from None
    except ValueError as error:
        problem = str(error)
    raise UsageError(f"Cannot read the trace {path}: {problem}. `mcheck verify` saves a new one.")


class _NewerFormat(Exception):
    pass


def _lay_out(value: Any, depth: int) -> str:
    """JSON with one line for each attribute and step, so that traces diff well and stay small."""
    if depth == 4 or not value or not isinstance(value, dict | list):
        return _on_one_line(value)
    pad = "\n" + "  " * (depth + 1)
    if isinstance(value, list):
        return "[" + ",".join(pad + _lay_out(item, depth + 1) for item in value) + pad[:-2] + "]"
    lines = (f"{pad}{_lay_out(key, 0)}: {_lay_out(item, depth + 1)}" for key, item in value.items())
    return "{" + ",".join(lines) + pad[:-2] + "}"


def _encoder(kind: Any) -> Callable[[Any], Any]:
    """What turns a value of this type into JSON. A trace has many steps, so the type is looked at once."""
    origin, args = typing.get_origin(kind), typing.get_args(kind)
    if kind is AnyData:
        return _encode_value
    if kind is Source:
        return functools.cache(lambda at: vars(at) | {"file": Path(short_path(at.file)).as_posix()})
    if dataclasses.is_dataclass(kind):
        cls: Any = kind
        parts = {name: _encoder(item) for name, item in field_types(cls).items()}
        return lambda record: {name: encode(getattr(record, name)) for name, encode in parts.items()}
    if origin in (types.UnionType, typing.Union):
        present = _encoder(args[0])
        return lambda value: None if value is None else present(value)
    if origin not in (list, dict):
        return lambda value: value
    member = _encoder(args[-1])
    if origin is list:
        return lambda items: list(map(member, items))
    return lambda items: {name: member(item) for name, item in items.items()}


def _encode_value(value: Data) -> Any:
    if isinstance(value, Name):
        return {"name": str(value)}
    if isinstance(value, MapData):
        return {"map": [[_encode_value(key), _encode_value(item)] for key, item in value.pairs]}
    if isinstance(value, dict):
        fields = {name: _encode_value(item) for name, item in value.items()}
        return {"fields": fields} | ({"object": value.type_name} if isinstance(value, ObjectData) else {})
    if isinstance(value, list):
        items = list(map(_encode_value, value))
        if isinstance(value, SetData):
            return {"set": items}
        return {"tuple": items} if isinstance(value, TupleData) else items
    return value


def _read(document: Any, folder: Path) -> Counterexample:
    if not isinstance(document, dict) or "format" not in document:
        raise ValueError('it is not a saved mcheck trace, which is an object with a "format"')
    version = _Reader().read(document["format"], int, "format")
    if version > FORMAT:
        raise _NewerFormat(version)
    if version < 1:
        raise ValueError(f"there is no format {version}")
    if "results" in document:
        raise ValueError("it is the output of --json, and traces are the .json files under --out")
    file = _Reader().read(document.get("file"), str | None, "file")
    base = _Reader().read(document.get("base", "."), str, "base")
    roots = [folder / base, Path.cwd(), folder, *folder.parents]
    root = next((root for root in roots if file and os.path.isfile(root / file)), None)
    reader = _Reader(root)
    example: Counterexample = reader.read(document, Counterexample, "")
    trace = example.property.trace
    if trace is None:
        raise ValueError("property.trace is missing")
    for name, index in (("loop", trace.loop), ("owed_from", trace.owed_from)):
        if index is not None and not 0 <= index <= len(trace.steps):
            raise ValueError(f"property.trace.{name} names state {index}, which the trace does not have")
    params = {}
    for name, text in example.params.items():
        try:
            params[name] = parse_literal(reader.read(text, str, name))
            show_param(params[name])  # an integer can be too long to print
        except ValueError:
            raise ValueError(f"params.{name} should be a Python literal in a string") from None
    return dataclasses.replace(example, params=params, file=file and reader.locate(file))


@dataclass(frozen=True)
class _Reader(RecordReader):
    """Also reads the values of a trace, and makes its file names usable from the working directory."""

    root: Path | None = None  # where relative file names start, if the protocol's file was found

    def locate(self, file: str) -> str:
        return file if self.root is None else os.path.normpath(self.root / file)

    def read(self, raw: Any, kind: Any, where: str = "") -> Any:
        if kind is AnyData:
            return _read_value(raw, where, 0)
        value = super().read(raw, kind, where)
        return dataclasses.replace(value, file=self.locate(value.file)) if kind is Source else value


def _read_value(raw: Any, where: str, depth: int) -> Data:
    if depth > MAX_NESTING:
        malformed(where, f"nested at most {MAX_NESTING} deep")
    depth += 1
    match raw:
        case None | bool() | int() | str():
            return raw
        case float() if math.isfinite(raw):
            return raw
        case list():
            return [_read_value(item, where, depth) for item in raw]
        case {"name": str(text)}:
            return Name(text)
        case {"tuple": list(items)}:
            return TupleData([_read_value(item, where, depth) for item in items])
        case {"set": list(items)}:
            return SetData([_read_value(item, where, depth) for item in items])
        case {"map": list(pairs)} if all(type(pair) is list and len(pair) == 2 for pair in pairs):
            return MapData([(_read_value(k, where, depth), _read_value(v, where, depth)) for k, v in pairs])
        case {"fields": dict(items)} if isinstance(raw.get("object", ""), str):
            fields = {name: _read_value(item, where, depth) for name, item in items.items()}
            return ObjectData(raw["object"], fields.items()) if "object" in raw else fields
    malformed(where, "a value: a JSON scalar or list, or a name, tuple, set, map or object")
