"""Picks from a recorded run the parts that decided its answer.

Truth is handed down from the answer, and never asked of a value: if `a and b` was false, so was the last
of them that Python evaluated.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mcheck._real.explaining.marking import Comprehension
from mcheck._real.explaining.recording import FOLLOWED, Record

_DEEPEST = 8
_LEAVES = (ast.Return, ast.Raise, ast.Continue, ast.Break)


class Reason(NamedTuple):
    depth: int
    record: Record
    code: str
    truth: bool | None = None
    bound: Sequence[Record] = ()  # the variables of a loop
    inputs: Sequence[Record] = ()  # other values that help to read it
    reads: Sequence[Record] = ()  # attributes of agents and tools, from its loops and helpers


def text_of(record: Record) -> str:
    """An expression on one line, as it was written if it fits on one."""
    node: ast.expr = record.node
    if node.lineno != node.end_lineno:
        return ast.unparse(node)
    return record.file.lines[node.lineno - 1].encode()[node.col_offset : node.end_col_offset].decode()


def reasons(body: Record, error: BaseException | None) -> Iterator[Reason]:
    """Why a property's function returned False, or raised this AssertionError."""
    return _Call(body).raised(error, 0) if error else _Call(body).returned(False, 0)


class _Call:
    """One call of one function."""

    def __init__(self, body: Record) -> None:
        self.body, self.function = body, body.node

    def returned(self, truth: bool, depth: int) -> Iterator[Reason]:
        if isinstance(self.function, ast.Lambda):
            yield from self._why(_child(self.body, self.function.body), truth, depth)
        elif isinstance((last := self.body.children[-1]).node, ast.Return) and all(
            child.ended
            for child in last.children  # or else a `with` swallowed what it raised
        ):
            yield from self._gave(last, truth, depth)

    def raised(self, error: BaseException, depth: int) -> Iterator[Reason]:
        last = self.body.children[-1]
        left, line = self.body.error or (None, 0)
        if left is not error or not last.node.lineno <= line <= last.node.end_lineno:
            return
        caller = last
        while caller.children and not caller.children[-1].error:
            caller = caller.children[-1]
        if caller.callee is FOLLOWED and caller.children and depth < _DEEPEST:
            yield from self._way_to(last, False, depth)
            yield Reason(depth, caller, text_of(caller), inputs=list(_inputs(caller)))
            yield from _Call(caller.children[-1]).raised(error, depth + 1)
        elif isinstance(last.node, ast.Raise):
            yield from self._way_to(last, True, depth)
        elif isinstance(last.node, ast.Assert) and _raised_here(error, last):
            test = _child(last, last.node.test)
            yield from self._way_to(last, test is None, depth)
            yield from self._why(test, False, depth)

    # Statements.

    def _gave(self, statement: Record, truth: bool, depth: int) -> Iterator[Reason]:
        """Why a `return` or an assignment gave what it did. For a constant, that is the way to it."""
        value = _child(statement, statement.node.value)
        found = [*self._way_to(statement, value is None, depth), *self._why(value, truth, depth)]
        yield from found or ([] if truth else [Reason(depth, statement, text_of(statement))])

    def _way_to(self, statement: Record, decisive: bool, depth: int) -> Iterator[Reason]:
        """The loops and tests around a statement, and if nothing else explains it, those it got past."""
        path = _path(self.function, statement.node)
        tested = any(isinstance(outer, ast.If) for outer, _, _ in path)
        for outer, block, inner in path:
            record = self._latest(outer, statement)
            if record and isinstance(outer, ast.For) and block is outer.body:
                bound = [child for child in record.children if isinstance(_context(child), ast.Store)]
                header = ast.unparse(ast.comprehension(outer.target, outer.iter, [], 0)).strip()
                yield Reason(depth, record, header, bound=bound)
            elif record and isinstance(outer, ast.If | ast.While) and not _is_elif(outer, inner):
                yield from self._why(_child(record, outer.test), block is outer.body, depth)
            if decisive and (not tested):
                for guard in block[: block.index(inner)]:
                    leaves = isinstance(guard, ast.If) and isinstance(guard.body[-1], _LEAVES)
                    if leaves and (passed := self._latest(guard, statement)):
                        yield from self._why(_child(passed, guard.test), False, depth)

    def _latest(self, node: ast.AST, before: Record) -> Record | None:
        earlier = (record for record in reversed(self.body.children) if record.number < before.number)
        return next((record for record in earlier if record.node is node), None)

    def _assignment(self, name: Record) -> Record | None:
        """The statement that gave a local its value, if only plain assignments ever do."""
        wanted = name.node.id
        plain = {
            node: target
            for node in ast.walk(self.function)
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
            for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
            if isinstance(target, ast.Name) and target.id == wanted
        }
        if any(_binds(node, wanted) and node not in plain.values() for node in ast.walk(self.function)):
            return None
        # The statement that holds the name has begun, but has yet to assign anything.
        finished = [record for record in self.body.children if record.number < name.number][:-1]
        latest = next((record for record in reversed(finished) if record.node in plain), None)
        if latest is None:
            return None
        value = _child(latest, latest.node.value)
        given = value.truth if value else getattr(latest.node.value, "value", None)
        return latest if given is name.truth else None

    # Expressions.

    def _why(self, record: Record | None, truth: bool, depth: int) -> Iterator[Reason]:
        if record is None or depth > _DEEPEST:
            return
        match node := record.node:
            case ast.Constant():
                pass
            case ast.UnaryOp(ast.Not(), operand):
                yield from self._why(_child(record, operand), not truth, depth)
            case ast.BoolOp(operator, values):
                evaluated = [child for child in record.children if child.node in values]
                for operand_record in evaluated[-1:] if truth == isinstance(operator, ast.Or) else evaluated:
                    yield from self._why(operand_record, truth, depth)
            case ast.IfExp(test, if_true, if_false):
                first = _child(record, if_true)
                yield from self._why(_child(record, test), first is not None, depth)
                yield from self._why(first or _child(record, if_false), truth, depth)
            case ast.NamedExpr(_, value):
                yield from self._why(_child(record, value), truth, depth)
            case ast.Call(_, [argument], []) if record.callee is bool:
                yield from self._why(_child(record, argument), truth, depth)
            case ast.Call(_, [_], []) if record.callee is (any if truth else all):
                yield from self._quantifier(record, truth, depth)
            case _:
                yield _plainly(record, truth, depth)
                if body := _body(record):
                    yield from _Call(body).returned(truth, depth + 1)
                elif isinstance(node, ast.Name) and record.truth is not None:
                    assignment = self._assignment(record)
                    yield from self._gave(assignment, truth, depth + 1) if assignment else ()

    def _quantifier(self, call: Record, truth: bool, depth: int) -> Iterator[Reason]:
        """An `all` that is false or an `any` that is true, and the member that made it so."""
        [argument] = call.node.args
        built = _child(call, argument)
        member = None
        if isinstance(argument, ast.GeneratorExp):
            member = _child(call, argument.generators[-1])
        elif built and isinstance(argument, ast.ListComp | ast.SetComp | ast.List | ast.Tuple):
            nodes = argument.generators[-1:] if isinstance(argument, Comprehension) else argument.elts
            member = next((one for one in built.children if one.node in nodes and one.truth is truth), None)
        if member is None:
            yield _plainly(call, truth, depth)
        elif isinstance(argument, ast.List | ast.Tuple):
            yield from self._why(member, truth, depth)
        else:
            clauses = "".join(map(ast.unparse, argument.generators))
            bound = [child for child in member.children if isinstance(_context(child), ast.Store)]
            yield Reason(depth, call, f"{ast.unparse(call.node.func)}(...{clauses})", truth, bound)
            yield from self._why(_child(member, argument.elt), truth, depth + 1)


