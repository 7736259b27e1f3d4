"""Each entry of the tables that say less of something than "it may touch anything" is tried.

Plain Python finds the pairs of a call and a write whose order matters. One execution then runs hundreds of
them, and has to report a race in each. A pair without one is searched, and the search has to give the
outcomes of both orders. The `slow` tests search every pair.
"""

import importlib.util
import io
import os
import re
from functools import partial
from types import BuiltinFunctionType, FunctionType

import pytest
import rival_calls
import sample_values
from generated_programs import EverySite, outcomes
from rival_calls import Case, is_statement
from trials import confined, imported

from mcheck import require
from mcheck._engines.options import Options
from mcheck._engines.scenario.blueprint import Blueprint
from mcheck._engines.scenario.memory import effects, modules, objects, roles
from mcheck._engines.scenario.sandbox.pool import Pool
from mcheck._engines.scenario.search.bounded import BoundedSearch
from mcheck._engines.scenario.steps import Job

MOST = max(1, round(float(os.environ.get("MCHECK_EXAMPLES", "1"))))  # of each kind of call, and of write
CALLS = {"EXCEPTIONS": 5, "PASSING": 5, "STATELESS_MODULES": 1}  # with each number of arguments
BATCH = 400


def _name(entry):
    if type(entry) is FunctionType:
        return entry.__code__.co_qualname
    return f"{getattr(entry, '__module__', 'builtins')}.{entry.__qualname__}"


def _by_name(entries):
    entries = set(entries)
    found = {_name(each): each for each in sorted(entries, key=_name)}
    assert len(found) == len(entries)
    return found


def _functions_of(name):
    """A module that this version of Python lacks has none."""
    module = importlib.import_module(name) if importlib.util.find_spec(name) else None
    members = vars(module).values() if module else ()
    return [each for each in members if type(each) is BuiltinFunctionType and each.__self__ is module]


# An entry of PASSING stands for its code, and these have the code of the two that take no arguments.
_MANAGED = {each.__code__: each for each in (sample_values.managed, sample_values.managed_later)}
TABLES = {
    "EXCEPTIONS": _by_name(callee for _, callee in effects.EXCEPTIONS.values()),
    "PASSING": _by_name(_MANAGED.get(each.__code__, each) for each in roles.PASSING),
    "STATELESS_MODULES": _by_name(
        each for name in modules.STATELESS_MODULES.split() for each in _functions_of(name)
    ),
    "COMPARABLE": _by_name(objects.COMPARABLE),
}
IMMUTABLE = _by_name(objects.IMMUTABLE)

PROGRAM = """\
from sample_values import *
from sample_values import _random
from trials import attempt, describe

from mcheck import Scenario, at_end, choose, process
from mcheck._engines.scenario.world.kernel import world

FUNCTIONS = []


class Together(Scenario):
    def __init__(self):
        self.cases = [make(function) for make, function in zip(MAKERS, FUNCTIONS)]

    @process(part=(0, 1))
    def thread(self, part):
        for case in self.cases:
            attempt(case[part])


class OneByOne(Scenario):
    def __init__(self, program=()):
        self.number = choose(program)
        self.call, self.write, self.values = MAKERS[self.number](FUNCTIONS[self.number])

    @process
    def caller(self):
        self.called = attempt(self.call)

    @process
    def writer(self):
        self.written = attempt(self.write)

    @at_end
    def report(self):
        with world.aside():
            world.assumed.add(f"outcome {self.number} {describe([self.called, self.written, self.values])}")
        return True
"""


def _source(number, case):
    """The write has a variable of its own, so that its site tells which case has raced."""
    setup, write = case.setup(), re.sub(r"\bw\b", f"w{number}", case.write)
    return "\n    ".join(
        [
            f"\n\ndef case_{number}(f):",
            *(f"{name} = {value}" for name, value in setup.items()),
            f"def write(w{number}={case.target}):",
            f"    {write}" if is_statement(write) else f"    return {write}",
            f"return lambda: {case.call}, write, [{', '.join(setup)}]\n",
        ]
    )


def _without_a_race(module):
    with Pool(Blueprint(module.Together, {}, Options())) as pool:
        outcome = pool.outcome(pool.submit(Job()))
    assert outcome.ended and not outcome.found
    raced = {int(number) for site in outcome.racy for number in re.findall(r"\bw(\d+)\b", site)}
    return set(range(len(module.MAKERS))) - raced


def _searched(module, numbers):
    """With no pre-emption there are two orders, and the search runs the second only if it sees a conflict."""
    search = partial(BoundedSearch, 0), EverySite()
    [found] = outcomes(module.OneByOne, sorted(numbers), search, most=50 * len(numbers))
    lines = [line.split(" ", 2) for line in found]
    assert all(len(line) == 3 for line in lines), found
    return {number: {text for _, at, text in lines if int(at) == number} for number in numbers}


