"""A counterexample in the Informal Trace Format, which Apalache defines in its ADR-015."""

from __future__ import annotations

import json
import keyword
from typing import Any

from mcheck._report.common import wording
from mcheck._results.data import Data, MapData, ObjectData, SetData, TupleData, show
from mcheck._results.tracefile import Counterexample, short_path


def itf(example: Counterexample) -> str:
    trace = example.trace()
    states = trace.states()
    names = list(dict.fromkeys(name for state in states for name in state))
    encoded = []
    for index, state in enumerate(states):
        meta: dict[str, Any] = {"index": index}
        if index:
            meta["action"] = wording.step_title(trace.steps[index - 1])
        # Every state must give every variable, even one that the protocol creates later.
        values = {name: _value(state[name]) if name in state else _variant("Unset") for name in names}
        encoded.append({"#meta": meta} | values)
    about = f"{wording.example_title(example)}: {wording.failure_title(example.property)}"
    meta = {"format": "ITF", "description": about, "source": short_path(example.file or "")}
    loop = {} if trace.loop is None else {"loop": trace.loop}
    return json.dumps({"#meta": meta, "vars": names, "states": encoded} | loop) + "\n"


def _variant(tag: str, value: Any = None) -> dict[str, Any]:
    return {"tag": tag, "value": {} if value is None else value}


def _value(value: Data) -> Any:
    if value is None:
        return _variant("Nothing")  # a reader that makes a Python class of each tag cannot call one None
    if isinstance(value, bool | str):
        return value
    if isinstance(value, int):
        return {"#bigint": str(value)}
    if isinstance(value, float):
        return _variant("Float", show(value))
    if isinstance(value, list):
        items = list(map(_value, value))
        if isinstance(value, SetData):
            return {"#set": items}
        return {"#tup": items} if isinstance(value, TupleData) else items
    if isinstance(value, ObjectData) and _is_record(value):
        return _variant(value.type_name, {name: _value(item) for name, item in value.items()})
    pairs = value.pairs if isinstance(value, MapData) else list(value.items())
    mapping = {"#map": [[_value(key), _value(item)] for key, item in pairs]}
    return {"#tup": [value.type_name, mapping]} if isinstance(value, ObjectData) else mapping


def _is_record(value: ObjectData) -> bool:
    """Whether readers can take the names as identifiers. `itf-py` makes a named tuple of every record."""
    names = [value.type_name, *value]
    plain = all(name.isidentifier() and not keyword.iskeyword(name) for name in names)
    return plain and not any(name.startswith("_") for name in value) and value.keys() != {"tag", "value"}
