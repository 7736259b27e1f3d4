"""From targets, `--set` and `--sweep` to the runs that they ask for."""

from __future__ import annotations

import itertools
import math
import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcheck._engines.choice import require_protocol
from mcheck._loader import Target, load
from mcheck._report.common.wording import inert
from mcheck._results.tracefile import parse_literal
from mcheck._runtime.errors import UsageError
from mcheck._spec.protocol import parameters
from mcheck._spec.scenario import Checkable

MAX_RUNS = 100_000


@dataclass(frozen=True)
class PlannedRuns:
    """One protocol, with the parameters of each run. Run it inside `target.active()`."""

    target: Target
    protocol: type[Checkable]
    runs: list[dict[str, Any]]
    swept: list[str]  # the swept names that this protocol takes


def fixed_params(settings: Sequence[str]) -> dict[str, Any]:
    return {name: _value(text) for name, text in _pairs("--set", settings, "n=5")}


def plan(
    targets: Sequence[str], settings: Sequence[str] = (), sweeps: Sequence[str] = ()
) -> list[PlannedRuns]:
    """Load every target and check the parameters, so that a wrong call is refused before any search."""
    fixed = fixed_params(settings)
    varied = {name: _values(name, text) for name, text in _pairs("--sweep", sweeps, "n=1..5")}
    for name in fixed.keys() & varied.keys():
        raise UsageError(f"{name} is given to both --set and --sweep. Keep one.")
    if math.prod(map(len, varied.values())) > MAX_RUNS:
        raise UsageError(f"--sweep asks for more than {MAX_RUNS:,} runs. Use fewer values.")

    jobs = []
    known: dict[str, None] = {}
    for target in [load(text) for text in targets]:
        for protocol in target.classes:
            takes = parameters(protocol)
            known |= dict.fromkeys(takes)
            base = {name: value for name, value in fixed.items() if name in takes}
            swept = [name for name in varied if name in takes]
            for name in [*base, *swept]:
                check_spelling(name, varied.get(name) or [base[name]], takes[name])
            grid = itertools.product(*(varied[name] for name in swept))
            runs = [base | dict(zip(swept, values, strict=True)) for values in grid]
            jobs.append(PlannedRuns(target, protocol, runs, swept))
    for name in [*fixed, *varied]:
        if name not in known:
            listed = f"The known parameters are: {', '.join(known)}." if known else "None takes parameters."
            raise UsageError(f"No protocol here takes a parameter named {name!r}. {listed}")
    return jobs


def check_spelling(name: str, values: Iterable[Any], default: Any) -> None:
    """Refuse text that was meant as something else. The text "false" would count as true."""
    for text in (value for value in values if isinstance(value, str) and isinstance(default, int | float)):
        if isinstance(default, bool):
            way_out = "Write True or False."
        elif text.lower() in ("none", "null"):
            way_out = "Write None."
        elif ".." in text:
            way_out = f"For a range, use --sweep {name}={text}."
        else:
            continue
        raise UsageError(f"{name}={text} would be text, but {name} is {default!r} by default. {way_out}")


def plan_one(target: str, settings: Sequence[str] = ()) -> PlannedRuns:
    """For a command that shows one protocol: the named class, or else the file's first."""
    job, *others = plan([target], settings)
    require_protocol(job.protocol, "this command")
    for name in fixed_params(settings):
        if name not in job.runs[0]:
            raise UsageError(
                f"{job.protocol.__name__} takes no parameter {name!r}. Name another: FILE::Class."
            )
    if others:
        names = ", ".join(other.protocol.__name__ for other in others)
        note = f"Using {job.protocol.__name__}. Name another after two colons, as in FILE::Class: {names}."
        print(inert(note), file=sys.stderr)
    return job


def out_folder(out: str | None) -> Path:
    """The folder for `--out`. It is made only when needed, but one that was asked for is checked now."""
    if out is None:
        return Path("mcheck-out")
    folder = Path(out)
    nearest = next(place for place in (folder, *folder.absolute().parents) if os.path.lexists(place))
    if not nearest.is_dir():
        raise UsageError(f"Cannot write to --out {out}: {nearest} is not a directory.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise UsageError(f"Cannot write to --out {out}: permission denied for {nearest}.")
    return folder


def _pairs(option: str, texts: Iterable[str], example: str) -> list[tuple[str, str]]:
    pairs: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise UsageError(f"{option} takes NAME=VALUE, as in {option} {example}, not {text!r}.")
        if pairs.setdefault(name.strip(), value) != value:
            raise UsageError(f"{option} gives {name} twice. For several values, use --sweep {name}=a,b.")
    return list(pairs.items())


def _value(text: str) -> Any:
    try:
        return parse_literal(text)
    except ValueError:
        return text


def _values(name: str, text: str) -> list[Any]:
    values: list[Any] = []
    for piece in _split(text):
        if ends := re.fullmatch(r"([-+]?\d{1,18})\s*\.\.\s*([-+]?\d{1,18})", piece):
            first, last = int(ends[1]), int(ends[2])
            if first > last:
                raise UsageError(f"--sweep {name}={text} is an empty range. Write {last}..{first}.")
            values += range(first, min(last, first + MAX_RUNS) + 1)
        elif not piece or re.fullmatch(r"[-+\d.]*\.\.[-+\d.]*", piece):
            raise UsageError(
                f"--sweep {name}={text} should be whole numbers such as 0..100, or a list a,b,c."
            )
        else:
            values.append(_value(piece))
    return values


def _split(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    pieces, depth = [""], 0
    for token in re.findall(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|.""", text, re.DOTALL):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and depth <= 0:
            pieces.append("")
        else:
            pieces[-1] += token
    return [piece.strip() for piece in pieces]
