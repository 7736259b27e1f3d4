"""The abstract protocol of a refinement: which states it may begin in, and where each can go."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from math import inf
from numbers import Number
from typing import Any, NamedTuple, TypeVar

from mcheck._real.executor import Executor, model_error, raised
from mcheck._real.instances import RuleInstance
from mcheck._real.model import model_of
from mcheck._real.runs import RecordingRun, ValueRun
from mcheck._results.data import Data, clip, same, show
from mcheck._runtime.errors import Disabled, ModelError
from mcheck._runtime.execution import branches
from mcheck._runtime.hosts import fields
from mcheck._spec.kinds import Kind
from mcheck._spec.protocol import all_params
from mcheck._spec.rules import LEDGER, PROTOCOL, Rule
from mcheck._values.codec import Codec, Uncapturable
from mcheck._values.freeze import Freezer
from mcheck._values.terms import Term, tagged, unshared, without_order
from mcheck._values.thaw import Thawer

T = TypeVar("T")

_SHOWN_STEPS = 8
_MOST_LOOKED_AHEAD = 200  # abstract states, which take a fraction of a second in Python
_WIDTH = 300  # of a state in a message


class Steps(NamedTuple):
    """What the abstract protocol can do in one state."""

    targets: dict[RuleInstance, dict[Term, None]]  # of each enabled step
    error: ModelError | None  # if a step raised, which matters only in a state that it can reach

    def allows(self, target: Term) -> bool:
        return any(target in found for found in self.targets.values())

    def required(self) -> list[RuleInstance]:
        """The steps that keep this from being an end state."""
        return [step for step in self.targets if not step.rule.declared.optional]


class _Ordering(ValueRun):
    """Notes that rewritten code asked for the order of a set, and can give it the reverse."""

    backwards = used_order = False

    def arrange(self, members: Iterable[T], order_insensitive: bool = False) -> list[T]:
        listed = self.sorted(members)
        self.used_order = self.used_order or (len(listed) > 1 and not order_insensitive)
        return listed[::-1] if self.backwards else listed


class Abstraction:
    """An abstract state is the term for a dict of the contents of the abstract protocol's attributes.

    Its steps run on the values that it made itself, so they are known only in states that it has reached.
    """

    def __init__(self, executor: Executor, rule: Rule) -> None:
        assert rule.declared.abstract
        self.rule, self._codec = rule, executor.codec
        self.cls, params = rule.declared.abstract
        all_params(self.cls, params)
        self.model = model = model_of(executor, self.cls, params, only=())
        self._stepper = model.first_objects()
        self._host = self._stepper.world.hosts[PROTOCOL]
        self._names = dict.fromkeys(fields(self._host))
        self._actions = model.rules(Kind.ACTION)
        hidden = any(action.process or action.declared.budget is not None for action in self._actions)
        if hidden or self._stepper.world.hosts.keys() != {PROTOCOL, LEDGER}:
            raise self._error(
                f"refines {self.cls.__name__}, which has processes, agents, tools or budgets. A mapping "
                "cannot give their state. Write the abstract protocol with plain actions on its attributes."
            )
        self._steps: dict[Term, Steps] = {}
        self._spellings: dict[Term, dict[Term, None]] = {}  # each state as the abstract protocol has held it
        self._given: dict[Term, Term] = {}  # and as the mapping first gave it
        self._untried: list[tuple[Term, Term]] = []  # of those, in states whose steps are known
        # By place: whether the first dict that was there was a Counter, in which 0 is the same as no entry.
        self._counts: dict[tuple[Term, ...], bool] = {}
        # By place: whether the first dict that was there was an OrderedDict, whose order then counts.
        self._keeps_order: dict[tuple[Term, ...], bool] = {}
        self._reordered: dict[tuple[Term, ...], set[bool]] = {}  # and the sides whose order was dropped there
        # By place and length: the classes of the named tuples that have been there, and "" for plain ones.
        self._records: dict[tuple[tuple[Term, ...], int], list[str]] = {}
        self._guessed: dict[
            tuple[Term, ...], bool
        ] = {}  # those that only the mapping has: whether a 0 was there
        self._looked = 0  # how many states `_look_ahead` has been through
        self._is_own = True  # whether the contents being taken are the abstract protocol's
        starts = []
        for run in branches(lambda script: RecordingRun("init", script, model.describer)):
            if stepper := model.start(run):
                with stepper:
                    starts.append(self._terms(fields(stepper.world.hosts[PROTOCOL])))
        self.initial = {self._own(start) for start in starts}
        self._constants = {
            name: term
            for name, term in starts[0].items()
            if all(without_order(start.get(name, term)) == without_order(term) for start in starts)
        }
        self._left_out: set[str] = set()

    def _error(self, fact: str) -> ModelError:
        return model_error(self.rule.title, self.rule.function, fact)

    def _terms(self, attributes: dict[str, Any], own: bool = True) -> dict[str, Term]:
        """`own` attributes are the abstract protocol's, and not what a mapping gave."""

        freezer = Freezer(self._codec)
        try:
            if not own:
                return {name: unshared(Freezer(self._codec).freeze(one)) for name, one in attributes.items()}
            terms = {name: freezer.freeze(value, name, ordered=True) for name, value in attributes.items()}
        except RecursionError:
            raise self._error("gives a value that holds itself. Return plain values.") from None
        except Uncapturable as error:
            raise self._error(f"refines {self.cls.__name__}, and between them they hold {error}.") from None
        for one, other in freezer.clashes:
            raise self._error(
                f"refines {self.cls.__name__}, whose {one} and {other} share an object. A mapping cannot say "
                "that. Keep the object in one attribute."
            )
        for name in [name for name, term in terms.items() if type(term) is tuple and term[0] == "graph"]:
            raise self._error(
                f"refines {self.cls.__name__}, in whose {name} two places share an object. A mapping cannot "
                "say that. Give each a copy."
            )
        return terms

    def _contents(self, terms: dict[str, Term], own: bool = True) -> Term:
        self._is_own = own
        return _state({name: self._content(term, (name,)) for name, term in terms.items()})

    def _content(self, term: Term, place: tuple[Term, ...]) -> Term:
        """One term for all the sequences, sets, dicts or numbers that hold the same, at any depth.

        A place is an attribute's name, and then keys, fields and indices.
        """
        codec = self._codec
        if type(term) is frozenset:
            return frozenset([self._content(part, place) for part in term])
        if type(term) is not tuple:
            return term
        match term:
            case ("list", *members) | ("deque", _, *members) | ("tuple", *members):
                return self._sequence(members, place)
            case ("frozenset", members):
                term = ("set", members)
            case (":", key, value):
                key = self._content(key, place)
                return (":", key, self._content(value, (*place, key)))
            case ("ordered" | "OrderedDict", *entries):
                return self._dict(entries, place, term[0] == "OrderedDict")
            case ("dict", entries):
                return self._dict(list(entries), place, False)
            case ("defaultdict", _, held) | ("proxy", held):
                return self._content(held, place)
            case ("object", (_, name), held, attributes) if held is not None and not attributes:
                cls = codec.constants[name]
                equality = cls.__eq__
                if equality is tuple.__eq__ and hasattr(cls, "_fields"):
                    return self._sequence(held[1:], place, cls.__name__)
                if equality is Counter.__eq__:
                    self._counts_at(place, True)
                if equality is Counter.__eq__ or not hasattr(equality, "__code__"):
                    return self._content(held, place)
            case ("bool", number):
                return number
            case ("reduced", *_) if (plain := _from_numpy(codec, term)) is not None:
                return self._content(plain, place)
        if _is_scalar(codec, term):
            value = Thawer(codec, {}).thaw(term)
            if isinstance(value, str):
                return str.__str__(value)
            if value in (inf, -inf):
                return ("float", repr(float(value)))
            with suppress(AttributeError, ValueError):  # it is a NaN, or no real number
                above, below = value.as_integer_ratio()
                return above if below == 1 else ("ratio", above, below)
        return tuple([self._content(part, place) for part in term])

    def _sequence(self, members: Sequence[Term], place: tuple[Term, ...], record: str = "") -> Term:
        """A named tuple matches a plain sequence, but two classes of them differ, as two messages do."""
        known = self._records.setdefault((place, len(members)), [])
        if record not in known:
            known.append(record)
        if "" in known and len(known) > 2:
            raise self._error(
                f"has plain sequences in {place[0]} as well as {' and '.join(filter(None, known))}, "
                f"so there is no telling which they match. Give the named tuples of {self.cls.__name__}."
            )
        contents = ("tuple", *[self._content(one, (*place, at)) for at, one in enumerate(members)])
        return contents if "" in known or record == known[0] else ("record", record, contents)

    def _counts_at(self, place: tuple[Term, ...], is_counter: bool) -> bool:
        """The abstract protocol decides the form of a dict. The mapping's is a guess, until that is seen."""
        if not self._is_own and place not in self._counts:
            self._look_ahead(place)
            if place not in self._counts:
                self._guessed[place] = False
        elif self._is_own and place in self._guessed:
            if self._guessed.pop(place) and self._counts[place] != is_counter:
                raise self._error(
                    f"gives a 0 in {place[0]}, where only one of it and {self.cls.__name__} has a Counter. "
                    "Give the same class of dict."
                )
            self._counts[place] = is_counter
        return self._counts.setdefault(place, is_counter)

    def _look_ahead(self, place: tuple[Term, ...]) -> None:
        """Take abstract steps, breadth first, until one makes a dict in this place."""
        while place not in self._counts and self._looked < min(len(self._spellings), _MOST_LOOKED_AHEAD):
            state = list(self._spellings)[self._looked]
            self._looked += 1
            with suppress(ModelError):  # That matters only in a state which the mapping gives.
                self._steps_from(state, self._spelling(state))
        self._is_own = False

    def _dict(self, entries: list[Term], place: tuple[Term, ...], is_ordered: bool) -> Term:
        counts = self._counts_at(place, False)
        keeps_order = self._keeps_order.setdefault(place, is_ordered)
        if len(entries) > 1 and is_ordered != keeps_order:
            sides = self._reordered.setdefault(place, set())
            sides.add(self._is_own)
            if keeps_order or len(sides) > 1:
                raise self._error(
                    f"has both dicts and OrderedDicts at one place in {place[0]}, here or in "
                    f"{self.cls.__name__}, so there is no telling whether their order counts. Keep to one."
                )
        contents = [self._content(one, place) for one in entries]
        if place in self._guessed and any(one[2] == 0 for one in contents):
            self._guessed[place] = True
        if keeps_order and len(entries) > 1:
            return ("OrderedDict", *contents)
        return ("dict", frozenset([one for one in contents if not (counts and one[2] == 0)]))

    def _own(self, terms: dict[str, Term]) -> Term:
        """The state for attributes that the abstract protocol has made."""
        state, spelling = self._contents(terms), _state(terms)
        spellings = self._spellings.setdefault(state, {})
        if spelling not in spellings:
            spellings[spelling] = None
            self._untried += [(state, spelling)] * (len(spellings) > 1 and state in self._steps)
        return state

    def _spelling(self, state: Term) -> Term:
        return next(iter(self._spellings[state])) if state in self._spellings else self._given[state]

    def state(self, image: Term) -> Term:
        """The abstract state for what the mapping gave."""
        name = self.cls.__name__
        if any(tagged(("tuple", image), "host")):
            raise self._error("returns an agent, a tool or the protocol itself. Return plain values.")
        given = Thawer(self._codec, {}).thaw(image)
        if not isinstance(given, dict):
            raise self._error(f"returns {clip(repr(given), 60)}. Return a dict of {name}'s attributes.")
        if strays := [key for key in given if key not in self._names]:
            raise self._error(
                f"gives {strays[0]!r}, but the attributes of {name} are: {', '.join(self._names)}. Each "
                "has to be set in its __init__."
            )
        for missing in self._names.keys() - given.keys() - self._constants.keys():
            raise self._error(
                f"leaves out {missing}, which differs among the initial states of {name}. Give it."
            )
        if not self._left_out.issuperset(self._names.keys() - given.keys()):
            self._left_out |= self._names.keys() - given.keys()
            self._steps.clear()
        terms = self._constants | self._terms(given, own=False)
        state = self._contents(terms, own=False)
        self._given.setdefault(state, _state(terms))
        return state

    def _enter(self, state: Term) -> None:
        thaw = Thawer(self._codec, {}).thaw
        self._host._mc_reset({name: thaw(term) for _, name, term in state[1]}, ())

    def steps(self, state: Term) -> Steps:
        """A mapping gives only contents, so all the forms that the abstract steps give them must agree."""
        if state not in self._steps:
            self._steps[state] = self._steps_from(state, self._spelling(state))
            self._untried += [(state, other) for other in list(self._spellings.get(state, ()))[1:]]
            while self._untried:
                self._compare_spelling(*self._untried.pop())
        return self._steps[state]

    def _compare_spelling(self, state: Term, spelling: Term) -> None:
        usual, other = self._steps[state].targets, self._steps_from(state, spelling).targets
        for step in usual | other:
            if usual.get(step) == other.get(step):
                continue
            if without_order(spelling) == without_order(self._spelling(state)):
                raise step.error(
                    f"depends on the order of a dict, which the mapping {self.rule.title} cannot give. Keep "
                    "that order in a list, or in an OrderedDict from __init__ on."
                )
            raise step.error(
                "tells apart equal values, such as 1 and True, or Counter(a=0) and Counter(), which the "
                f"mapping {self.rule.title} cannot do. Keep to one form in each place."
            )

    def _steps_from(self, state: Term, held: Term) -> Steps:
        self._enter(held)
        targets: dict[RuleInstance, dict[Term, None]] = {}
        failure = None
        for step in list(self.model.instances(self._actions, self._stepper)):
            found, error, used_order = self._targets(state, held, step, False)
            if used_order and self._targets(state, held, step, True)[0].keys() != found.keys():
                raise step.error(
                    "depends on the order of a set, which Python does not promise. Use choose()."
                )
            failure = failure or error
            if found:
                targets[step] = found
        enabled = {step: found for step, found in targets.items() if found.keys() != {state}}
        if any(not (step.rule.declared.optional or step.rule.declared.idle) for step in enabled):
            enabled = {step: found for step, found in enabled.items() if not step.rule.declared.idle}
        return Steps(enabled, failure)

    def _targets(
        self, state: Term, held: Term, step: RuleInstance, backwards: bool
    ) -> tuple[dict[Term, None], ModelError | None, bool]:
        """Where a step leads, how it raises, and whether it used the order of a set."""
        found: dict[Term, None] = {}
        failure, used_order = None, False
        for run in branches(partial(_Ordering, "step", codec=self._codec)):
            self._enter(held)
            run.backwards = backwards
            error = self._stepper.perform(run, step)
            used_order = used_order or run.used_order
            if error is None:
                found[self._arrival(step)] = None
            elif not isinstance(error, Disabled):
                refusal = raised(error, f"That was in the state {self.show(state)}, from {self.rule.title}.")
                failure = failure or step.error(refusal.fact, refusal.line)
        return found, failure, used_order

    def steps_once_reached(self, state: Term) -> Steps:
        """In a state that the abstract protocol can reach, a step that raises is its mistake."""
        steps = self.steps(state)
        if steps.error:
            raise steps.error
        return steps

    def _arrival(self, step: RuleInstance) -> Term:
        terms = self._terms(fields(self._host))
        for name in sorted(terms.keys() ^ self._names.keys()):
            raise step.error(
                f"adds or deletes the attribute {name}. To be refined, keep it from __init__ on."
            )
        for name in sorted(self._left_out):
            if without_order(terms[name]) != without_order(self._constants[name]):
                raise self._error(f"leaves out {name}, which {step.rule.title} changes. Give it.")
        return self._own(terms)

    # Messages.

    def _described(self, state: Term) -> dict[str, Data]:
        spelling = self._spelling(state)
        thaw, terms = Thawer(self._codec, {}).thaw, {name: term for _, name, term in spelling[1]}
        names = [name for name in {**self._names, **terms} if name in terms and name not in self._left_out]
        return {name: self.model.describer.value(thaw(terms[name])) for name in names}

    def show(self, state: Term, unlike: Term = None) -> str:
        """Its attributes, or those in which it is unlike another state."""
        other = {} if unlike is None else self._described(unlike)
        shown = [
            (name, value)
            for name, value in self._described(state).items()
            if name not in other or not same(value, other[name])
        ]
        return clip("; ".join(f"{name} = {show(value)}" for name, value in shown), _WIDTH)

    def alternatives(self, state: Term, steps: Iterable[RuleInstance]) -> list[str]:
        """A line for each thing that some steps could do in a state."""
        targets = self.steps(state).targets
        found = [(step, target) for step in steps for target in targets[step] if target != state]
        lines = [
            f"  {self.model.label(step)}: {self.show(target, state)}" for step, target in found[:_SHOWN_STEPS]
        ]
        return lines + ([f"  and {len(found) - len(lines):,} more"] if len(found) > len(lines) else [])


def _state(terms: dict[str, Term]) -> Term:
    return ("dict", frozenset((":", name, term) for name, term in terms.items()))


def _from_numpy(codec: Codec, term: Term) -> Term:
    """The term for an array's or a numpy scalar's contents as plain values, or None for anything else."""
    numpy = sys.modules.get("numpy")
    value = numpy and Thawer(codec, {}).thaw(term)
    if numpy and isinstance(value, numpy.ndarray | numpy.generic):
        plain = value.tolist()
        return None if isinstance(plain, numpy.generic) else Freezer(codec).freeze(plain)
    return None


def _is_scalar(codec: Codec, term: Term) -> bool:
    """Whether it is a number of any class, or a member of an Enum that is also a number or a string."""
    if term[0] == "const":
        return isinstance(codec.constants[term[1]], int | float | str)
    maker = (
        codec.constants[term[1][1]] if term[0] in ("object", "reduced") and term[1][0] == "const" else None
    )
    return term[0] == "float" or (isinstance(maker, type) and issubclass(maker, Number))
