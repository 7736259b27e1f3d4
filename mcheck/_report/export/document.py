"""Results as the JSON document of `--json`."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mcheck._results.masked import masked
from mcheck._results.result import Result
from mcheck._results.tracefile import show_param

if TYPE_CHECKING:
    from mcheck._report.common.saved import Saved

FORMAT = 1


def document(
    results: Sequence[Result],
    saved: Sequence[Mapping[str, Saved]] = (),
    errors: Sequence[str] = (),
    warnings: Sequence[str] = (),
) -> str:
    """`saved` parallels `results`. `errors` has a message for each run that gave no result."""
    entries = []
    for index, result in enumerate(results):
        files = saved[index] if saved else {}
        properties = [_fields(found) | {"files": files.get(found.name)} for found in result.properties]
        params = {name: plain_param(value) for name, value in result.params.items()}
        entries.append(_fields(result) | {"params": params, "properties": properties})
    whole = {"format": FORMAT, "results": entries} | ({"errors": errors} if errors else {})
    whole |= {"warnings": warnings} if warnings else {}
    return json.dumps(whole, default=_fields, allow_nan=False)


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def plain_param(value: object) -> Any:
    value = masked(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(value)
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, dict):
        return {
            key if isinstance(key, str) else show_param(key): plain_param(item) for key, item in value.items()
        }
    if isinstance(value, set | frozenset):
        return [plain_param(item) for item in sorted(value, key=show_param)]
    return [plain_param(item) for item in value] if isinstance(value, list | tuple) else show_param(value)
