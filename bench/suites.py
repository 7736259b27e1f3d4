"""What is measured. A suite is a function that gives trials; to add one, mark it with `@suite`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from bench import tools
from bench.cases import (
    COSTS,
    PORTS,
    PROTOCOLS,
    Case,
    alternating_bit,
    bcast_byz,
    chang_roberts,
    checksum,
    coffee_can,
    editors,
    election,
    elevator,
    ewd998,
    ewd998_refines,
    filter_lock,
    german,
    huang,
    key_value_store,
    lamport_mutex,
    leases,
    long_processes,
    lossy_vote,
    paxos,
    paxos_commit,
    payments,
    queueing,
    replicated,
    span_tree,
    three_calls,
    token_ring,
    two_phase,
    variant,
    vector_clocks,
)
from bench.measure import Command, Measurement

T = TypeVar("T")


@dataclass(frozen=True)
class Setup:
    small: bool
    tlc_jar: Path | None

    def size(self, full: T, small: T) -> T:
        return small if self.small else full


@dataclass(frozen=True)
class Figure:
    """A number worked out from some contenders' measurements, and its target if it has one."""

    label: str
    of: tuple[str, ...]
    compute: Callable[..., float]
    unit: str = "x"
    at_least: float | None = None
    at_most: float | None = None


@dataclass(frozen=True)
class Trial:
    """Commands that run in alternation. All must count the same states, bar those in `other_counts`."""

    case: str
    contenders: dict[str, Callable[[], Command]]
    figures: list[Figure]
    other_counts: tuple[str, ...] = ()
    states: int | None = None  # for a trial where no peer gives the count

    def commands(self, skipped: tuple[str, ...]) -> dict[str, Command]:
        return {
            name: make() for name, make in self.contenders.items() if not name.lower().startswith(skipped)
        }


@dataclass(frozen=True)
class Suite:
    title: str
    trials: Callable[[Setup], Iterator[Trial]]
    mean_at_least: dict[str, float] = field(default_factory=dict)  # targets for figures' geometric means


SUITES: dict[str, Suite] = {}


def suite(title: str, **options: dict[str, float]) -> Callable[[Callable[[Setup], Iterator[Trial]]], Suite]:
    return lambda trials: SUITES.setdefault(trials.__name__, Suite(title, trials, **options))


def ratio(slow: str, fast: str, at_least: float | None = None, at_most: float | None = None) -> Figure:
    return Figure(
        f"{slow} / {fast}", (slow, fast), lambda a, b: a.seconds / b.seconds, "x", at_least, at_most
    )


def seconds(name: str, at_most: float) -> Figure:
    return Figure(f"time of {name}", (name,), lambda m: m.seconds, "s", at_most=at_most)


def _largest(setup: Setup) -> list[Case]:
    return setup.size([filter_lock(5), lossy_vote(5)], [filter_lock(3), lossy_vote(3)])


@suite("One thread, no symmetry", mean_at_least={"SPIN / mcheck": 5})
def speed(setup: Setup) -> Iterator[Trial]:
    cases = setup.size([two_phase(8), paxos(4, 2, 3), german(4)], [two_phase(5), paxos(3, 2, 2), german(2)])
    for case in [*cases, *_largest(setup)]:
        contenders: dict[str, Callable[[], Command]] = {
            "mcheck": partial(tools.mcheck, case),
            "SPIN": partial(tools.spin, case),
            "Rumur": partial(tools.rumur, case),
        }
        if setup.tlc_jar:
            contenders["TLC"] = partial(tools.tlc, case, setup.tlc_jar)
        figures = [ratio("SPIN", "mcheck", at_least=2), ratio("Rumur", "mcheck"), ratio("TLC", "mcheck")]
        if case.model is two_phase:
            figures += [
                Figure("Python calls / states", ("mcheck",), _calls_in_percent, "%", at_most=2),
                Figure("peak memory of mcheck", ("mcheck",), lambda m: m.peak_bytes / 1e6, "MB", at_most=200),
            ]
        yield Trial(str(case), contenders, figures)


def _calls_in_percent(run: Measurement) -> float:
    assert run.python_calls is not None and run.states
    return 100 * run.python_calls / run.states


