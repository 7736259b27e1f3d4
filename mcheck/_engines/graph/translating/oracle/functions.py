"""Turns Python's callables into the machine's."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import linecache
from collections.abc import Callable, Iterable
from types import BuiltinFunctionType, CodeType, FunctionType, MethodDescriptorType
from typing import Any

from mcheck._engines.graph.rewriting.instrument import Instruments
from mcheck._engines.graph.translating import prelude
from mcheck._engines.graph.translating.codegen import classes
from mcheck._engines.graph.translating.codegen.constants import Constants
from mcheck._engines.graph.translating.codegen.generator import Generator
from mcheck._engines.graph.translating.oracle import foreign
from mcheck._engines.graph.translating.prelude import names
from mcheck._engines.graph.translating.prelude.names import Reference, Type, Untranslatable
from mcheck._engines.graph.translating.syntax.lowering import lower
from mcheck._runtime.hosts import member_of
from mcheck._runtime.origins import is_generated, origin
from mcheck._runtime.sources import Definition, Found, definition_of
from mcheck._spec.network_runtime import FIXED

_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_NAMED = (type, FunctionType, BuiltinFunctionType, MethodDescriptorType)
_COMPARISONS = {"__lt__": "<", "__le__": "<=", "__gt__": ">", "__ge__": ">="}


class Functions:
    """Translates a function, a method or a constructor when the machine first calls it."""

    def __init__(self, constants: Constants, instruments: Instruments) -> None:
        self._constants, self._instruments = constants, instruments

    def bound(self, function: Any, first: Any) -> Reference:
        return self._constants.make(Type.METHOD, [*map(self._constants.constant, (function, first))])

    def callable(self, obj: Any) -> Reference:
        """What the machine calls in place of an object. For an ordinary class that is its `__init__`."""
        if type(obj) in _NAMED and obj in prelude.FUNCTIONS:
            return self._constants.constant(prelude.FUNCTIONS[obj])
        if foreign.is_pure(obj) or (type(obj) is FunctionType and obj in FIXED):
            return self.bound(prelude.foreign, obj)
        if type(obj) is FunctionType and (
            prelude.has(obj) or self._found(obj) or obj.__code__.co_flags & _ASYNC
        ):
            return self.translate(obj)
        if isinstance(obj, type) and classes.is_named_tuple(obj):
            return self._tuple_maker(obj)
        if isinstance(obj, type) and self._constants.forms.traits(obj) & names.ORDINARY:
            return self.method(obj, "__init__")
        if callable(obj) and foreign.can_be_called(obj):
            return self.bound(prelude.foreign, obj)
        raise Untranslatable(f"calls {getattr(obj, '__qualname__', type(obj).__name__)}()")

    def method(self, cls: type, name: str) -> Reference:
        """A method of an ordinary class, which `dataclass` may have written."""
        member = member_of(cls, name)
        if member is object.__init__:
            return self._constants.constant(prelude.do_nothing)
        assigns_plainly = classes.is_frozen(cls) or not classes.overrides(cls, "__setattr__")
        if classes.is_generated_for(cls, name) and name == "__init__" and assigns_plainly:
            return self._dataclass_init(cls, member)
        if classes.is_generated_for(cls, name) and name in _COMPARISONS:
            fields = [field.name for field in dataclasses.fields(cls) if field.compare]
            ours, theirs = ("".join(f"{side}.{field}, " for field in fields) for side in ("a", "b"))
            text = (
                f"def f(a, b):\n assert type(a) is type(b)\n return ({ours}) {_COMPARISONS[name]} ({theirs})"
            )
            return self.from_text(text, {})
        if type(member) is not FunctionType:
            raise Untranslatable(f"uses {cls.__name__}.{name}")
        return self._constants.constant(member)

    def is_translatable(self, function: FunctionType) -> bool:
        live = function.__code__
        code = self._instruments.original(live)
        is_users = (code is not live or origin(code.co_filename) == "user") and not is_generated(code)
        return is_users or prelude.has(function)

    def _found(self, function: FunctionType) -> Found | None:
        if not self.is_translatable(function):
            return None
        live = function.__code__
        return _find_own(live) if prelude.has(function) else definition_of(self._instruments.original(live))

    def translate(
        self, function: FunctionType, edit: Callable[[Definition], Definition] | None = None
    ) -> Reference:
        """`edit` gives a variant of the function, with no defaults."""
        found = self._found(function)
        if found is None:
            raise Untranslatable(f"calls {function.__name__}(), which is async or has no source of yours")
        file = None if prelude.has(function) else function.__code__.co_filename
        return self._generate(
            function, found._replace(definition=(edit or _same)(found.definition)), file, not edit
        )

    def from_text(self, text: str, scope: dict[str, Any]) -> Reference:
        """The function `f` that some text defines."""
        scope = dict(scope)
        exec(text, scope)
        (definition,) = ast.parse(text).body
        assert type(definition) is ast.FunctionDef
        return self._generate(scope["f"], Found(definition, ""), None, True)

    def _generate(self, real: FunctionType, found: Found, file: str | None, has_defaults: bool) -> Reference:
        constants = self._constants
        try:
            lowered = lower(real, *found, is_users=file is not None)
            code = Generator(constants, lowered, (), file).generate()
        except (RecursionError, ValueError):
            raise Untranslatable(f"calls {real.__name__}(), which is too large to translate") from None
        parameters = [variable.name for variable in lowered.parameters[: lowered.named]]
        given = dict(
            zip(parameters[: lowered.positional][::-1], (real.__defaults__ or ())[::-1], strict=False)
        )
        given |= real.__kwdefaults__ or {}
        defaults = [constants.constant(given[name]) if name in given else names.ABSENT for name in parameters]
        return constants.make(
            Type.FUNCTION,
            [constants.tuple_of(*defaults) if given and has_defaults else names.NONE],
            extra=code,
        )

    def _like(self, parameters: Iterable[inspect.Parameter], body: str, scope: dict[str, Any]) -> Reference:
        """A function with the parameters of a generated one."""
        parts, scope = [], dict(scope)
        for position, parameter in enumerate(parameters):
            if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
                parts.append("*")
            scope[f"_mc_default{position}"] = parameter.default
            parts.append(
                parameter.name + ("" if parameter.default is parameter.empty else f"=_mc_default{position}")
            )
        return self.from_text(f"def f({', '.join(parts)}):\n {body}", scope)

    def _tuple_maker(self, cls: Any) -> Reference:
        new = cls.__new__
        if not (type(new) is FunctionType and is_generated(new.__code__)):
            raise Untranslatable(f"calls {cls.__name__}()")
        parameters = inspect.signature(new).parameters
        body = f"return _mc_make({', '.join(parameters)})"
        maker = self._like(parameters.values(), body, {"_mc_make": prelude.named_tuple})
        return self._constants.make(Type.METHOD, [maker, self._constants.constant(cls)])

    def _dataclass_init(self, cls: type, init: FunctionType) -> Reference:
        receiver, *parameters = inspect.signature(init).parameters.values()
        defaults = {parameter.name: parameter.default for parameter in parameters}
        values = []
        scope: dict[str, Any] = {"_mc_fill": prelude.fill}
        for position, field in enumerate(dataclasses.fields(cls)):
            has_factory = field.default_factory is not dataclasses.MISSING
            if classes.is_managed(cls, field.name) or not (field.init or has_factory):
                raise Untranslatable(f"makes a {cls.__name__}, whose field {field.name} is unusual")
            scope |= {f"_mc_make{position}": field.default_factory, "_mc_missing": prelude.NOTHING}
            made = f"_mc_make{position}()"
            if has_factory and field.init:
                values.append(f"{made} if {field.name} is _mc_missing else {field.name}")
                defaults[field.name] = prelude.NOTHING
            else:
                values.append(made if has_factory else field.name)
        if not defaults.keys() <= set(classes.field_names(cls)):
            raise Untranslatable(f"makes a {cls.__name__}, which has an InitVar")
        body = f"_mc_fill({', '.join([receiver.name, *values])})"
        if "__post_init__" in init.__code__.co_names:
            body += f"; {receiver.name}.__post_init__()"
        return self._like(
            [receiver, *(one.replace(default=defaults[one.name]) for one in parameters)], body, scope
        )


def _same(definition: Definition) -> Definition:
    return definition


def _find_own(code: CodeType) -> Found | None:
    """For a function of the prelude. Only its own lines are parsed, which saves reading all the others."""
    lines = linecache.getlines(code.co_filename)
    last = max(at[1] or 0 for at in code.co_positions())
    margin = len(lines[code.co_firstlineno - 1]) - len(lines[code.co_firstlineno - 1].lstrip())
    while last < len(lines) and lines[last].strip():
        last += 1
    (definition,) = ast.parse(
        "".join(line[margin:] or "\n" for line in lines[code.co_firstlineno - 1 : last])
    ).body
    assert type(definition) is ast.FunctionDef
    return Found(definition, "")