def wrong_cases(cases, entries, folder, searches_all=False):
    """Those in which the engine's outcomes are not the ones of plain Python."""
    wrong = []
    for start in range(0, len(cases), BATCH):
        batch = cases[start : start + BATCH]
        text = PROGRAM + "".join(_source(number, case) for number, (case, _) in enumerate(batch))
        text += f"\n\nMAKERS = [{', '.join(f'case_{number}' for number in range(len(batch)))}]\n"
        with imported(folder / f"rivals_{start}.py", text) as module:
            module.FUNCTIONS += [entries[case.entry] for case, _ in batch]
            numbers = _without_a_race(module)
            if searches_all:  # a `require` that fails ends an execution, and has no outcome to compare
                numbers |= {at for at, function in enumerate(module.FUNCTIONS) if function is not require}
            found = _searched(module, numbers) if numbers else {}
        wrong += [(*batch[at], seen) for at, seen in found.items() if seen != batch[at][1]]
    return wrong


def cases_of(table, entries):
    if table == "COMPARABLE":
        found = confined(rival_calls.against_readers, entries, MOST)
    else:
        found = confined(rival_calls.against_writers, entries, MOST * CALLS[table], MOST)
    assert [entry for entry, cases in found.items() if cases is None] == [], "these need a sample or a hint"
    return [each for cases in found.values() for each in cases]


def _fault(entry, values, target, write, call=None):
    call = call or f"f({', '.join(f'a{at}' for at in range(len(values)))})"
    return Case(entry, values, call, target, write)


# The drawn cases come to these only in a long run.
RARE = [
    _fault("functools.partial", ("functools.partial(len, L)",), "a0", "w.n = 7"),
    _fault(
        "_GeneratorContextManagerBase.__init__", ("managed(L)", "measure", "(L,)", "{}"), "a3", "w[5] = 7"
    ),
]


@pytest.mark.parametrize(
    "searches_all", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["races", "search"]
)
@pytest.mark.parametrize("table", TABLES)
def test_no_entry_says_too_little(table, searches_all, tmp_path):
    cases = cases_of(table, TABLES[table])
    assert cases and wrong_cases(cases, TABLES[table], tmp_path, searches_all) == []


@pytest.mark.parametrize("case", RARE, ids=lambda case: case.entry)
def test_a_rare_case(case, tmp_path):
    entries = next(entries for entries in TABLES.values() if case.entry in entries)
    expected = confined(rival_calls.both_orders, case, entries[case.entry])
    if len(expected) != 2:
        pytest.fail("the order does not matter")
    assert wrong_cases([(case, expected)], entries, tmp_path, searches_all=True) == []


@pytest.mark.parametrize("module", modules.STATELESS_MODULES.split())
def test_no_function_changes_what_another_of_a_stateless_module_gives(module):
    assert confined(rival_calls.swayed_by_others, _by_name(_functions_of(module))) == set()


@pytest.fixture(scope="module")
def uses():
    return confined(rival_calls.changes, IMMUTABLE)


@pytest.mark.parametrize("name", IMMUTABLE)
def test_nothing_public_changes_what_is_immutable(name, uses):
    assert uses[name], "it needs a sample"
    assert [use for _, changing, _ in uses[name] for use in changing] == []


# That the tests can fail


def test_a_call_that_is_said_not_to_look_into_members_is_caught(monkeypatch, tmp_path):
    entries = _by_name([repr])
    case = _fault("builtins.repr", ("[L]",), "L", "w.append(3)")
    cases = [*cases_of("EXCEPTIONS", entries), (case, confined(rival_calls.both_orders, case, repr))]
    assert case not in [each for each, *_ in wrong_cases(cases, entries, tmp_path)]
    monkeypatch.setitem(effects.EXCEPTIONS, id(repr), (effects.EXCEPTIONS[id(len)][0], repr))
    assert case in [each for each, *_ in wrong_cases(cases, entries, tmp_path)]


def test_a_call_that_is_said_to_touch_nothing_is_caught(monkeypatch, tmp_path):
    entries = _by_name([sorted])
    monkeypatch.setitem(effects.EXCEPTIONS, id(sorted), (effects.EXCEPTIONS[id(id)][0], sorted))
    assert wrong_cases(cases_of("EXCEPTIONS", entries), entries, tmp_path)


def test_a_class_that_changes_is_caught():
    [(_, changing, _)] = confined(rival_calls.changes, {"": io.IncrementalNewlineDecoder})[""]
    assert changing


def test_an_entry_that_no_arguments_fit_is_caught():
    with pytest.raises(AssertionError, match="need a sample or a hint"):
        cases_of("EXCEPTIONS", {"unfit": lambda *, keyword: None})