@suite("Ports of TLA+ specifications, one thread", mean_at_least={"TLC / mcheck": 15})
def ports(setup: Setup) -> Iterator[Trial]:
    sizes = [
        (alternating_bit(2), alternating_bit(1)),
        (token_ring(6, 6), token_ring(4, 4)),
        (bcast_byz(4, 1, 1), bcast_byz(3, 0, 0)),
        (lamport_mutex(3, 6), lamport_mutex(2, 6)),
        (ewd998(3), ewd998(2)),
        (paxos_commit(2), paxos_commit(1)),
        (coffee_can(1000), coffee_can(20)),
        (elevator(2, 2, 3), elevator(1, 1, 2)),
        (chang_roberts(6), chang_roberts(3)),
        (huang(3, 8), huang(2, 4)),
        (key_value_store(2, 3, 2), key_value_store(1, 2, 2)),
        (span_tree(14), span_tree(4)),
    ]
    return _against_tlc(setup, sizes)


@suite("Models that use libraries, one thread")
def libraries(setup: Setup) -> Iterator[Trial]:
    sizes = [
        (leases(4, 6), leases(2, 3)),
        (payments(3, 6), payments(2, 3)),
        (vector_clocks(3, 2), vector_clocks(2, 2)),
        (election(3, 3), election(3, 1)),
    ]
    return _against_tlc(setup, sizes)


def _against_tlc(setup: Setup, sizes: list[tuple[Case, Case]]) -> Iterator[Trial]:
    for full, small in sizes:
        case = setup.size(full, small)
        contenders: dict[str, Callable[[], Command]] = {
            "mcheck": partial(tools.mcheck, case),
            "TLC": partial(tools.tlc, case, setup.tlc_jar),
        }
        if tools.has_murphi(case):
            contenders["Rumur"] = partial(tools.rumur, case)
        yield Trial(str(case), contenders, [ratio("TLC", "mcheck", at_least=3), ratio("Rumur", "mcheck")])


@suite("What a constraint, a formula and a fairness group cost")
def temporal(setup: Setup) -> Iterator[Trial]:
    case, file = ewd998(setup.size(3, 2)), PORTS / "temporal.py"
    contenders: dict[str, Callable[[], Command]] = {"require": partial(tools.mcheck, case)}
    for label, name in {"constraint": "Constrained", "formula": "Live", "group": "Grouped"}.items():
        contenders[label] = partial(tools.mcheck, case, protocol=f"{file}::{name}")
    figures = [
        ratio("constraint", "require", at_most=1.2),
        ratio("formula", "constraint", at_most=3),
        ratio("group", "formula", at_most=1.2),
    ]
    yield Trial(str(case), contenders, figures)


@suite("A refinement against TLC")
def refinement(setup: Setup) -> Iterator[Trial]:
    case = ewd998_refines(setup.size(3, 2))
    protocol = case.model.protocol + setup.size("", "WithTwo")
    contenders: dict[str, Callable[[], Command]] = {
        "mcheck": partial(tools.mcheck, case, protocol=protocol),
        "TLC": partial(tools.tlc, case, setup.tlc_jar),
    }
    yield Trial(str(case), contenders, [ratio("TLC", "mcheck", at_least=5)])


@suite("Other ways to write Paxos's invariant")
def phrasings(setup: Setup) -> Iterator[Trial]:
    case = setup.size(paxos(4, 2, 3), paxos(3, 2, 2))
    variants = {"all ballots": "AllBallotsPaxos", "Counter": "CounterPaxos", "quorums": "QuorumPaxos"}
    contenders: dict[str, Callable[[], Command]] = {
        label: partial(tools.mcheck, case, protocol=variant(name)) for label, name in variants.items()
    }
    contenders["SPIN"] = partial(tools.spin, case)
    yield Trial(str(case), contenders, [ratio("SPIN", label, at_least=2) for label in variants])


@suite("A domain read from the state against a constant one")
def domains(setup: Setup) -> Iterator[Trial]:
    case, file = lamport_mutex(3, setup.size(6, 2)), PORTS / "lamport_mutex_channels.py"
    yield Trial(
        str(case),
        {
            "constant": partial(tools.mcheck, case, protocol=f"{file}::ConstantChannels"),
            "from the state": partial(tools.mcheck, case, protocol=f"{file}::ListedChannels"),
        },
        [ratio("from the state", "constant")],
    )


