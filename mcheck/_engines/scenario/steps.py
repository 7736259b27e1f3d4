"""What passes between the search and an execution: a job goes in, and steps with footprints come out."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from mcheck._engines.scenario.pairs import Account, Reversal
from mcheck._results.result import PropertyResult, Skip, Turn
from mcheck._runtime.walks import Stack

MOST_STEPS = 30_000  # in one execution. Each is kept until the execution ends, and analysed after that
SITES_PER_STEP = 20  # work is measured in the sites that it passes, and a step counts as this many
_WORK_OF_AN_EXECUTION = 3_000  # takes about as long as an empty one, which is 8 ms

Line: TypeAlias = tuple[str, int]
Location: TypeAlias = tuple[int, Hashable]  # an object's number, and a key in it or None for all of it
Costs: TypeAlias = tuple[tuple[int, int], ...]  # each actor that could run, with the pre-emptions it takes
Footprint: TypeAlias = dict[Location, int]  # the modes in which each location is accessed

# The modes are those of hierarchical locking. To read one key is to PEEK at its object, and to write one is
# to write PART of it. Updates that commute with each other, and with nothing else, are PART too.
PEEK, READ, PART, WRITE = MODES = 1, 2, 4, 8
CHANGES = PART | WRITE
_RIVALS = {PEEK: WRITE, READ: PART | WRITE, PART: READ | WRITE, WRITE: PEEK | READ | PART | WRITE}
CONFLICTS = [
    sum({rival for mode in MODES if modes & mode for rival in MODES if _RIVALS[mode] & rival})
    for modes in range(16)
]

# The numbers of the things that are no objects.
WORLD, LIBRARIES, FILES, CLOCK, PROPERTIES, STANDARD = RESERVED = range(6)
# A step that writes this commutes with none. Steps READ it, a move of the clock writes PART of it, and a call
# that nobody awaits any more may only PEEK.
EVERYTHING: Location = WORLD, None
NOW: Location = CLOCK, "now"
# All that installed packages keep, and all that has escaped to them.
LIBRARY_STATE: Location = LIBRARIES, None
HASH_SEED: Location = STANDARD, "hash seed"  # the first step that depends on it chooses it

# The actors that are no threads and no callbacks. Kills have numbers of their own.
TICK, DRIFT, OUTLAST, DAWDLE, STALL, LONG_STALL = CLOCK_ACTORS = 1, 2, 3, 4, 5, 6

# Two of the things that the main search leaves out.
MORE_STALLS, MORE_RANDOM = "long or repeated stalls", "other numbers from random"
THREAD_IDS = "<the ids of threads>"  # counts as a racy site once the scenario has asked for one
FILE_TIMES = "<the times of files>"  # and so does this, once it has looked at one
IN_LIBRARIES = "<installed packages>"  # the site to which all the races of their code are put down

# What else is known about a step.
FREE = 1  # no thread was running on, so another could have been chosen without a pre-emption
ON_LOOP = 2  # an event loop took it
CALL = 4  # it answered a tool call, or let the answer arrive
RETRY = 8  # it looked again at something that it had been waiting to see change
CONTENDED = 16  # its place in the order matters for a reason that footprints do not show
SPLIT = 32  # it was ended at one of the interpreter's switch points, in the midst of code without hooks
YIELDS = 64  # it was a sweeper's, and was ended so that a process could start
BUSY = 128  # some event loop had a callback under way or ready


def conflict(one: Footprint, other: Footprint) -> bool:
    """Whether two steps of one execution can fail to commute."""
    if len(other) < len(one):
        one, other = other, one
    return any(CONFLICTS[modes] & other.get(location, 0) for location, modes in one.items())


class Point(NamedTuple):
    """One of the interpreter's own switch points, in code without hooks."""

    number: int  # how many a step has passed, with this one
    choices: int  # how many the step had made by then
    place: int  # a hash of where it is in the code


