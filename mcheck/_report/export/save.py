"""The files that a counterexample leaves under `--out`."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path
from uuid import uuid4

from mcheck._report.common.saved import Saved
from mcheck._report.diagrams.graphviz_io import DrawingError, draw
from mcheck._report.diagrams.sequence import has_events
from mcheck._report.diagrams.sequence_dot import sequence_dot
from mcheck._report.diagrams.trace_dot import trace_dot
from mcheck._report.web.page import page
from mcheck._results import tracefile
from mcheck._results.result import Result
from mcheck._results.tracefile import Counterexample, short_path, show_param
from mcheck._runtime.errors import UsageError


def save(result: Result, out: Path, scope: str = "") -> dict[str, Saved]:
    """Write each counterexample's files. `scope` tells apart classes of one name in one file."""
    return {
        found.name: _save(example := Counterexample.of(result, found), out, _stem(example, out, scope))
        for found in result.properties
        if found.trace is not None
    }


def write(path: Path, contents: bytes) -> str:
    """The file is replaced whole or not at all. A device such as /dev/stdout is written in place."""
    target = path.resolve()
    is_file = os.path.isfile(path) or not os.path.exists(path)
    draft = target.with_name(f".{uuid4().hex}.part") if is_file else path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(contents)
        if is_file:
            draft.replace(target)
    except FileExistsError:
        raise UsageError(f"Cannot write {path}: {path.parent} is a file, not a directory.") from None
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    finally:
        if is_file and os.path.lexists(draft):
            draft.unlink()
    return short_path(path)


def _stem(example: Counterexample, out: Path, scope: str) -> str:
    """A name that a rerun reuses, and that no other file, class or set of parameters does."""
    try:
        file = Path(os.path.relpath(example.file, out.resolve())).as_posix() if example.file else ""
    except ValueError:  # another drive
        file = str(example.file)
    identity = [file, scope, example.protocol, example.property.name, example.params, example.opaque_params]
    digest = hashlib.sha256(show_param(identity).encode()).hexdigest()[:8]
    words = [re.sub(r"\W+", "_", word) for word in (example.protocol, example.property.name)]
    return "-".join([*(word.encode()[:80].decode(errors="ignore") for word in words), digest])


def _save(example: Counterexample, out: Path, stem: str) -> Saved:
    trace = write(out / f"{stem}.json", tracefile.dumps(example, out))
    sources = {"states": trace_dot(example, whole=False)}
    dot = write(out / f"{stem}.dot", sources["states"].encode())
    if has_events(example.trace()):
        sources["sequence"] = sequence_dot(example, whole=False)
    pictures, paths, problem = {}, {}, None
    for view, ending in (("sequence", "sequence.svg"), ("states", "svg")):
        if view in sources:
            try:
                pictures[view] = draw(sources[view], "svg")
            except DrawingError as error:
                problem = str(error)
            else:
                paths[view] = write(out / f"{stem}.{ending}", pictures[view])
    html = write(out / f"{stem}.html", page(example, pictures).encode())
    return Saved(trace, dot, html, paths.get("states"), paths.get("sequence"), problem)