def _child(record: Record, node: ast.AST | None) -> Record | None:
    return next((child for child in reversed(record.children) if child.node is node), None)


def _context(record: Record) -> object:
    return getattr(record.node, "ctx", None)


def _body(record: Record) -> Record | None:
    """The run of the helper that gave this value."""
    last = record.children[-1] if record.callee is FOLLOWED and record.children else None
    return last if last and isinstance(last.node, ast.FunctionDef | ast.Lambda) else None


def _raised_here(error: BaseException, statement: Record) -> bool:
    """Whether the error began in this statement, and not in something unrecorded that it called."""
    traceback = error.__traceback__
    while traceback and traceback.tb_next:
        traceback = traceback.tb_next
    return (
        traceback is not None
        and traceback.tb_frame.f_code.co_filename == statement.file.name
        and statement.node.lineno <= traceback.tb_lineno <= statement.node.end_lineno
    )


def _path(outer: ast.AST, statement: ast.AST) -> list[tuple[Any, list[Any], Any]]:
    """From the outside in: each node around a statement, its block that leads there, and what is next."""
    for _, block in ast.iter_fields(outer):
        if isinstance(block, list):
            for inner in block:
                if inner is statement:
                    return [(outer, block, inner)]
                is_compound = isinstance(inner, ast.stmt | ast.ExceptHandler | ast.match_case)
                if is_compound and (rest := _path(inner, statement)):
                    return [(outer, block, inner), *rest]
    return []