class Step(NamedTuple):
    """What one actor did between two points at which another could have run."""

    actor: int
    options: Costs
    context: int  # a hash of the scheduler's own state before the step
    named: int  # how many objects had numbers before it
    choices: list[int]  # the option that each `choose` took
    widths: list[int]  # and how many it had
    footprint: Footprint
    after: list[int]  # the steps of other actors without which it could not exist
    guard: Location | None  # the lock, or the like, that had to be available
    opened: list[Location]  # the guards that it made available
    flags: int
    line: Line | None  # where the user's code stood when it began
    points: Sequence[Point] = ()  # at which it could be split. The last of them ended it, if one did

    @property
    def split_at(self) -> int:
        """The number of the point that ended it, or 0."""
        return self.points[-1].number if self.flags & SPLIT else 0

    @property
    def is_contended(self) -> bool:
        """Whether it may conflict with more than its footprint shows, as other options of a choice may."""
        return bool(self.flags & CONTENDED or self.widths)


# An execution keeps its steps as lists, which are quicker to fill and to send. These are their positions.
CHOICES, FOOTPRINT, AFTER, FLAGS, OPTIONS = map(
    Step._fields.index, ("choices", "footprint", "after", "flags", "options")
)


def moves(actor: int, choices: list[int] | tuple[int, ...]) -> list[int]:
    """A step as a plan spells it: the actor, and then each choice as a negative number."""
    return [actor, *(~choice for choice in choices)]


# Where a value from before the scenario is kept: a module's name, a variable's, and perhaps an attribute's.
Holder: TypeAlias = tuple[str, ...]
# These stand in place of a module's name. The inputs are the scenario's, and the arguments its caller's.
FIXTURES, INPUTS, ARGUMENTS, LIBRARY = "<fixtures>", "<inputs>", "<arguments>", "<library>"
FOLDER: Holder = ("<folder>", "tmp_path")
ENVIRONMENT: Holder = ("os", "environ")
Route: TypeAlias = tuple[str, ...]  # from a value to one of its parts


class Difference(NamedTuple):
    """How a value follows the hash seed."""

    # To its parts that are in a set's order, with their members. None if that is not all.
    routes: dict[Route, list[str]] | None
    walked_at: list[Line]  # where the preamble walks sets
    is_certain: bool = True  # or else it only holds members of a set whose walk could not be repeated


Inherited: TypeAlias = dict[Holder, Difference]


class Preamble(NamedTuple):
    """How much to run again of what ran before a scenario began."""

    modules: tuple[str, ...]
    has_real_walks: bool = False  # so that `Repeated.places` is needed
    parameters: bool = False
    fixtures: bool = False  # and the caller
    turns_libraries: bool = False  # the sets that libraries keep for themselves begin one member later
    life: int = 0  # if it is not 0, the time, the pid and all that is drawn are those of this later life
    rounds: bool = False  # go on past this test or check, to all that are made at its place


class Fingerprint(NamedTuple):
    digest: bytes  # of all of a value but the following
    orders: dict[Route, tuple[list[str], bool]]  # the parts with a set's members, and whether in its order


class Repeated(NamedTuple):
    """What a preamble did when it was run again."""

    fingerprints: dict[Holder, Fingerprint]
    own_parts: dict[
        Holder, Fingerprint
    ]  # the same without libraries' objects, if those have walked sets or for a later life
    places: dict[Holder, set[int]]  # of the texts in each value that was made again
    walks: set[Stack]  # in the statements and fixtures that came to their end
    walked_at: list[Line]  # and in all
    failed: list[Line]
    cut: list[Line]  # where each statement or function begins that did not come to its end
    rounds: list[bytes]  # a digest of what each of those tests or checks is given, sorted
    has_arrived: bool  # at the real check
    has_arrived_by_import: bool  # from a script's own statement


