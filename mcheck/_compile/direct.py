"""A quick way to run a step whose paths are not reused, so that recording its reads would be wasted.

The attributes that the step is known to use are put in the twins beforehand, as real containers, and
compared afterwards. This handles only *flat* attributes: immutable values, and lists, dicts and sets
of them. At anything else, new code included, it gives up, and the step is run in the ordinary way.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from operator import is_
from typing import Any, NoReturn, TypeVar

from mcheck._compile.execution import RECORDED, Execution, NewCode, Record
from mcheck._compile.explore import Explorer, truth
from mcheck._compile.instances import OUTSIDE, Instance, Tally
from mcheck._compile.layout import FRESH, Cell, Slot
from mcheck._compile.values.freeze import Uncapturable, immutable_term
from mcheck._compile.values.terms import ABSENT, Term
from mcheck._compile.values.thaw import Thawer
from mcheck._model.runtime import MAX_BRANCHES, Disabled, Refusal

T = TypeVar("T")
Answer = list[list[int] | None] | bool
_Preset = list[tuple[Cell, dict[str, Any], Any, bool]]  # with its twin's dict, its value, and if it is split
_FLAT = {"list": list, "dict": dict, "set": set}


class _GiveUp(Exception):
    pass


class _Direct(Execution):
    """Takes unordered collections as they come, or backwards."""

    vectors = ()  # twins ask this of the run that they load from
    backwards = False
    sensitive = False

    def _give_up(self, *_: object) -> NoReturn:
        self.abort(NewCode())

    get = get_all = expose = view = _give_up

    def holds_twice(self, term: Term) -> bool:
        self._give_up()

    def number(self, index: int, size: int) -> int:
        return self._give_up() if self.symmetric else index

    def note_tie(self) -> None:
        self.sensitive = True

    def check_reach(self, *_: object) -> None:
        pass

    def arrange(self, members: Iterable[T], mild: bool = False) -> list[T]:
        return self.vary(list(members), mild)

    def vary(
        self, listed: list[T], mild: bool, attribute: Hashable = None, which: Hashable = None
    ) -> list[T]:
        if not mild and len(listed) > 1:
            self.sensitive = True
        return listed[::-1] if self.backwards else listed


class Direct:
    def __init__(self, explorer: Explorer) -> None:
        self.explorer, self.layout, self.stage = explorer, explorer.layout, explorer.stage
        self._pattern = self.layout.codec, bool(self.layout.identities), RECORDED, Record()
        self._sensitive = False  # whether the step in hand has used an order that could matter
        self._domains: dict[Any, frozenset[Any]] = {}
        self._vector: Any = None
        self._values: dict[Cell, Any] = {}  # in the explorer's state
        self._presets: dict[Tally, _Preset] = {}
        self._dicts = [binding.values for binding in self.stage.in_use[1]]

    def answer(self, instance: Instance) -> Answer | None:
        """What `learn` gives for the explorer's state, or None if this cannot tell."""
        tally = instance.family.tally
        if self._vector is not self.explorer.vectors[0]:
            self._vector, self._values, self._presets, self._domains = self.explorer.vectors[0], {}, {}, {}
        try:
            preset = self._presets.get(tally) or self._presets.setdefault(tally, self._preset(tally))
            self._sensitive = tally.sensitive
            answer = self._branches(instance, preset, False)
            if self._sensitive:
                reverse = self._branches(instance, preset, True)
                if reverse != answer and _as_set(reverse) != _as_set(answer):
                    return None
            return answer
        except (_GiveUp, NewCode, Refusal, Uncapturable):
            return None

    def _preset(self, tally: Tally) -> _Preset:
        preset = []
        for cell in tally.cells:
            value = (
                self._values[cell]
                if cell in self._values
                else self._values.setdefault(cell, self._load(cell))
            )
            header = cell.header.terms[self._vector[cell.header.index]]
            is_split = type(header) is tuple and header[0] == "split"
            preset.append((cell, self.stage.bindings[0][cell.host].values, value, is_split))
        return preset

    def _load(self, cell: Cell) -> Any:
        vector = self._vector
        header = cell.header.terms[vector[cell.header.index]]
        if type(header) is not tuple or header[0] != "split":
            return self._value(cell.header)
        if header[1] == "list":
            return [self._value(cell.items[position]) for position in range(header[2])]
        present = [slot for slot in cell.everything.slots if slot.terms[vector[slot.index]] is not ABSENT]
        if header[1] not in _FLAT:
            raise _GiveUp
        if header[1] == "set":
            return {slot.member for slot in present}
        return {slot.member: self._value(slot) for slot in present}

    def _value(self, slot: Slot) -> Any:
        number = self._vector[slot.index]
        value = slot.values[number]
        if value is not FRESH:
            return value
        term, thawer = slot.terms[number], Thawer(self.layout.codec, self.stage.twins[0])
        if term is ABSENT:
            raise _GiveUp
        value = thawer.thaw(term)
        if not thawer.fresh:
            slot.values[number] = value
        elif term[0] != "host":
            raise _GiveUp
        return value

    def _branches(self, instance: Instance, preset: _Preset, backwards: bool) -> Answer:
        is_action = instance.mode == "action"
        branches: list[list[int] | None] = []
        script: list[int] | None = []
        while script is not None:
            run = _Direct("step" if is_action else "property", script, *self._pattern)
            run.backwards, run.domains = backwards, self._domains
            for cell, values, value, is_split in preset:
                if not is_split:
                    values[cell.name] = value
                elif backwards and type(value) is dict:
                    values[cell.name] = dict(reversed(value.items()))
                else:
                    values[cell.name] = value.copy()
            try:
                answer, error = self.explorer.runner.execute(run, instance.perform, self.stage.world, run)
                self._sensitive = self._sensitive or run.sensitive
                if not is_action:
                    if self._writes(preset):
                        raise _GiveUp
                    return answer is OUTSIDE or truth(instance.rule, answer, error) != (
                        instance.mode == "sometimes"
                    )
                if type(error) is not Disabled and answer is not OUTSIDE:
                    branches.append(None if error else self._writes(preset))
            finally:
                for values in self._dicts:
                    values.clear()
            if len(branches) >= MAX_BRANCHES:
                raise _GiveUp
            script = run.next_script() if run.widths else None
        return branches

    def _writes(self, preset: _Preset) -> list[int]:
        if sum(map(len, self._dicts)) != len(preset):
            raise _GiveUp
        writes: list[int] = []
        containers = set()
        for cell, values, old, is_split in preset:
            new: Any = values.get(cell.name, ABSENT)
            if not is_split:
                if new is not old:
                    self._write(writes, cell.header, new)
                continue
            if type(new) is not type(old) or id(new) in containers or id(new) in self.layout.codec.outside:
                raise _GiveUp
            containers.add(id(new))
            if type(new) is list:
                self._write_list(writes, cell, old, new)
            elif len(new) != len(old) or not all(map(is_, new, old)) or type(new) is dict:
                self._write_keys(writes, cell, old, new)
        return writes

    def _write_list(self, writes: list[int], cell: Cell, old: list[Any], new: list[Any]) -> None:
        if len(new) != len(old):
            self._write_term(writes, cell.header, ("split", "list", len(new)))
            for position in range(len(new), len(old)):
                self._write_term(writes, cell.items[position], ABSENT)
            old = old + [ABSENT] * (len(new) - len(old))
        for position, value in enumerate(new):
            if value is not old[position]:
                self._write(writes, self._item(cell, position), value)

    def _write_keys(self, writes: list[int], cell: Cell, old: Any, new: Any) -> None:
        known, is_dict = set(map(id, old)), type(new) is dict
        for key in new:
            if id(key) not in known or (is_dict and new[key] is not old[key]):
                self._write(writes, self._item(cell, key), new[key] if is_dict else None)
        for key in old.keys() - new.keys() if is_dict else old - new:
            self._write_term(writes, cell.items[key], ABSENT)

    def _item(self, cell: Cell, key: Any) -> Slot:
        slot = cell.items.get(key)
        if slot is None or (
            slot.member is not key and immutable_term(self.layout.codec, key) != slot.key[3:]
        ):
            raise _GiveUp
        return slot

    def _write(self, writes: list[int], slot: Slot, value: Any) -> None:
        frozen = None if value is ABSENT else immutable_term(self.layout.codec, value)
        if frozen is None:
            raise _GiveUp
        self._write_term(writes, slot, frozen[0])

    def _write_term(self, writes: list[int], slot: Slot, term: Term) -> None:
        number = self.layout.number(slot, term)
        if number != self._vector[slot.index]:
            writes += slot.index, number


def _as_set(answer: Answer) -> object:
    if isinstance(answer, bool):
        return answer
    return {None if flat is None else frozenset(zip(flat[::2], flat[1::2], strict=True)) for flat in answer}