def _is_elif(outer: ast.If | ast.While, inner: ast.AST) -> bool:
    return outer.orelse == [inner] and isinstance(inner, ast.If)


def _binds(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.Name):
        return node.id == name and not isinstance(node.ctx, ast.Load)
    named = [getattr(node, field, None) for field in ("name", "asname", "rest")]
    return name in named or (isinstance(node, ast.Global | ast.Nonlocal) and name in node.names)


# Values.


def _plainly(record: Record, truth: bool, depth: int) -> Reason:
    sides = list(_operands(record, record.node)) if isinstance(record.node, ast.Compare) else []
    shown = ([record] if record.truth is None else []) + [
        side for side in sides if not _is_literal(side.node)
    ]
    inputs = [*shown, *_inputs(record)]
    # A helper that gave the answer is explained by the reasons that follow.
    return Reason(
        depth, record, text_of(record), truth, (), inputs, () if _body(record) else _reads(record, inputs)
    )


def _reads(record: Record, inputs: Sequence[Record]) -> list[Record]:
    """The first read of each attribute of an agent or a tool, but for those that are among the inputs."""

    def inside(outer: Record) -> Iterator[Record]:
        for child in outer.children:
            yield from inside(child) if child.owner is None else [child]

    first: dict[tuple[int, str], Record] = {}
    for read in (*inputs, *inside(record)):
        if read.owner is not None and read.node.attr != "id":
            first.setdefault((id(read.owner), read.node.attr), read)
    return [read for read in first.values() if read not in inputs]


def _is_literal(node: ast.AST) -> bool:
    return not any(isinstance(part, ast.Name) for part in ast.walk(node))


def _operands(record: Record, node: ast.AST) -> Iterator[Record]:
    """The records just inside an expression, but for those that are evaluated again and again."""
    inside = [node.generators[0].iter] if isinstance(node, Comprehension) else ast.iter_child_nodes(node)
    for part in inside:
        if not isinstance(part, ast.Lambda):
            found = _child(record, part)
            yield from [found] if found else _operands(record, part)


def _inputs(record: Record) -> Iterator[Record]:
    """The variables, attributes, items and answers of helpers that an expression was computed from."""
    for operand in _operands(record, record.node):
        is_container = (
            isinstance(record.node, ast.Attribute | ast.Subscript) and operand.node is record.node.value
        )
        is_read = isinstance(operand.node, ast.Name | ast.Attribute | ast.Subscript)
        if not is_container and (is_read or operand.callee is FOLLOWED):
            yield operand
        yield from _inputs(operand)