@suite("Against a checker in pure Python")
def python(setup: Setup) -> Iterator[Trial]:
    for case in setup.size([two_phase(7), paxos(3, 2, 3)], [two_phase(5), paxos(3, 2, 2)]):
        yield Trial(
            str(case),
            {"mcheck": partial(tools.mcheck, case), "minicheck": partial(tools.minicheck, case)},
            [ratio("minicheck", "mcheck")],
        )


@suite("Two threads")
def threads(setup: Setup) -> Iterator[Trial]:
    for case, protocol in [
        *((case, None) for case in _largest(setup)),
        (setup.size(paxos(3, 2, 3), paxos(3, 2, 2)), variant("WholeSetPaxos")),
        (setup.size(checksum(7, 7), checksum(4, 5)), None),
    ]:
        yield Trial(
            f"{case}, whole set" if protocol else str(case),
            {
                "one thread": partial(tools.mcheck, case, protocol=protocol),
                "two threads": partial(tools.mcheck, case, protocol=protocol, threads=2),
            },
            [ratio("one thread", "two threads", at_least=1.6)],
        )


def _bytes_a_state(run: Measurement, start_up: Measurement) -> float:
    assert run.states
    return (run.peak_bytes - start_up.peak_bytes) / run.states


@suite("Peak memory above start-up")
def memory(setup: Setup) -> Iterator[Trial]:
    for case in [*_largest(setup), ewd998(setup.size(3, 2))]:
        yield Trial(
            str(case),
            {"mcheck": partial(tools.mcheck, case), "mcheck at n=2": partial(tools.mcheck, case.model(2))},
            [Figure("bytes a state", ("mcheck", "mcheck at n=2"), _bytes_a_state, "B", at_most=32)],
            other_counts=("mcheck at n=2",),
        )


@suite("Exact symmetry")
def symmetry(setup: Setup) -> Iterator[Trial]:
    for case in setup.size([paxos(4, 2, 3), lossy_vote(5)], [paxos(3, 2, 2), lossy_vote(3)]):
        yield Trial(
            str(case),
            {
                "mcheck": partial(tools.mcheck, case, symmetry=True),
                "Rumur exhaustive": partial(tools.rumur, case, "exhaustive"),
                "Rumur heuristic": partial(tools.rumur, case, "heuristic"),
            },
            [ratio("Rumur exhaustive", "mcheck", at_least=10), ratio("Rumur heuristic", "mcheck")],
            other_counts=("Rumur heuristic",),  # it keeps some orbits more than once
        )
    case, orbits = setup.size((two_phase(12), 6_656), (two_phase(7), 920))
    contender = partial(tools.mcheck, case, symmetry=True)
    yield Trial(str(case), {"mcheck": contender}, [seconds("mcheck", at_most=10)], states=orbits)


@suite("The cost of one liveness property")
def liveness(setup: Setup) -> Iterator[Trial]:
    case = two_phase(setup.size(8, 5))
    yield Trial(
        str(case),
        {
            "safety": partial(tools.mcheck, case),
            "with liveness": partial(tools.mcheck, case, protocol=variant("LiveTwoPhase")),
        },
        [ratio("with liveness", "safety", at_most=3)],
    )


@suite("Steps that read everything")
def whole_state(setup: Setup) -> Iterator[Trial]:
    for case, protocol in [
        (setup.size(paxos(3, 2, 3), paxos(3, 2, 2)), variant("WholeSetPaxos")),
        (setup.size(checksum(6, 7), checksum(4, 5)), None),
    ]:
        yield Trial(
            str(case),
            {
                "mcheck": partial(tools.mcheck, case, protocol=protocol),
                "minicheck": partial(tools.minicheck, case),
            },
            [ratio("mcheck", "minicheck", at_most=1)],
        )


@suite("Plain comprehensions against select")
def comprehensions(setup: Setup) -> Iterator[Trial]:
    case = setup.size(paxos(3, 2, 3), paxos(3, 2, 2))
    yield Trial(
        str(case),
        {
            "select": partial(tools.mcheck, case),
            "comprehensions": partial(tools.mcheck, case, protocol=variant("ComprehensionPaxos")),
        },
        [ratio("comprehensions", "select", at_most=2)],
    )


def _slowdown(large: Measurement, small: Measurement) -> float:
    return large.seconds / large.more["transitions"] / (small.seconds / small.more["transitions"])


