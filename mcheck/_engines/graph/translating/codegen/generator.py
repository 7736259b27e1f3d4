"""Generates the machine's code for a lowered function."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from types import BuiltinFunctionType, FunctionType
from typing import Any

from mcheck._engines.graph.translating import prelude
from mcheck._engines.graph.translating.codegen.assembler import Assembler, Label
from mcheck._engines.graph.translating.codegen.constants import Constants
from mcheck._engines.graph.translating.codegen.registers import Registers
from mcheck._engines.graph.translating.prelude import names
from mcheck._engines.graph.translating.prelude.names import Op, Reference, Type
from mcheck._engines.graph.translating.syntax.filters import filter_of
from mcheck._engines.graph.translating.syntax.gathering import new_variables, without_order
from mcheck._engines.graph.translating.syntax.tree import (
    Accumulate,
    Bail,
    Block,
    Function,
    Gather,
    Guarded,
    Iterate,
    Leave,
    Local,
    Loop,
    Uncaught,
    Variable,
    constant,
    free_variables,
    value_of,
)
from mcheck._runtime.execution import require

_DISPLAYS = {ast.Tuple: Type.TUPLE, ast.List: Type.LIST, ast.Set: Type.SET}
# These write their result last, so it can go straight to a variable that they also read.
_WRITTEN_LAST = (Local, ast.Constant, ast.BinOp, ast.Attribute, ast.Subscript, ast.Call, ast.Tuple, ast.List)


def _stand_in(function: ast.expr) -> ast.expr:
    """A built-in's, which the machine would otherwise look up at each call."""
    called = value_of(function)
    if type(called) in (type, BuiltinFunctionType, FunctionType):
        return constant(prelude.FUNCTIONS.get(called, called))
    return function


