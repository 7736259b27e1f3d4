"""Where each variable of one function lives, and which are sure to have a value."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from mcheck._engines.graph.translating.codegen.assembler import Assembler
from mcheck._engines.graph.translating.prelude import names
from mcheck._engines.graph.translating.prelude.names import Op
from mcheck._engines.graph.translating.syntax.tree import Function, Local, Variable


class Registers:
    """`free` are the variables that reach the function in cells."""

    def __init__(self, code: Assembler, function: Function, free: Sequence[Variable]) -> None:
        self._code, self._function, self._free = code, function, set(free)
        self._registers = {variable: code.register() for variable in (*function.parameters, *free)}
        self.bound = set(function.parameters)  # at the instruction that is being generated

    def of(self, variable: Variable) -> int:
        if variable not in self._registers:
            self._registers[variable] = self._code.register()
        return self._registers[variable]

    def is_in_cell(self, variable: Variable) -> bool:
        return variable.captured or variable in self._free

    def make_cells(self, variables: list[Variable]) -> None:
        for variable in variables:
            if variable.captured:
                register = self.of(variable)
                is_given = variable in self._function.parameters
                self._code.emit(
                    Op.NEW_CELL, register, register if is_given else self._code.constant(names.UNBOUND)
                )

    def home(self, target: ast.expr) -> int | None:
        """The register of a target that is a plain variable, which is about to be bound."""
        if type(target) is not Local or self.is_in_cell(target.variable):
            return None
        return self.of(target.variable)

    @contextmanager
    def maybe(self) -> Iterator[None]:
        """For code that may not run, so that what it binds cannot be relied on afterwards."""
        bound = set(self.bound)
        yield
        self.bound = bound