@suite("A model far larger than the caches")
def large(setup: Setup) -> Iterator[Trial]:
    small, big = map(two_phase, setup.size((8, 10), (5, 6)))
    yield Trial(
        str(big),
        {"mcheck": partial(tools.mcheck, big), str(small): partial(tools.mcheck, small)},
        [
            Figure("peak memory", ("mcheck",), lambda m: m.peak_bytes / 1e6, "MB", at_most=3_000),
            Figure(f"time for a transition / {small}'s", ("mcheck", str(small)), _slowdown, at_most=1.5),
        ],
        other_counts=(str(small),),
        states=setup.size(61_515_776, 50_816),
    )


@suite("Two Dask workers, start-up included")
def workers(setup: Setup) -> Iterator[Trial]:
    case, shared = filter_lock(setup.size(5, 3)), ("two workers",)
    yield Trial(
        str(case),
        {
            "one thread": partial(tools.mcheck, case),
            "two workers": partial(tools.mcheck, case, "--workers=2"),
        },
        [
            ratio("two workers", "one thread", at_most=2.5),
            Figure(
                "larger share", shared, lambda m: 100 * m.more["largest share"] / m.states, "%", at_most=60
            ),
            Figure("sent for each transition", shared, lambda m: m.more["sent"] / m.more["transitions"], "B"),
        ],
    )


@suite("Saving a checkpoint")
def checkpoints(setup: Setup) -> Iterator[Trial]:
    case = filter_lock(setup.size(5, 3))
    yield Trial(
        str(case),
        {"plain": partial(tools.mcheck, case), "saved": partial(tools.mcheck, case, "--checkpoint=saved")},
        [ratio("saved", "plain")],
    )


@suite("Agents on a network")
def agents(setup: Setup) -> Iterator[Trial]:
    case, protocol = lossy_vote(setup.size(5, 3)), f"{PROTOCOLS / 'lossy_vote_agents.py'}::LossyVote"
    yield Trial(
        str(case),
        {"mcheck": partial(tools.mcheck, case, protocol=protocol), "SPIN": partial(tools.spin, case)},
        [ratio("SPIN", "mcheck", at_least=2)],
    )


@suite("Processes and tools, no symmetry")
def processes(setup: Setup) -> Iterator[Trial]:
    for case, most in ((three_calls(3), 0.2), (editors(setup.size(5, 3)), 10)):
        search = Figure("search", ("mcheck",), lambda m: m.more["microseconds"] / 1e6, "s", at_most=most)
        yield Trial(str(case), {"mcheck": partial(tools.mcheck, case)}, [search])


@suite("What a look at messages, a formula and a longer process cost")
def costs(setup: Setup) -> Iterator[Trial]:
    def of(case: Case, protocol: str | None = None) -> Callable[[], Command]:
        return partial(tools.mcheck, case, protocol=protocol and f"{COSTS}/{protocol}")

    case = replicated(setup.size(3, 2), setup.size(2, 1))
    contenders = {"plain": of(case), "in_flight": of(case, "in_flight.py::InFlight")}
    yield Trial(str(case), contenders, [ratio("in_flight", "plain", at_most=3)])

    case = queueing(setup.size(9, 4))
    contenders = {"@eventually": of(case), "formula": of(case, "liveness.py::Ltl")}
    contenders["with a premise"] = of(case, "liveness.py::Assumed")
    figures = [ratio("formula", "@eventually", at_most=1.5), ratio("with a premise", "@eventually")]
    yield Trial(str(case), contenders, figures)

    short, long = map(long_processes, setup.size((10, 100), (1, 10)))
    contenders = {"ten times the calls": of(long), "short": of(short)}
    yield Trial(str(long), contenders, [ratio("ten times the calls", "short", at_most=5)], ("short",))


@suite("Start-up")
def start_up(setup: Setup) -> Iterator[Trial]:
    yield Trial(
        "--help",
        {
            "mcheck": partial(tools.plain, "mcheck", "--help"),
            "python": partial(tools.plain, "python", "-c", ""),
        },
        [seconds("mcheck", at_most=0.2), ratio("mcheck", "python")],
    )
    yield Trial(
        "majority_vote",
        {"mcheck": partial(tools.plain, "mcheck", "verify", str(PROTOCOLS / "majority_vote.py"))},
        [seconds("mcheck", at_most=1)],
    )