class Generator:
    """`free` are the variables that reach the function in cells. `file` is None for mcheck's own code."""

    def __init__(
        self,
        constants: Constants,
        function: Function,
        free: Sequence[Variable],
        file: str | None,
        is_filter: bool = False,
    ) -> None:
        self._constants, self._function, self._file, self._is_filter = constants, function, file, is_filter
        self._code = Assembler()
        self._registers = Registers(self._code, function, free)
        self._loops: list[tuple[Label, Label]] = []  # where `continue` and `break` go
        self._iterators: list[int] = []  # the registers of those of `for` loops
        self._has_loops = False
        self._end = Label()  # as a handler, which it is not, it stops the search for one
        self._blocks: list[Label] = []
        self._barrier: int | None = None  # as it was outside the loop whose order does not matter

    def generate(self) -> Reference:
        function, code = self._function, self._code
        for _ in range(2):  # for the machine, which wants room for * and **
            code.register()
        self._registers.make_cells(function.variables)
        self._statements(function.body)
        code.place(self._end)
        code.emit(Op.RETURN, code.constant(names.NONE))
        parameters = tuple(variable.name for variable in function.parameters[: function.named])
        return self._constants.core.code(
            code.numbers(),
            code.operands,
            code.initial,
            self._constants.constant(parameters),
            function.positional,
            function.positional_only,
            function.flags | (names.HAS_LOOPS if self._has_loops else 0),
            self._file,
        )

    # Assignments.

    def _assign(self, target: ast.expr, value: int) -> None:
        code = self._code
        match target:
            case Local(variable=variable) if self._registers.is_in_cell(variable):
                code.emit(Op.SET_CELL, self._registers.of(variable), value)
            case Local(variable=variable):
                if self._registers.of(variable) != value:
                    code.emit(Op.MOVE, self._registers.of(variable), value)
                self._registers.bound.add(variable)
            case ast.Attribute(owner, name):
                code.emit(Op.SET_ATTRIBUTE, self._value(owner), self._value(constant(name)), value)
            case ast.Subscript(owner, key):
                code.emit(Op.SET_ITEM, self._value(owner), self._value(key), value)
            case ast.Tuple(parts):
                self._unpack(parts, value)
            case _:
                self._value(target)

    def _unpack(self, parts: list[ast.expr], value: int) -> None:
        star = next((at for at, part in enumerate(parts, 1) if type(part) is ast.Starred), 0)
        targets = [part.value if type(part) is ast.Starred else part for part in parts]
        homes = [home for home in map(self._registers.home, targets) if home is not None]
        if len(homes) < len(targets):
            homes = [self._code.temporary() for _ in targets]
        self._code.emit_with(Op.UNPACK, value, star, homes)
        for target, home in zip(targets, homes, strict=True):
            self._assign(target, home)

    # Statements.

    def _statements(self, statements: list[ast.stmt]) -> None:
        for position, statement in enumerate(statements):
            self._code.line = getattr(statement, "lineno", self._code.line)
            with self._code.scratch():
                if not (type(statement) is Loop and self._orderless(statement, statements[:position])):
                    self._statement(statement)

    def _orderless(self, loop: Loop, before: list[ast.stmt]) -> bool:
        """Generate a `for` statement as a comprehension is, if its order cannot matter."""
        match loop.iterator:
            case Iterate(sink=ast.Constant(False)) if self._barrier is None and not self._is_filter:
                orderless = without_order(loop, new_variables(before))
            case _:
                return False
        if orderless is None:
            return False
        self._barrier = self._code.temporary()
        self._code.emit(Op.ENTER, self._barrier)
        self._for(orderless)
        self._code.emit(Op.LEAVE, self._barrier)
        self._barrier = None
        return True

    def _gather(self, node: Gather) -> None:
        code, barrier = self._code, self._code.temporary()
        code.emit(Op.ENTER, barrier)
        code.emit(Op.LEAVE, code.constant(names.UNBOUND))
        self._statements(node.body)
        for filled in node.filled:
            code.emit(Op.SHUFFLE, self._value(filled), barrier)
        code.emit(Op.LEAVE, barrier)

    def _statement(self, node: ast.stmt) -> None:
        code = self._code
        match node:
            case ast.Expr(ast.Call(function, [condition], [])) if value_of(function) is require:
                code.emit(Op.REQUIRE, self._value(condition))
            case ast.Expr(ast.YieldFrom(value) | value):
                self._value(value)
            case ast.Assign([target], value):
                self._assign(
                    target,
                    self._value(
                        value, self._registers.home(target) if type(value) in _WRITTEN_LAST else None
                    ),
                )
            case ast.Assign(targets, value):
                register = self._value(value, code.temporary())
                for target in targets:
                    self._assign(target, register)
            case ast.AugAssign(target, sign, value):
                self._update(target, names.OPERATORS[type(sign)], value)
            case ast.Delete(targets):
                for target in targets:
                    self._delete(target)
            case ast.If(ast.Constant(True), body):
                self._statements(body)
            case ast.If():
                self._if(node)
            case ast.While():
                self._while(node)
            case Loop():
                self._for(node)
            case ast.Continue() | ast.Break():
                code.emit(Op.JUMP, d=self._loops[-1][type(node) is ast.Break])
            case Leave(looks_on=looks_on):
                if looks_on:
                    code.emit(Op.LOOK_ON, self._iterators[-1], d=self._loops[-1][0])
                code.emit(Op.JUMP, d=self._blocks[-1])
            case Accumulate(result=result, member=member, value=value):
                code.emit(
                    Op.ACCUMULATE,
                    self._value(result),
                    self._value(member),
                    self._value(value or constant(None)),
                )
            case Gather():
                self._gather(node)
            case Guarded():
                self._guarded(node)
            case ast.Return(value):
                if self._barrier is not None:
                    # A member that the loop has not come to could raise, so other orders have to be tried.
                    code.emit(Op.ENTER, inside := code.temporary())
                    code.emit(Op.SHUFFLE, code.constant(names.NONE), inside)
                    code.emit(Op.LEAVE, self._barrier)
                code.emit(Op.RETURN, self._value(value or constant(None)))
            case _:
                assert type(node) is ast.Pass, node

    def _guarded(self, node: Guarded) -> None:
        code, barrier, handler, end = self._code, self._code.temporary(), Label(), Label()
        code.emit(Op.ENTER, barrier)
        with self._registers.maybe():
            with code.handling(handler):
                self._statements(node.body)
            self._statements(node.orelse)
        code.emit(Op.JUMP, d=end)
        code.place(handler)
        code.emit(Op.CATCH, error := code.temporary())
        code.emit(Op.LEAVE, barrier)  # the exception may have come out of a comprehension
        with self._registers.maybe():
            self._assign(node.error, error)
            self._statements(node.handler)
        code.place(end)

    def _delete(self, target: ast.expr) -> None:
        if type(target) is ast.Subscript:
            self._code.emit(Op.DELETE_ITEM, self._value(target.value), self._value(target.slice))
        else:
            self._value(Bail("deletes an attribute or a variable"))

    def _update(self, target: ast.expr, operator: int, value: ast.expr) -> None:
        code, result = self._code, self._code.temporary()
        if isinstance(target, ast.Attribute | ast.Subscript):
            is_item = isinstance(target, ast.Subscript)
            owner = self._value(target.value)
            key = self._value(target.slice if isinstance(target, ast.Subscript) else constant(target.attr))
            code.emit(Op.GET_ITEM if is_item else Op.GET_ATTRIBUTE, result, owner, key)
            code.emit(Op.IN_PLACE, result, result, self._value(value), operator)
            code.emit(Op.SET_ITEM if is_item else Op.SET_ATTRIBUTE, owner, key, result)
            return
        result = result if (home := self._registers.home(target)) is None else home
        code.emit(Op.IN_PLACE, result, self._value(target), self._value(value), operator)
        self._assign(target, result)

    def _if(self, node: ast.If) -> None:
        other, end = Label(), Label()
        first, second = (node.body, node.orelse) if node.body else (node.orelse, [])
        self._jump(node.test, not node.body, other)
        with self._registers.maybe():
            self._statements(first)
        if second:
            self._code.emit(Op.JUMP, d=end)
        self._code.place(other)
        with self._registers.maybe():
            self._statements(second)
        self._code.place(end)

    def _while(self, node: ast.While) -> None:
        start, done, end = Label(), Label(), Label()
        self._code.place(start)
        self._jump(node.test, False, done)
        self._loop_body(node.body, start, end)
        self._code.emit(Op.JUMP, d=start)
        self._code.place(done)
        with self._registers.maybe():
            self._statements(node.orelse)
        self._code.place(end)

    def _for(self, node: Loop) -> None:
        code, body, again, end = self._code, Label(), Label(), Label()
        iterator, line = self._value(node.iterator), code.line
        member = code.temporary() if (home := self._registers.home(node.target)) is None else home
        code.emit(Op.JUMP, d=again)
        code.place(body)
        with self._registers.maybe():
            self._assign(node.target, member)
            self._iterators.append(iterator)
            self._loop_body(node.body, again, end)
            self._iterators.pop()
        code.place(again)
        code.line = line
        code.emit(Op.NEXT, member, iterator, d=body)
        with self._registers.maybe():
            self._statements(node.orelse)
        code.place(end)

    def _loop_body(self, body: list[ast.stmt], again: Label, end: Label) -> None:
        self._has_loops = True
        self._loops.append((again, end))
        with self._registers.maybe():
            self._statements(body)
        self._loops.pop()

    # Conditions.

    def _jump(self, node: ast.expr, when: bool, to: Label) -> None:
        """Jump if the expression's truth is `when`, and otherwise go on."""
        code, past = self._code, Label()
        with code.scratch():
            match node:
                case ast.UnaryOp(ast.Not(), operand):
                    self._jump(operand, not when, to)
                case ast.BoolOp(sign, [*others, last]):
                    decides = type(sign) is ast.Or
                    with self._registers.maybe():
                        for operand in others:
                            self._jump(operand, decides, to if decides == when else past)
                        self._jump(last, when, to)
                case ast.Compare(first, signs, rest):
                    left = self._value(first)
                    with self._registers.maybe():
                        for count, (comparison, operand) in enumerate(zip(signs, rest, strict=True), 1):
                            test, is_direct = names.TESTS[type(comparison)]
                            right = self._value(operand)
                            if count == len(rest):
                                code.emit(test, left, right, when == is_direct, to)
                            else:
                                code.emit(test, left, right, not is_direct, past if when else to)
                            left = right
                case _:
                    code.emit(Op.TEST, self._value(node), 0, when, to)
        code.place(past)

    def _either(self, test: ast.expr, then: ast.expr, otherwise: ast.expr, result: int) -> None:
        other, end = Label(), Label()
        self._jump(test, False, other)
        with self._registers.maybe():
            self._value(then, result)
        self._code.emit(Op.JUMP, d=end)
        self._code.place(other)
        with self._registers.maybe():
            self._value(otherwise, result)
        self._code.place(end)

    # Expressions.

    def _value(self, node: ast.expr, into: int | None = None) -> int:
        """The register that has an expression's value."""
        code = self._code
        if (register := self._at_hand(node)) is not None:
            if into is not None and into != register:
                code.emit(Op.MOVE, into, register)
            return register if into is None else into
        result, line = code.temporary() if into is None else into, code.line
        code.line = getattr(node, "lineno", line)
        with code.scratch():
            self._compute(node, result)
        code.line = line
        return result

    def _at_hand(self, node: ast.expr) -> int | None:
        code = self._code
        match node:
            case ast.Constant(value):
                reference = self._constants.constant(value)
            case Bail(reason=reason):
                reference = self._constants.refusal(reason)
            case Local(variable=variable) if not self._registers.is_in_cell(variable):
                register = self._registers.of(variable)
                if variable not in self._registers.bound:
                    code.emit(Op.CHECK, register)
                    self._registers.bound.add(variable)
                return None if variable.volatile else register
            case _:
                return None
        if self._constants.is_refusal(reference):
            code.emit(Op.BAIL, code.constant(reference))
        return code.constant(reference)

    def _values(self, nodes: Sequence[ast.expr | None], otherwise: Reference = names.NONE) -> list[int]:
        return [self._code.constant(otherwise) if node is None else self._value(node) for node in nodes]

    def _compute(self, node: Any, result: int) -> None:
        code = self._code
        match node:
            case Local(variable=variable):
                code.emit(
                    Op.GET_CELL if self._registers.is_in_cell(variable) else Op.MOVE,
                    result,
                    self._registers.of(variable),
                )
            case ast.Attribute(owner, name):
                code.emit(Op.GET_ATTRIBUTE, result, *self._values([owner, constant(name)]))
            case ast.Subscript(owner, key):
                code.emit(Op.GET_ITEM, result, *self._values([owner, key]))
            case ast.BinOp(left, sign, right):
                code.emit(
                    Op.BINARY, result, self._value(left), self._value(right), names.OPERATORS[type(sign)]
                )
            case ast.Compare(first, signs, rest) if any(type(sign) in names.OPERATORS for sign in signs):
                self._comparisons(first, signs, rest, result)
            case Uncaught(value=value):
                with code.handling(self._end):
                    self._value(value, result)
            case ast.UnaryOp(ast.Not()) | ast.Compare():
                self._either(node, constant(True), constant(False), result)
            case ast.UnaryOp(unary, operand):
                register = self._value(operand)
                code.emit(Op.BINARY, result, register, register, names.OPERATORS[type(unary)])
            case ast.IfExp(test, then, otherwise):
                self._either(test, then, otherwise, result)
            case ast.BoolOp(connective, [*others, last]):
                end = Label()
                with self._registers.maybe():
                    for operand in others:
                        code.emit(Op.TEST, self._value(operand, result), 0, type(connective) is ast.Or, end)
                    self._value(last, result)
                code.place(end)
            case ast.Tuple(parts) | ast.List(parts) | ast.Set(parts):
                code.emit_with(Op.BUILD, result, _DISPLAYS[type(node)], self._values(parts))
            case ast.Dict(keys, values):
                entries = [part for entry in zip(keys, values, strict=True) for part in entry]
                code.emit_with(Op.BUILD, result, Type.DICT, self._values(entries))
            case ast.Slice(lower, upper, step):
                code.emit_with(Op.BUILD, result, Type.SLICE, self._values([lower, upper, step]))
            case ast.NamedExpr(target, value):
                self._assign(target, self._value(value, result))
            case ast.Yield(value):
                code.emit(Op.YIELD, *self._values([value]))
                self._value(constant(None), result)
            case ast.Call():
                self._call(node, result)
            case Function():
                self._closure(node, result)
            case Block():
                self._block(node, result)
            case Iterate():
                self._iterate(node, result)
            case _:
                self._value(Bail("uses the value of `yield from`, or a starred index"))

    def _comparisons(
        self, first: ast.expr, signs: list[ast.cmpop], rest: list[ast.expr], result: int
    ) -> None:
        """For their value, which a library need not make a bool."""
        code, left, end = self._code, self._value(first), Label()
        with self._registers.maybe():
            for count, (sign, operand) in enumerate(zip(signs, rest, strict=True), 1):
                right = self._value(operand)
                if type(sign) in names.OPERATORS:
                    code.emit(Op.BINARY, result, left, right, names.OPERATORS[type(sign)])
                else:
                    (test, is_direct), holds = names.TESTS[type(sign)], Label()
                    self._value(constant(True), result)
                    code.emit(test, left, right, is_direct, holds)
                    self._value(constant(False), result)
                    code.place(holds)
                if count < len(rest):
                    code.emit(Op.TEST, result, 0, False, end)
                left = right
        code.place(end)

    def _call(self, node: ast.Call, result: int) -> None:
        code = self._code
        if type(node.func) is ast.Attribute:
            function = code.pair()
            code.emit(Op.GET_METHOD, function, *self._values([node.func.value, constant(node.func.attr)]))
            receiver = function + 1
        else:
            function, receiver = self._value(_stand_in(node.func)), code.constant(names.UNBOUND)
        labels = tuple(keyword.arg for keyword in node.keywords) or None
        arguments = self._values(
            [*node.args, *(keyword.value for keyword in node.keywords), constant(labels)]
        )
        code.emit_with(Op.CALL, result, function, [receiver, *arguments])

    def _closure(self, node: Function, result: int) -> None:
        code, free = self._code, free_variables(node)
        defaults = code.constant(names.NONE)
        if any(node.defaults):
            defaults = code.temporary()
            code.emit_with(Op.BUILD, defaults, Type.TUPLE, self._values(node.defaults, names.ABSENT))
        inner = Generator(self._constants, node, free, self._file, self._is_filter).generate()
        code.emit_with(Op.CLOSURE, result, code.constant(inner), [defaults, *map(self._registers.of, free)])

    def _block(self, node: Block, result: int) -> None:
        code, barrier = self._code, self._code.temporary()
        self._registers.make_cells(node.variables)
        code.emit(Op.ENTER, barrier)
        self._blocks.append(Label())
        self._statements(node.body)
        code.place(self._blocks.pop())
        code.emit(Op.LEAVE, barrier)
        self._value(node.value, result)

    def _iterate(self, node: Iterate, result: int) -> None:
        source, *operands = self._values([node.source, node.sink, constant(node.copied)])
        found = None if self._is_filter else filter_of(node)
        if found:
            inner = Generator(
                self._constants, found.function, found.captured, None, is_filter=True
            ).generate()
            operands += [self._code.constant(inner), *map(self._registers.of, found.captured)]
        self._code.emit_with(Op.ITERATE, result, source, operands)
