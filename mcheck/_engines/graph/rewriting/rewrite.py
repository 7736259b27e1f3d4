"""Puts calls of `hooks` where code reads part of a container, or would see the order of a set.

Every expression is still evaluated once and in its turn, except that a plain name may be looked up twice.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable
from copy import copy
from types import CodeType
from typing import Any

from mcheck._engines.graph.layout.twins import SCALARS
from mcheck._engines.graph.rewriting.effects import called_name, cannot_raise, has_no_effects
from mcheck._engines.graph.rewriting.standins import BORROWERS, CALLED, ORDER_INSENSITIVE
from mcheck._engines.graph.rewriting.walker import Walker

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

_CONTAINER_METHODS = frozenset(name for cls in (set, dict, list, str) for name in vars(cls))
_NARROW = {  # the methods that views have, with the most arguments that they take
    **dict.fromkeys(["add", "discard", "remove", "update", "isdisjoint", "issuperset"], 1),
    **dict.fromkeys(["get", "pop", "setdefault"], 2),
}
_COMPARING = ("__lt__", "__le__", "__gt__", "__ge__", "__eq__", "__ne__")
_AS_THEY_ARE = ("len", "isinstance", "range", "super")
_DICT_VIEWS = ("keys", "values", "items")
_NEVER_SETS = (ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.ListComp, ast.GeneratorExp, ast.JoinedStr)
_OPERANDS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)
_LOAD = ast.Load()
_HOLD_NO_SETS = (ast.Constant, ast.GeneratorExp, ast.JoinedStr, ast.Starred, ast.Lambda, ast.Compare)


def _assigns(node: ast.AST) -> bool:
    return any(type(part) is ast.NamedExpr for part in ast.walk(node))


def _pattern(target: ast.expr) -> tuple[Any, ...] | None:
    """How a target unpacks its value: None if it does not, else the pattern of each part."""
    if not isinstance(target, ast.Tuple | ast.List):
        return None
    parts = tuple([_pattern(part) for part in target.elts])
    return (
        parts if any(part is not None for part in parts) and ast.Starred not in map(type, target.elts) else ()
    )


class Rewriter(Walker):
    """Rewrites one file's syntax tree. Each `_on_` method handles one kind of node."""

    def __init__(self, plain: Iterable[CodeType], hooks: object, probes: object) -> None:
        super().__init__(hooks, probes)
        self._locals = {name for code in plain for name in (*code.co_varnames, *code.co_cellvars)}
        self._watching = False  # inside a comprehension whose order is ignored

    def visit(self, node: Any) -> Any:
        is_operand = self._watching and isinstance(node, _OPERANDS)
        is_read = is_operand and type(getattr(node, "ctx", _LOAD)) is ast.Load
        visited = super().visit(node)
        return self._watched(visited) if is_read else visited

    def _watched(self, node: ast.expr, used: str = "") -> ast.expr:
        """An operand, which is checked if the order of a comprehension is ignored on its account."""
        if not self._watching:
            return node
        match node:
            case ast.Call(ast.Attribute(ast.Constant(self._hooks), "watched"), [inner]):
                node = inner
        return self._hook("watched", node, node, *filter(None, [used]))

    def _on_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        may_have_effects = node.name in _COMPARING and not all(map(has_no_effects, node.body))
        super()._on_FunctionDef(node)
        if may_have_effects:
            documented = ast.get_docstring(node) is not None
            node.body.insert(documented, self._statement(self._hook("comparing", node.body[documented])))
        return node

    # Tests.

    def _on_If(self, node: ast.If | ast.While | ast.Assert) -> ast.AST:
        node.test = self._tested(node.test)
        return self._parts(node, "test")

    _on_While = _on_Assert = _on_If

    def _on_IfExp(self, node: ast.IfExp) -> ast.AST:
        node.test = self._tested(node.test)
        node.body, node.orelse = self._probed(self.visit(node.body)), self._probed(self.visit(node.orelse))
        return node

    def _on_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        node.operand = self._tested(node.operand) if type(node.op) is ast.Not else self.visit(node.operand)
        return node

    def _on_match_case(self, node: ast.match_case) -> ast.AST:
        node.guard = node.guard and self._probed(self._tested(node.guard))
        return self._parts(node, "guard")

    # Narrow reads.

    def _peeked(self, node: ast.expr) -> ast.expr:
        """An expression whose value is used at once, and so may be a view."""
        if type(node) is not ast.Attribute:
            visited: ast.expr = self.visit(node)
            return visited
        name = self._mangled(node.attr)
        return self._watched(self._hook("peek", self._name_line(node), self._owner(node), name))

    def _owner(self, node: ast.Attribute) -> ast.expr:
        owner: ast.expr = self.visit(node.value)
        if type(node.ctx) is not ast.Load:
            return self._hook("assigned", node, owner)
        owner = self._watched(owner, self._mangled(node.attr))
        return self._hook("opened", node, owner) if node.attr in ("__dict__", "__init__") else owner

    def _on_Attribute(self, node: ast.Attribute) -> ast.AST:
        node.value = self._owner(node)
        return node

    def _name_line(self, node: ast.Attribute) -> ast.AST:
        """Where Python places an attribute that ends a chain of several lines."""
        return node if node.lineno == node.end_lineno else ast.Pass(lineno=node.end_lineno or 0, col_offset=0)

    def _tested(self, node: ast.expr, by: ast.Name | None = None) -> ast.expr:
        """An expression of which only the truth is used, by Python itself or by a function."""
        if type(node) is ast.BoolOp:
            first, *rest = [self._tested(value, by) for value in node.values]
            node.values = [first, *map(self._probed, rest)]
            return node
        if by and type(node) is ast.Attribute:
            return self._hook("lend", node, self._again(by), self._peeked(node))
        return self._peeked(node)

    def _on_Subscript(self, node: ast.Subscript) -> ast.AST:
        node.value = self._watched(self._peeked(node.value), "__getitem__")
        node.slice = self.visit(node.slice)
        return node

    def _on_Compare(self, node: ast.Compare) -> ast.AST:
        match node:
            case ast.Compare(ast.Set() | ast.SetComp() as part, [ast.LtE()], [ast.Attribute() as whole]):
                return self._hook("is_subset", node, self.visit(part), self._peeked(whole))
            case ast.Compare(left, [ast.Is() | ast.IsNot() as sign], [right]) if not (
                any(type(side) is ast.Constant and type(side.value) not in SCALARS for side in (left, right))
            ):
                hook = "is_shortcut" if self._is_a_shortcut(node) else "is_same"
                return self._hook(hook, node, self.visit(left), self.visit(right), type(sign) is ast.Is)
            case ast.Compare(left, [_, _, *_] as signs, rest) if {ast.Is, ast.IsNot} & {*map(type, signs)}:
                after = [*[type(sign).__name__ for sign in signs], ""]
                links = zip([left, *rest], after, strict=True)
                node.left, second, *later = [
                    self._hook("Link", one, self.visit(one), by) for one, by in links
                ]
                node.ops, node.comparators = [ast.Eq() for _ in signs], [second, *map(self._probed, later)]
                return node
        last, operator = node.comparators.pop(), type(node.ops[-1])
        self._parts(node)
        if operator in (ast.In, ast.NotIn) and type(last) is ast.Set:
            last = self._parts(last)
        elif operator in (ast.In, ast.NotIn):
            last = self._looked_at(last, None, True) if self._is_dict_view(last) else self._peeked(last)
        else:
            last = self.visit(last)
        node.comparators.append(last)
        node.comparators[1:] = map(self._probed, node.comparators[1:])
        return node

    def _is_a_shortcut(self, node: ast.Compare) -> bool:
        """Whether this is `self is other` in an `__eq__` that goes on to compare more."""
        function = self._function
        return (
            type(function) is ast.FunctionDef
            and function.name in ("__eq__", "__ne__")
            and type(node.left) is type(node.comparators[0]) is ast.Name
            and not any(type(one) is ast.Return and one.value is node for one in ast.walk(function))
        )

    def _on_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        target, operator = node.target, type(node.op)
        if (
            operator in (ast.BitOr, ast.Sub)
            and type(target) is ast.Attribute
            and type(target.value) is ast.Name
        ):
            maybe_set = not isinstance(node.value, _NEVER_SETS)
            if maybe_set and not _assigns(node.value):
                where = self._again(target.value), self._mangled(target.attr)
                how = self._peeked(target), operator is ast.BitOr, self.visit(node.value)
                return self._statement(self._hook("augment", node, *where, *how))
        self._parts(node)
        if operator is ast.Add and not isinstance(node.value, _NEVER_SETS):
            node.value = self._hook("ordered_copy", node.value, node.value)
        return node

    # Iteration.

    def _is_dict_view(self, node: ast.expr) -> bool:
        return (
            type(node) is ast.Call
            and type(node.func) is ast.Attribute
            and node.func.attr in _DICT_VIEWS
            and type(node.func.value) is ast.Attribute
            and not (node.args or node.keywords)
        )

    def _looked_at(self, call: Any, by: ast.Name | None, order_insensitive: Any) -> ast.expr:
        """`E.attr.values()` or the like, for a consumer that does not keep it."""
        held = self._peeked(call.func.value)
        call.func.value = self._hook(
            "look",
            held,
            *((held, order_insensitive) if by is None else (held, order_insensitive, self._again(by))),
        )
        visited: ast.expr = call
        return visited

    def _order_insensitivity(self, by: ast.Name | bool, place: ast.AST) -> Any:
        return by if isinstance(by, bool) else self._hook("is_order_insensitive", place, self._again(by))

    def _iterated(self, node: ast.expr, order_insensitive: ast.Name | bool = False) -> ast.expr:
        if isinstance(node, _NEVER_SETS):
            visited: ast.expr = self.visit(node)
            return visited
        if self._is_dict_view(node):
            held = self._looked_at(node, None, self._order_insensitivity(order_insensitive, node))
        else:
            held = self._peeked(node)
        return self._hook("each", node, held, self._order_insensitivity(order_insensitive, node))

    def _looped_over(self, node: ast.expr, order_insensitive: ast.Name | bool, target: ast.expr) -> ast.expr:
        held = self._iterated(node, order_insensitive)
        pattern = _pattern(target)
        return held if pattern is None else self._hook("each_unpacked", node, held, pattern)

    def _on_For(self, node: ast.For) -> ast.AST:
        node.iter = self._looped_over(node.iter, False, node.target)
        return self._parts(node, "iter")

    def _on_ListComp(self, node: Comprehension, by: ast.Name | None = None) -> ast.expr:
        if self._function is None or (by and by.id in self._locals):
            by = None  # the name could mean something else inside the comprehension
        order_insensitive: ast.Name | bool = type(node) is ast.SetComp or by or False
        order_insensitive = order_insensitive if order_insensitive and has_no_effects(node) else False
        outer = self._watching
        for clause in node.generators:
            if clause.is_async:
                clause.iter = self.visit(clause.iter)
            else:
                clause.iter = self._looped_over(clause.iter, order_insensitive, clause.target)
            self._watching = outer or bool(order_insensitive)
            clause.target = self.visit(clause.target)
            clause.ifs = [self._probed(self._tested(condition)) for condition in clause.ifs]
        for clause in node.generators[1:]:
            clause.iter = self._probed(clause.iter)
        self._parts(node, "generators")
        self._watching = outer
        if isinstance(node, ast.DictComp):
            node.key = self._probed(node.key)
        elif type(node) is ast.SetComp:
            node.elt = self._probed(self._hook("collected", node.elt, node.elt))
            return self._hook("made", node, node)
        else:
            node.elt = self._probed(node.elt)
        return node

    _on_SetComp = _on_DictComp = _on_GeneratorExp = _on_ListComp

    def _on_Set(self, node: ast.Set) -> ast.AST:
        return self._hook("made", node, self._parts(node))

    def _on_Starred(self, node: ast.Starred | ast.YieldFrom) -> ast.AST:
        if type(getattr(node, "ctx", None)) is ast.Store:
            return self._parts(node)
        node.value = self._iterated(node.value)
        return node

    _on_YieldFrom = _on_Starred

    def _on_Assign(self, node: ast.Assign) -> ast.AST:
        match node.targets, node.value:
            case [ast.Attribute(ast.Name(owner) as again, name)], ast.BinOp(
                ast.Attribute(ast.Name() as same) as old,
                ast.BitOr() | ast.Sub() as sign,
                ast.Set() | ast.SetComp() as operand,
            ) if (same.id, old.attr) == (owner, name) and not _assigns(operand):
                where = self._again(again), self._mangled(name)
                how = self._peeked(old), type(sign) is ast.BitOr, self.visit(operand)
                return self._statement(self._hook("reassign", node, *where, *how))
        target, value = self._parts(node).targets[0], node.value
        pattern = _pattern(target)
        if type(target) is ast.Subscript and type(target.slice) is ast.Slice:
            node.value = self._hook("ordered_copy", value, value)
        elif (
            len(node.targets) == 1 and pattern is not None and (pattern or not isinstance(value, _NEVER_SETS))
        ):
            node.value = self._hook("unpacked", value, pattern, value)
        return node

    # Text.

    def _on_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        node.value = self._hook("shown", node.value, self._parts(node).value)
        return node

    def _on_BinOp(self, node: ast.BinOp) -> ast.AST:
        self._parts(node)
        if type(node.op) is ast.Mod and type(getattr(node.left, "value", None)) is str:
            node.right = self._hook("shown", node.right, node.right)
        return node

    # Calls.

    def _on_Call(self, node: ast.Call) -> ast.AST:
        function, arguments, name = node.func, node.args, called_name(node)
        simple = not node.keywords and ast.Starred not in map(type, arguments)
        count = len(arguments) if simple else -1
        by = function if type(function) is ast.Name else None
        through_dict = getattr(getattr(function, "value", None), "id", "") == "dict"
        first = arguments[0] if count == 1 else None
        may_skip = name in ("any", "all") and type(first) is ast.GeneratorExp and not cannot_raise(first)
        if (
            name == "select"
            and count == 2
            and type(arguments[1]) is ast.Lambda
            and has_no_effects(arguments[1])
        ):
            return self._hook(
                "select", node, self.visit(function), self._peeked(arguments[0]), self.visit(arguments[1])
            )
        is_narrow = 0 < count <= _NARROW.get(name or "", 0) or (name, count) == ("clear", 0)
        if type(function) is ast.Attribute and is_narrow:
            through_class = getattr(function.value, "id", "") == "set"
            function.value = self._peeked(function.value)
            self._parts(node, "func")
            if name != "update" and not through_class:
                return node
        elif by and name in ("require", "bool") and count == 1:
            arguments[0] = self._tested(arguments[0], by)
            return node
        elif by and name in BORROWERS and arguments:
            rest = [self.visit(argument) for argument in arguments[1:]]
            arguments[:] = [self._borrowed(arguments[0], by, count == 1), *rest]
            self._parts(node, "args")
        else:
            self._parts(node)
        if name not in CALLED and not (name in vars(builtins) if by else name in _CONTAINER_METHODS):
            self._note_sets_given(node, function)
        if name == "vars" and count == 1:
            node.args[0] = self._hook("opened", node, node.args[0])
        if name == "type" and count == 1:
            node.func = self._hook("type_of", function, node.func)
        elif may_skip:
            node.func = self._hook("decider", function, node.func)
        elif (
            name in CALLED
            or through_dict
            or (name not in (_AS_THEY_ARE if by else _CONTAINER_METHODS) and (arguments or node.keywords))
        ):
            node.func = self._hook("callee", function, node.func)
            if type(function) is ast.Attribute and function.lineno != function.end_lineno:
                node.lineno, node.col_offset = function.end_lineno or 0, 0
        return node

    def _note_sets_given(self, node: ast.Call, function: ast.expr) -> None:
        receiver = function.value if type(function) is ast.Attribute else function
        if type(receiver) is ast.Name and receiver.id == "self":
            return

        def given(value: ast.expr) -> ast.expr:
            if isinstance(value, _HOLD_NO_SETS):
                return value
            named = [copy(receiver)] if type(receiver) is ast.Name else []
            return self._hook("given", value, value, *named)

        node.args = list(map(given, node.args))
        for keyword in node.keywords:
            keyword.value = given(keyword.value) if keyword.arg else keyword.value

    def _borrowed(self, node: ast.expr, by: ast.Name, alone: bool) -> ast.expr:
        """The first argument of what looks like a built-in that only iterates over it."""
        order_insensitive = alone and by.id in ORDER_INSENSITIVE
        if type(node) is ast.Attribute:
            return self._hook("lend", node, self._again(by), self._peeked(node), alone)
        if self._is_dict_view(node):
            return self._looked_at(node, by, order_insensitive)
        if order_insensitive and isinstance(node, ast.GeneratorExp | ast.ListComp):
            return self._on_ListComp(node, by)
        visited: ast.expr = self.visit(node)
        return visited
