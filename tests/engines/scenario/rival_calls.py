"""Finds pairs of a call and a write whose order matters, by running plain Python. Use `trials.confined`."""

import io
import random
import re
import sys
import threading
from collections.abc import Iterator
from functools import cache
from itertools import islice, product
from typing import NamedTuple

import sample_values
from sample_values import HELD, HINTS, INSTANCES, OPERANDS, SAMPLES, USUAL, WRITES
from trials import describe

_TRIES = 300  # with each number of arguments
_WRONG_COUNT = re.compile(
    r"expected (at \w+ )?\d+ arg|takes (no|exactly|at|\d)|missing .*required|needs an arg"
)


class Case(NamedTuple):
    """One thread runs `call` on the values, as `a0`, `a1` and so on. The other runs `write` on `w`."""

    entry: str
    values: tuple[str, ...]
    call: str  # in which `f` is the entry's callable
    target: str = "None"  # what `w` is
    write: str = "None"

    def setup(self):
        """The variables that both share, each with its expression."""
        values = {f"a{at}": value for at, value in enumerate(self.values)}
        return {name: HELD[name] for name in _held_in(self.values)} | values


@cache
def _held_in(values):
    return sorted(set(re.findall(r"\b[A-Z]\b", " ".join(values))) & HELD.keys())


def is_statement(text):
    return " = " in text or text.startswith("del ")


@cache
def _code(text):
    return compile(text, "<sample>", "exec" if is_statement(text) else "eval")


def _run(text, scope):
    try:
        return eval(_code(text), vars(sample_values), scope), None
    except BaseException as error:
        return type(error), error


def _run_on_a_thread(text, scope):
    results = []
    (thread := threading.Thread(target=lambda: results.append(_run(text, scope)))).start()
    thread.join()
    return results[0]


def _scope(case, function):
    scope = {"f": function}
    for name, text in (case.setup() | {"w": case.target}).items():
        scope[name] = eval(_code(text), vars(sample_values), scope)
    return scope


def _outcome(case, function, order, run=_run):
    scope = _scope(case, function)
    results = {part: run(getattr(case, part), scope)[0] for part in order}
    return describe([results["call"], results["write"], [scope[name] for name in case.setup()]])


def both_orders(case, function, run=_run_on_a_thread):
    return {_outcome(case, function, order, run) for order in (("call", "write"), ("write", "call"))}


def _if_order_matters(case, function):
    """The case with its two outcomes, which have to be the same on threads and at other addresses."""
    outcomes = both_orders(case, function, _run)
    if len(outcomes) == 2:
        _occupied = [_scope(case, function) for _ in range(2)]  # so that the next values lie elsewhere
        if both_orders(case, function) == outcomes:
            yield case, outcomes


def _error(case, function):
    return _run(case.call, _scope(case, function))[1]


# Callables


def _calling(entry, arguments):
    pairs = [re.fullmatch(r"(\w+=)?(.*)", each).groups("") for each in arguments]
    call = f"f({', '.join(f'{keyword}a{at}' for at, (keyword, _) in enumerate(pairs))})"
    return Case(entry, tuple(value for _, value in pairs), f"settle({call})" if ".__a" in entry else call)


@cache
def _instances_of(cls):
    return [each for each in SAMPLES if issubclass(type(_scope(Case("", (each,), ""), None)["a0"]), cls)]


def _calls(entry, function, rng, most):
    """Calls that succeed: the hints, and so many with each number of arguments."""
    hints = [*HINTS.get(entry.rpartition(".")[2], ()), *USUAL]
    hinted = (_calling(entry, hint.split("; ")) for hint in hints)
    found = [case for case in hinted if not _error(case, function)]
    first = _instances_of(getattr(function, "__objclass__", object))
    for count in range(4):
        pools = [first, SAMPLES, SAMPLES][:count]
        tries = list(product(*pools)) if count < 2 or len(first) * count < 20 else []
        rng.shuffle(tries)
        tries = tries or (tuple(map(rng.choice, pools)) for _ in range(_TRIES * (1 if found else 10)))
        fitting, seen = [], set()
        for arguments in tries:
            is_endless = arguments[:1] == ("L",) and any("(L" in each for each in arguments)
            is_endless &= any(word in entry for word in ("extend", "iadd", "iconcat"))
            if is_endless or (arguments and set(enumerate(arguments)) <= seen):
                continue
            if error := _error(case := _calling(entry, arguments), function):
                if isinstance(error, TypeError) and _WRONG_COUNT.search(str(error)):
                    break
                continue
            seen |= set(enumerate(arguments))
            fitting.append(case)
            if sum(bool(_held_in(each.values)) for each in fitting) >= most:
                break
        found += fitting
    return found


