"""What `mcheck bench` found. Its text, Markdown, JSON and plot are all drawn from a `Comparison`."""

from __future__ import annotations

import json
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from mcheck._report.common import vacuity, wording
from mcheck._report.common.outcome import Status, worst
from mcheck._report.comparison.bands import labels
from mcheck._report.export.document import plain_param
from mcheck._results.result import Result

FORMAT = 1


@dataclass(eq=False)
class Variant:
    """One class with one set of parameters."""

    name: str  # the class, with its file if another has the same name
    file: str
    protocol: str
    params: dict[str, Any]  # from --set and --sweep
    swept: list[str]
    violates: tuple[str, ...] = ()
    bases: frozenset[str] = frozenset()  # the names of the variants that it is a subclass of
    result: Result | None = None
    error: str | None = None
    seconds: list[float] = field(default_factory=list)  # one for each repeat
    memory: list[int] = field(default_factory=list)

    @property
    def label(self) -> str:
        return labels([self])[0]


@dataclass(frozen=True)
class Attempt:
    """A counterexample run on another variant. `blocked` is None if it could not be run there."""

    variant: str
    blocked: bool | None
    step: int | None
    reason: str
    lacks_step: bool = False  # the variant has no such step, which is not the same as forbidding it


@dataclass(frozen=True)
class Crossing:
    """One variant's counterexample, and what the others make of it."""

    variant: str
    property: str
    steps: int
    attempts: list[Attempt] = field(default_factory=list)


@dataclass
class Comparison:
    """The variants of one `mcheck bench`, and what each made of the others' counterexamples."""

    variants: list[Variant]
    crossings: list[Crossing] = field(default_factory=list)
    regressions: list[str] | None = None  # None without a baseline
    interrupted: bool = False

    def rivals(self, variant: Variant) -> list[Variant]:
        """The other classes at the same swept values; with only one class, its other values."""
        others = [other for other in self.variants if other is not variant and other.result is not None]
        if all(other.name == variant.name for other in self.variants):
            return others
        return [
            other
            for other in others
            if other.name != variant.name
            and all(other.params[name] == variant.params[name] for name in {*other.swept} & {*variant.swept})
        ]

    def warnings(self) -> list[str]:
        """One for each loss, naming the variants that share it."""
        losses: dict[tuple[str, vacuity.Loss], tuple[list[Variant], str]] = {}
        for fix in self.variants:
            for original, loss in self._losses(fix):
                losses.setdefault((fix.name, loss), ([], original.label))[0].append(fix)
                break
        return [
            loss.sentence(f"in {wording.some(labels(fixes), 3)}", f"in {original}")
            for (_, loss), (fixes, original) in losses.items()
        ]

    def _losses(self, fix: Variant) -> Iterator[tuple[Variant, vacuity.Loss]]:
        for original in self.rivals(fix):
            if original.result is not None and fix.result is not None:
                derived = original.name in fix.bases and not fix.violates
                if loss := vacuity.loss(original.result, fix.result, derived=derived):
                    yield original, loss

    def status(self) -> Status:
        """Violations are what is being compared, so only a baseline makes one a failure."""
        results = [variant.result for variant in self.variants if variant.result is not None]
        undecided = any(found.verdict == "incomplete" for result in results for found in result.properties)
        return worst(
            ([Status.ERROR] if any(variant.error for variant in self.variants) else [])
            + ([Status.FAILED] if self.regressions else [])
            + ([Status.INCOMPLETE] if undecided or self.interrupted else [])
        )


def document(comparison: Comparison) -> str:
    """The JSON of `--json`, which `--baseline` reads."""
    whole = {
        "format": FORMAT,
        "variants": list(map(entry, comparison.variants)),
        "counterexamples": list(map(asdict, comparison.crossings)),
        "warnings": comparison.warnings(),
        "regressions": comparison.regressions,
    }
    return json.dumps(whole, indent=2, allow_nan=False)


def entry(variant: Variant) -> dict[str, Any]:
    found: dict[str, Any] = {
        "label": variant.label,
        "name": variant.name,
        "file": variant.file,
        "params": {name: plain_param(value) for name, value in variant.params.items()},
        "violates": list(variant.violates),
        "error": variant.error,
        "properties": [],
    }
    if (result := variant.result) is not None:
        found["properties"] = [
            {"name": one.name, "kind": one.kind, "verdict": one.verdict, "worst_case": one.worst_case}
            | {"steps": len(one.trace.steps) if one.trace else None}
            for one in result.properties
        ]
        for name in ("verdict", "states", "transitions", "depth", "stopped", "never_fired", "assumed"):
            found[name] = getattr(result, name)
        found |= {"seconds": _spread(variant.seconds), "memory": _spread(variant.memory)}
    return found


def _spread(values: Sequence[float]) -> dict[str, float] | None:
    return {"median": statistics.median(values), "min": min(values), "max": max(values)} if values else None
