"""Compares a run of `mcheck bench` with the JSON of an earlier one."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from mcheck._report.comparison.data import FORMAT, Comparison, entry
from mcheck._results.records import RecordReader
from mcheck._results.result import Verdict
from mcheck._runtime.errors import UsageError


@dataclass(frozen=True)
class _Verdict:
    name: str
    verdict: Verdict
    worst_case: int | None


@dataclass(frozen=True)
class _Earlier:
    """What is compared of one variant's entry in the JSON."""

    label: str
    properties: list[_Verdict]

    @property
    def verdicts(self) -> dict[str, tuple[str, int | None]]:
        return {found.name: (found.verdict, found.worst_case) for found in self.properties}


Baseline: TypeAlias = dict[str, _Earlier]


def load(file: str) -> Baseline:
    way_out = "Make one with: mcheck bench ... --json > FILE"
    try:
        whole = json.loads(Path(file).read_bytes())
        if whole["format"] > FORMAT:
            raise UsageError(f"The baseline {file} has a newer format. Upgrade mcheck, or save it again.")
        baseline = {_key(variant): _read(variant) for variant in whole["variants"]}
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"Cannot read the baseline {file}: {error.strerror}. {way_out}") from None
    except (ValueError, TypeError, KeyError, RecursionError):
        baseline = {}
    if not baseline:
        raise UsageError(f"The baseline {file} is cut short, or is not the JSON of mcheck bench. {way_out}")
    return baseline


def _key(variant: dict[str, Any]) -> str:
    return json.dumps([variant["name"], variant["params"]], sort_keys=True)


def _read(variant: dict[str, Any]) -> _Earlier:
    earlier: _Earlier = RecordReader().read(variant, _Earlier)
    return earlier


def regressions(baseline: Baseline, comparison: Comparison) -> list[str]:
    """What got worse. Whatever the baseline checked and this run did not counts as worse."""
    entries = {_key(found): found for found in map(entry, comparison.variants)}
    lines = []
    for key, earlier in baseline.items():
        if key not in entries:
            lines.append(f"{earlier.label} was not run, or was given other parameters")
        elif not entries[key]["properties"]:
            if earlier.properties:
                lines.append(f"{earlier.label} has no result")
        else:
            now = _read(entries[key])
            lines += [f"{now.label}: {line}" for line in _worse(earlier, now, entries[key]["violates"])]
    for key in [key for key in entries if entries[key]["properties"]]:
        now, known = _read(entries[key]), baseline[key].verdicts if key in baseline else {}
        for name, (verdict, _) in now.verdicts.items():
            if verdict == "violated" and name not in known and not entries[key]["violates"]:
                lines.append(f"{now.label}: {name} is violated, and the baseline does not have it")
    return lines


def _worse(earlier: _Earlier, now: _Earlier, violates: list[str]) -> Iterator[str]:
    for name, (old, old_worst) in earlier.verdicts.items():
        new, new_worst = now.verdicts.get(name, ("gone", None))
        word = "undecided" if new == "incomplete" else new
        if name in violates:
            if old == "violated" != new:
                yield f"this control violated {name}, and no longer does"
        elif old == "holds" != new:
            yield f"{name} held, and is now {word}"
        elif old == "incomplete" and new == "violated":
            yield f"{name} was undecided, and is now violated"
        elif old_worst is not None and new_worst is not None and new_worst > old_worst:
            yield f"the worst case of {name} rose from {old_worst:,} to {new_worst:,}"
        elif old_worst is not None and new_worst is None and new == "violated":
            yield f"{name} had a worst case of {old_worst:,}, and now has no bound"