@cache
def _writes_to(value):
    return [write for write in WRITES if not _error(Case("", (value,), write, "a0"), None)]


def _rivals(call, function, rng, most):
    """For each argument, and each thing that one holds, so many writes whose order matters."""
    for name, value in call.setup().items():
        if value not in HELD:
            writes = rng.sample(_writes_to(value), len(_writes_to(value)))
            cases = (call._replace(target=name, write=write) for write in writes)
            yield from islice((each for case in cases for each in _if_order_matters(case, function)), most)


def _quieten():
    sys.stdin, sys.stdout, sys.breakpointhook = io.StringIO("\n" * 10**6), io.StringIO(), lambda *_: None


def against_writers(callables, most_calls, most):
    """For each name, its cases with their outcomes. None for one that no arguments fit."""
    _quieten()
    found = {}
    for entry, function in callables.items():
        rng = random.Random(entry)
        calls = _calls(entry, function, rng, most_calls)
        found[entry] = (
            [each for call in calls for each in _rivals(call, function, rng, most)] if calls else None
        )
    return found


def swayed_by_others(callables):
    """The names of those whose result another of their module changes, though they share no argument."""
    _quieten()
    calls = {name: _calls(name, function, random.Random(name), 1)[:1] for name, function in callables.items()}

    def result(name):
        return [describe(_run(case.call, _scope(case, callables[name]))[0]) for case in calls[name]]

    def sways(other, name):
        before, again, _, after, later = map(result, (name, name, other, name, name))
        return before == again != after == later

    names = [name for name, found in calls.items() if found and not name.endswith((".id", ".hash"))]
    pairs = (pair for pair in product(names, names) if len({name.split(".")[0] for name in pair}) == 1)
    return {name for other, name in pairs if sways(other, name)}


# Classes


@cache
def _made(value):
    return _scope(Case("", (value,), ""), None)


def _uses(value):
    """Each call of a public method, and each read and assignment of an attribute, that succeeds."""
    instance = _made(value)["a0"]
    names = [name for name in dir(instance) if not name.startswith("_")]
    names += ["__next__"] * isinstance(instance, Iterator) + ["__call__"] * callable(instance)
    for name in dict.fromkeys([*names, "n"]):
        uses = [f"w.{name} = {operand}" for operand in OPERANDS if operand and ", 1" not in operand]
        if callable(_run(f"a0.{name}", _made(value))[0]):
            uses += [f"w.{name}({operands})" for operands in OPERANDS]
        else:
            uses.append(f"w.{name}")
        yield from (use for use in uses if not _error(Case("", (value,), use, "a0"), None))


def _appearance(scope):
    instance = scope["a0"]
    names = [
        name for name in dir(instance) if not name.startswith("_") and name not in ("f_globals", "f_builtins")
    ]
    attributes = [_run(f"a0.{name}", scope)[0] for name in names]
    return describe([[each for each in attributes if not callable(each) or each is len], instance], 4)


def _is_changed_by(value, use):
    case = Case("", (value,), use, "a0")
    untouched, scope = _appearance(_scope(case, None)), _scope(case, None)
    _run(use, scope)
    return _appearance(scope) != untouched


def changes(classes):
    """For each class's samples, the uses that visibly change it, and the others. None if it has none."""
    found = dict.fromkeys(classes)
    for (entry, cls), value in product(classes.items(), INSTANCES):
        if type(_made(value)["a0"]) is cls:
            uses = {use: _is_changed_by(value, use) for use in _uses(value)}
            changing = [use for use in uses if uses[use]]
            found[entry] = [*(found[entry] or ()), (value, changing, [use for use in uses if not uses[use]])]
    return found


def against_readers(classes, most):
    """The cases in which a use changes an instance, and another thread can tell.

    That thread only reads, if any read can tell, since a second change might be seen in place of the first.
    """
    found = changes(classes)
    for entry, samples in found.items():
        cases = found[entry] = samples and []
        for value, changing, reading in samples or ():
            counts = {}
            for use in changing:
                name = re.match(r"w\.\w+.", use)[0]
                counts[name] = counts.get(name, 0) + 1
                calls = (other.replace("w.", "a0.") for other in (*reading, use, *changing))
                pairs = (Case(entry, (value,), call, "a0", use) for call in calls if not is_statement(call))
                told = (each for case in pairs for each in _if_order_matters(case, None))
                cases += islice(told, counts[name] <= most)
    return found
