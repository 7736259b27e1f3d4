"""Collects the instructions and registers of one function. native/vm/code.h lists the operations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mcheck._engines.graph.translating.prelude.names import UNBOUND, Reference


class Label:
    """A place to jump to."""

    position = -1


class Assembler:
    """Collects instructions, and fills in the targets of jumps once they are known."""

    def __init__(self) -> None:
        self.line = 0  # of the source, for the instructions that follow
        self.handler: int | Label = 0  # and where their exceptions go
        self.initial: list[Reference] = []  # what each register starts with
        self.operands: list[int] = []
        self._instructions: list[tuple[int, int, int, int, int | Label, int, int | Label]] = []
        self._constants: dict[Reference, int] = {}
        self._in_use: list[int] = []
        self._free: list[int] = []

    def register(self, initial: Reference = UNBOUND) -> int:
        self.initial.append(initial)
        return len(self.initial) - 1

    def constant(self, reference: Reference) -> int:
        if reference not in self._constants:
            self._constants[reference] = self.register(reference)
        return self._constants[reference]

    def temporary(self) -> int:
        """A register for the length of the innermost `scratch`."""
        if not self._free:
            self._free.append(self.register())
        self._in_use.append(self._free.pop())
        return self._in_use[-1]

    def pair(self) -> int:
        """The first of two temporaries that are next to each other."""
        first = next((register for register in self._free if register + 1 in self._free), None)
        if first is None:
            first = self.register()
            self._free += [first, self.register()]
        for register in (first, first + 1):
            self._free.remove(register)
            self._in_use.append(register)
        return first

    @contextmanager
    def scratch(self) -> Iterator[None]:
        kept = len(self._in_use)
        yield
        self._free += self._in_use[kept:]
        del self._in_use[kept:]

    def emit(self, operation: int, a: int = 0, b: int = 0, c: int = 0, d: int | Label = 0) -> None:
        self._instructions.append((operation, a, b, c, d, self.line, self.handler))

    def emit_with(self, operation: int, a: int, b: int, operands: Sequence[int]) -> None:
        self.emit(operation, a, b, len(operands), len(self.operands))
        self.operands += operands

    @contextmanager
    def handling(self, handler: Label) -> Iterator[None]:
        outer, self.handler = self.handler, handler
        yield
        self.handler = outer

    def place(self, label: Label) -> None:
        label.position = len(self._instructions)

    def numbers(self) -> list[int]:
        return [
            field.position if isinstance(field, Label) else field
            for instruction in self._instructions
            for field in instruction
        ]