@dataclass
class Job:
    """One execution to run. Past the end of its plan, it takes the first option everywhere."""

    plan: list[int] = field(default_factory=list)
    racy: frozenset[str] = frozenset()  # the sites at which threads can switch, besides synchronisation
    is_thorough: bool = False  # steps can be split, and threads can be held up for the whole `stall=`
    splits: dict[int, int] = field(default_factory=dict)  # by step: the number of the point that ends it
    relaxed: bool = False  # callbacks that stem from different events may overtake each other
    by_blocks: bool = False  # the plan has a step only for each free switch, and nothing is pre-empted
    postponed: Collection[int] = ()  # past the plan, these actors wait while others can run
    loosely: bool = False  # the plan is only a preference among the actors that can run
    turns: list[Turn] | None = None  # a saved schedule, in place of the plan
    orders: tuple[int, ...] = ()  # and the choices that the orders of its sets take, which are not saved
    seed: int | None = None  # of random priorities, in place of the plan
    changes: tuple[int, ...] = ()  # the points at which the running actor's priority drops, by their count
    chances: int = 0  # for a kill or a move of the clock, that an execution can expect to have
    bound: int | None = None  # on the pre-emptions that those priorities may cause
    tell: str | None = None  # stop where this property fails, and give the trace
    reversal: Reversal | None = None  # in place of the plan, to see whether it fails in that order too
    shows: tuple[int, ...] = ()  # the numbers of accesses that the trace is not to leave out
    dies_at: int | None = None  # the step that is known to end the interpreter
    death: tuple[str, Line | None] = ("", None)  # and how, and where
    rehearses_without: frozenset[int] | None = None  # run only a test's teardowns, and not these
    repeats: Preamble | None = None  # run this again in place of the scenario
    inherited: Inherited = field(default_factory=dict)  # what that has shown
    redrawn: Sequence[Holder] = ()  # and the variables to which a restart would give other values
    debugs: bool = False  # start the debugger where it fails


@dataclass
class Outcome:
    """How one execution went."""

    steps: list[Step] = field(default_factory=list)
    blocked: list[Step] = field(default_factory=list)  # the steps that were waiting for a guard at the end
    racy: set[str] = field(default_factory=set)  # the sites whose accesses raced
    left_out: set[str] = field(default_factory=set)  # what only the thorough search would try in it
    points: int = 0  # at which a thread could have been interrupted, if the scheduler counts them
    chances: int = 0  # as in `Job`, and likewise
    work: int = 0  # the sites and points that it passed and the calls that it made, as a measure of its cost
    is_threaded: bool = False
    has_unlisted_points: bool = False  # some step had too many to list
    kinds: list[str] = field(default_factory=list)  # the class of each numbered object
    found: dict[str, int] = field(default_factory=dict)  # properties that failed or were reached, and when
    ended: bool = False  # it came to a proper end, where `@at_end` was judged
    whole: bool = False  # nothing cut it short
    irreducible: bool = False  # who could run depended on more than guards, as on fairness
    may_move_clock_early: bool = False  # time could pass while something else could happen
    is_timed: bool = False  # time could pass during a call
    killers: list[int] = field(default_factory=list)  # the actors that are kills
    orphans: list[int] = field(default_factory=list)  # and those that are calls whose callers gave up
    leaves_timers: bool = False  # it ended while a daemon was asleep
    reads_clock_late: bool = False  # the clock was read after a call was made
    assumed: list[str] = field(default_factory=list)
    orders: list[tuple[int, int]] = field(default_factory=list)  # each choice for a set, and its width
    stopped: str | None = None  # the limit on steps that it hit
    whereabouts: str = ""  # of its threads at that time
    halted: str | None = None  # the limit of the machine that it hit, which ends the search
    skip: Skip | None = None
    removals: list[tuple[int, int]] = field(default_factory=list)  # by teardown: see `Board.removed`
    teardown: int = 0  # the number of the test's teardown that it ended in
    refusal: str | None = None
    failure: str | None = None  # a traceback of mcheck's own
    modules: list[str] = field(default_factory=list)  # that it had to import
    files: list[str] = field(default_factory=list)  # that it needs rewritten
    plan: list[int] | None = None  # all that is known of an execution whose interpreter died
    death: str = ""
    line: Line | None = None  # where it died or was ended
    repeated: Repeated | None = None  # after a job that `repeats`
    told: PropertyResult | None = None
    account: Account | None = None  # of an execution that was told
    parting: tuple[int, str] | None = None  # where it left a saved schedule, and why
    departure: str = ""  # what the last step of its plan was, for a report on the branching

    @property
    def effort(self) -> float:
        """What it cost, in empty executions. Unlike its time, that is the same on every machine."""
        return 1 + self.work / _WORK_OF_AN_EXECUTION


def other_orders(job: Job, outcome: Outcome) -> Iterator[Job]:
    """The jobs that take another option at one of the choices for sets that this job left open."""
    taken = [option for option, _ in outcome.orders]
    for at in range(len(job.orders), len(taken)):
        yield from (replace(job, orders=(*taken[:at], other)) for other in range(1, outcome.orders[at][1]))
