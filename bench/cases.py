"""The models, and how each tool is told their size."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

BENCH = Path(__file__).parent
PROTOCOLS = BENCH.parent / "protocols"
PORTS = BENCH / "models" / "ports"
COSTS = BENCH / "models" / "costs"
LIBRARIES = BENCH / "models" / "libraries"


@dataclass(frozen=True)
class Model:
    """`name` is also the directory in peers/. `constants` maps each parameter to the peers' name for it."""

    name: str
    protocol: str  # FILE::Class
    constants: dict[str, str]
    pan_flags: tuple[str, ...] = ("-w24", "-m1000")
    chooses_initial_state: bool = False  # SPIN then counts one more state, from before the choice
    resize: Callable[..., str] | None = None  # edits the source of a protocol that takes no parameters

    def __call__(self, *sizes: int) -> "Case":
        return Case(self, dict(zip(self.constants, sizes, strict=True)))


@dataclass(frozen=True)
class Case:
    """A model at one size."""

    model: Model
    params: dict[str, int]

    @property
    def constants(self) -> dict[str, int]:
        return {self.model.constants[name]: value for name, value in self.params.items()}

    def __str__(self) -> str:
        return f"{self.model.name} {','.join(map(str, self.params.values()))}"


def variant(name: str) -> str:
    return f"{BENCH / 'models' / 'variants.py'}::{name}"


def port(name: str, protocol: str, **constants: str) -> Model:
    return Model(name, f"{PORTS / name}.py::{protocol}", constants)


def _with_managers(source: str, rms: int) -> str:
    return source.replace('("r1", "r2")', repr(tuple(f"r{number}" for number in range(1, rms + 1))))


two_phase = Model("two_phase", f"{PROTOCOLS / 'two_phase.py'}::TwoPhase", {"n": "N"})
paxos = Model("paxos", f"{PROTOCOLS / 'paxos.py'}::Paxos", {"n": "N", "values": "V", "ballots": "B"})
german = Model("german", f"{PROTOCOLS / 'german.py'}::German", {"n": "N"}, ("-w24", "-m20000"), True)
filter_lock = Model(
    "filter", f"{PROTOCOLS / 'filter_lock.py'}::FilterLock", {"n": "N"}, ("-w26", "-m10000000")
)
filter_sym = Model(
    "filter_sym", f"{PROTOCOLS / 'filter_sym.py'}::FilterSym", {"n": "N"}, ("-w24", "-m1000000")
)
lossy_vote = Model("lossy_vote", f"{PROTOCOLS / 'lossy_vote.py'}::LossyVote", {"n": "N"}, ("-w26", "-m1000"))
three_calls = Model("three_calls", variant("ThreeCalls"), {"n": "N"})
editors = Model("editors", f"{PROTOCOLS / 'split_brain.py'}::RetryUntilAccepted", {"n": "N"})
checksum = Model("checksum", variant("Checksum"), {"n": "N", "base": "B"})

alternating_bit = port("alternating_bit", "AlternatingBit", room="Room")
bcast_byz = port("bcast_byz", "Broadcast", n="N", t="T", f="F")
coffee_can = port("coffee_can", "CoffeeCan", beans="Beans")
ewd998 = port("ewd998", "EWD998", n="N")
ewd998_refines = Model("ewd998_refines", f"{PORTS / 'temporal.py'}::Refines", {"n": "N"})
lamport_mutex = port("lamport_mutex", "LamportMutex", n="N", max_clock="MAXC")
paxos_commit = replace(port("paxos_commit", "WithTypeOK", rms="RM"), resize=_with_managers)
token_ring = port("token_ring", "TokenRing", n="N", m="M")
chang_roberts = port("chang_roberts", "ChangRoberts", n="N")
elevator = port("elevator", "Elevator", people="People", cars="Cars", floors="Floors")
huang = port("huang", "Huang", workers="Workers", finest="Finest")
key_value_store = port("key_value_store", "KeyValueStore", keys="Keys", values="Values", txs="Txs")
span_tree = port("span_tree", "SpanTree", far="Far")

replicated = Model("replicated", f"{COSTS / 'in_flight.py'}::Replicated", {"clients": "", "backups": ""})
queueing = Model("queueing", f"{COSTS / 'liveness.py'}::Strong", {"n": ""})
long_processes = Model("long_processes", f"{COSTS / 'long_processes.py'}::Shared", {"calls": ""})

election = Model("election", f"{LIBRARIES / 'election.py'}::Election", {"n": "N", "terms": "Terms"})
leases = Model("leases", f"{LIBRARIES / 'leases.py'}::Leases", {"n": "N", "tokens": "Tokens"})
payments = Model("payments", f"{LIBRARIES / 'payments.py'}::Payments", {"n": "N", "transfers": "Transfers"})
vector_clocks = Model(
    "vector_clocks", f"{LIBRARIES / 'vector_clocks.py'}::VectorClocks", {"n": "N", "events": "Events"}
)
