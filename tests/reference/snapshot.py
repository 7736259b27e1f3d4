"""What makes two states the same: their types, their contents, and which mutable parts they share."""

import enum
import types
from collections import OrderedDict, defaultdict, deque
from decimal import Decimal

from mcheck import Identity, Symmetric

_ATOMS = {type(None), bool, int, str, bytes, Symmetric}
_CONSTANTS = (enum.Enum, type, types.FunctionType, types.BuiltinFunctionType)


def attributes(obj):
    found = dict(getattr(obj, "__dict__", {}))
    for cls in type(obj).__mro__:
        slots = vars(cls).get("__slots__", ())
        for name in [slots] if isinstance(slots, str) else slots:
            if name not in ("__dict__", "__weakref__") and hasattr(obj, name):
                found[name] = getattr(obj, name)
    return found


def _is_mutable(value):
    frozen = getattr(getattr(value, "__dataclass_params__", None), "frozen", False)
    return not (frozen or isinstance(value, tuple | frozenset))


def _factory(function):
    """Each run of `__init__` makes its lambdas anew. Those that hold nothing are their code."""
    plain = type(function) is types.FunctionType and not (function.__closure__ or function.__defaults__)
    return function.__code__ if plain else function


def snapshot(root, rename=lambda identity: identity):
    """A hashable picture of a value, with each identity passed through `rename`."""
    paths = defaultdict(set)  # every way to reach each mutable object

    def visit(value, path, above):
        cls = type(value)
        if cls in _ATOMS or (isinstance(value, _CONSTANTS) and not getattr(value, "__closure__", None)):
            return cls, value
        if cls is Identity:
            return rename(value)
        if cls in (float, complex, range):  # equality would merge 0.0 with -0.0, and split nan from itself
            return cls, repr(value)
        if id(value) in above:
            return "cycle", above.index(id(value))
        if _is_mutable(value):
            paths[id(value)].add(path)
        above = (*above, id(value))

        def part(label, item):
            return label, visit(item, (*path, label), above)

        def key(item):
            return visit(item, (*path, "key"), above)

        if cls is types.FunctionType:
            return value.__code__, tuple(
                part(at, cell.cell_contents) for at, cell in enumerate(value.__closure__)
            )
        if cls.__name__ == "ndarray":
            start = value.ctypes.data - value.base.ctypes.data if value.base is not None else None
            return cls, value.tobytes(), value.shape, value.flags.writeable, start, part("base", value.base)
        if isinstance(value, BaseException):
            return cls, part("args", value.args), part("context", value.__context__)
        if isinstance(value, Decimal):
            return cls, str(value), frozenset(part(*pair) for pair in attributes(value).items())
        if isinstance(value, dict):
            pairs = [part(key(k), item) for k, item in value.items()]
            contents = tuple(pairs) if isinstance(value, OrderedDict) else frozenset(pairs)
            return (
                cls,
                contents,
                _factory(getattr(value, "default_factory", None)),
                frozenset(part(*pair) for pair in attributes(value).items() if cls is OrderedDict),
            )
        if isinstance(value, set | frozenset):
            members = [key(member) for member in value]
            return cls, frozenset((member, members.count(member)) for member in members)
        if isinstance(value, list | tuple | deque | bytearray):
            return cls, tuple(part(*pair) for pair in enumerate(value)), getattr(value, "maxlen", None)
        if not (hasattr(value, "__dict__") or hasattr(value, "__slots__")):
            raise TypeError(f"the reference cannot see inside {value!r}")
        return cls, frozenset(part(*pair) for pair in attributes(value).items())

    contents = visit(root, (), ())
    return contents, frozenset(frozenset(ways) for ways in paths.values() if len(ways) > 1)
