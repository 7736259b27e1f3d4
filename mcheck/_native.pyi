"""The search core. It knows integers only: slots, value numbers, steps and groups.

A *vector* is a state as `bytes`: one native uint32 value number for each slot, in slot order. A
vector may be shorter than the number of slots; the missing ones hold 0. Stored states are named by
their *index*. Indices and numbers depend on thread timing, so every choice the core makes (which
witness, which parent, which lasso, which member of an orbit) goes by *content hash*: the sum, modulo
2**64, of the hashes of a state's non-zero values.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType, FrameType
from typing import Any, Final, Literal, Protocol, TypeAlias, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Result = TypeVar("_Result")

VERSION: Final[str]

def intercept(function: Callable[..., Any], handler: Callable[..., Any] | None, /) -> Any:
    """Make every call of a built-in function call `handler(original, *args, **keywords)`, or with None, stop.

    For a method, give it bound to any instance. `original` is bound to the receiver of each call. The
    result is the handler that this one replaces.
    """

def is_in_sample(runs: int, /) -> bool:
    """Whether a rule's run with this number is tested even though nothing in it is in doubt."""

def other_orders(
    runs: int,
    spent: int,
    states: int,
    widest: int,
    is_sensitive: bool,
    is_sampled: bool,
    is_new: bool,
    spares_nothing: bool,
    /,
) -> tuple[int, int, int, bool]:
    """The orders to try after the reverse, by the policy in `native/sampling.h`, which explains each term.

    Gives the two ends of their range, what to add to `spent`, and whether to reverse only some collections.
    """

EVERY_ORDER: int  # collections of up to this size are tried in every order
MOST_JOINT_ORDERS_IN_PYTHON: int  # of the dicts that one run walks

def count_orders(widest: int, /) -> int:
    """How many variants there are, the recorded one included, for collections of up to this size."""

def permutation(size: int, variant: int, /) -> tuple[int, ...]:
    """Variant 0 is the identity and 1 the reversal; small sizes then go through every other order."""

def unintercepted(function: Callable[..., Any], /) -> Callable[..., Any]:
    """A built-in function or bound method as it is without any handler."""

def announce(hook: Callable[..., Any], site: Any, function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Call `hook(site, function, args, keywords or None)`, and then the function, with no frame in between.

    Unless the hook gives None, what it gives is called last, with the result or, after an error, with None.
    """

def defined_in(module: object, name: str, /) -> Callable[..., Any] | None:
    """The function that a module written in C defines under a name, whatever that name is now bound to."""

def watch_equality(cls: type, watcher: object, /) -> None:
    """Have `watcher.compare(one, other, operator)` and `watcher.hash(one)` answer for a class's instances.

    It may be a built-in one. Its `__eq__` and `__hash__` stay as they are. The latest watcher serves all.
    """

def unwatch_equality() -> None:
    """Release every class that is watched."""

def change_class(obj: object, subclass: type, /) -> None:
    """Move an object to a subclass of its class, which must have `__slots__ = ()`, or back."""

def listen_to_sqlite(connection: object, listener: Callable[..., int | None], /) -> None:
    """Have SQLite call `listener(event, *values)` for all that it does to files, for the rest of the process.

    `connection` is any open `sqlite3.Connection`. The events are in native/python/sqlite.c.
    """

def abandon_sqlite_file(address: int, has_log: bool, /) -> None:
    """Free all the locks on a file that the listener was told of, and that is still open."""

def restrict_files(folder: bytes, /) -> None:
    """Have Landlock forbid this thread, and all that it starts, to change files outside a folder."""

def filter_calls(first: int, stop: int, channel: int, /) -> int:
    """Have seccomp suspend each system call that may be harmful, and give the descriptor that reports them.

    That includes every use of a descriptor in `range(first, stop)`. The socket `channel` can still send.
    """

def call_name(number: int, /) -> str:
    """The name of a system call that the filter suspends, or "number N" for a rare one."""

def signal_thread(process: int, thread: int, number: int, /) -> None:
    """Send a signal to one thread of another process."""

def die_with_parent() -> None:
    """Have the kernel kill this process when its parent ends."""

def note_faults(slot: int, /) -> None:
    """At a segmentation fault, store its address in the word at `slot`, and then call the earlier handler."""

def watch_sets(
    holders: list[Any], note: Callable[[Any, Any, int], None] | None, muted: dict[int, Any], builtins: Any, /
) -> None:
    """Call `note(subject, frame, site)` at each walk of a set of several members, and at each `hash`.

    `site` is a number for the instruction. One in `muted` is passed over. If it has a set there, that gets
    the subject's texts, and None for any other part whose hash may follow the seed. `holders` has the classes
    of sets, lists and built-in functions, and the slot wrappers from which new classes would copy the real
    methods.
    """

def arrange_sets(
    arrange: Callable[[Any, Any], Any] | None, methods: bool = False, /
) -> Callable[[Any, Any], Any] | None:
    """From now on, `arrange(set, its real iterator)` gives the iterator for each such walk.

    With `methods`, it also decides for `pop`, `extend` and `fromkeys`. Gives the earlier function.
    """

def hash_by_age(holders: list[Any], method_type: type, /) -> None:
    """Make objects on the fresh heap hash by when they were first hashed, and not by address. For good."""

def fresh_heap() -> None:
    """Put every small object from now on in a heap of its own, and keep to one core. For good, so call it
    only in a fork.
    """

def new_epoch() -> int:
    """Begin another epoch of the fresh heap, and give its number."""

def epoch_of(obj: object, /) -> int:
    """When an object was made, or 0 if before the first epoch."""

def stop_recycling() -> None:
    """Keep Python from making new lists and dicts out of dead ones. For good."""

def start_numbering(
    classify: Callable[[Any], tuple[int, bool, int]],
    origins: list[tuple[type, int]],
    escaped: set[int],
    function_type: type,
    method_type: type,
    frame_type: type,
    generator_frames: dict[type, str],
    /,
) -> None:
    """Call this before the functions below.

    `classify` gives the nature of a class or a built-in function, whether its instances have a dict, and
    their size. `origins` gets the class and the epoch of each object that is numbered, and `escaped` the
    numbers of those that a library may hold. `generator_frames` names each kind's attribute for its frame.
    """

def number_of(obj: object, /) -> int:
    """An object's number, which unlike its address is never used twice. A module has that of its dict."""

def known_number(obj: object, /) -> int | None:
    """The same if it has been given one, and otherwise None."""

def changed_digests(digests: dict[int, int | None], /) -> dict[int, int | None]:
    """For numbered objects: each digest that is not as given. It is None for one that cannot be compared."""

def dict_of(obj: object, /) -> dict[str, Any]:
    """An object's `__dict__`, which from now on has the object's number."""

def ignore(obj: object, only_members: bool = False, /) -> None:
    """Keep snapshots away from an object, or only from the objects that it holds."""

def is_ignored(obj: object, /) -> bool: ...
def escape(root: object, is_changed: bool = False, /) -> set[int]:
    """Note that a library may hold all that `root` leads to, and give the numbers for which that is news.

    The walk stops at objects that have escaped before, but not at a root that `is_changed` since then.
    """

class Snapshot:
    """The state of all that some code can reach. It keeps those objects alive."""

    def __new__(cls, is_interruptible: bool, is_foreign: bool, /) -> Snapshot:
        """With `is_interruptible`, a change that was undone between two switch points counts too.

        A snapshot becomes *foreign* when it meets an extension's object or grows too large. It then stops,
        and lets its roots escape.
        """
    def add(self, root: object, /) -> None: ...
    def add_frame(self, frame: FrameType, /) -> None:
        """Add the globals that a frame's code names, and the stack of a generator."""
    def footprint(self) -> tuple[dict[Any, int], set[int], bool, bool]:
        """What was read and written, what has escaped, whether a library may hold any of it, and whether
        the snapshot is foreign.
        """

def start_following(
    listener: object,
    role: Callable[[CodeType, dict[str, Any]], int],
    by_file: Mapping[str, int],
    instructions: bytes,
    no_trace: Callable[..., None],
    /,
) -> None:
    """Say whom the profile function in `native/scenario/profile.c` tells of calls, and asks about code.

    `instructions` has 1 for each opcode that calls and 2 for each that imports. `no_trace` is a trace
    function that does nothing.
    """

def follow_thread(reports_points: bool, /) -> None:
    """Set that function on this thread. With `reports_points` it tells of the interpreter's switch points."""

def calls_followed() -> int:
    """How many calls of Python functions it has seen."""

def observe(snapshot: Snapshot | None, frame: FrameType | None, wants_next_point: bool = False, /) -> None:
    """Give it the snapshot of the call that is running, and the frame of whose return it is to tell.

    With `wants_next_point` it also tells of the call's next switch point, even if it reports no others.
    """

def forget_role(code: CodeType, /) -> None:
    """Have it ask about some code again."""

def generator_of(frame: FrameType, /) -> Any:
    """The generator or the coroutine that a frame belongs to, or None."""

def quietly(function: _Function, /) -> _Function:
    """The same function, whose calls are hidden from the profile function and so take less time."""

def call_followed(function: Callable[[], _Result], /) -> _Result:
    """Call a function in sight of the profile function, even from inside a quiet one."""

def take_shortcuts(
    hooks: object,
    keeper: object,
    kinds: Mapping[type, int],
    operators: Mapping[str, object],
    in_place_operators: Mapping[str, object],
    built_ins: dict[str, Any],
    /,
) -> None:
    """Put the functions of `native/scenario/shortcuts.c` in front of some of the hooks. For good.

    In place of a function, `operators` has True for `in` and False for `not in`.
    """

def each(site: str | None, iterator: Iterator[Any], source: object, /) -> Iterator[Any]:
    """Iterate, and take each step to use `source`. That is the iterator, unless it is a container's own."""

def is_plain(value: object, /) -> bool:
    """Whether it is an atom, or a small tuple or a slice of plain values."""

def is_walked_in_c(value: object, /) -> bool:
    """Whether it is an exact container, or a view or an iterator that leads to nothing but those."""

# Kinds of step.
ACTION: Final[int]  # has successors
STATE: Final[int]  # a predicate that `check` evaluates in every state
END: Final[int]  # a predicate that `expand` evaluates in end states
EDGE: Final[int]  # a predicate that `expand` evaluates on every edge, before renaming
LABEL: Final[int]  # a predicate that only `label` and `holds` evaluate

# Flags of an action.
OPTIONAL: Final[int]  # does not keep a state from being an end state, nor hold back idle actions
IDLE: Final[int]  # evaluated only where no action without flags is enabled

# Flags of any step, and of a STATE predicate.
ASKED: Final[int]  # the search leaves it alone, and only `edge_label`, `image` and `holds` evaluate it
LIMITING: Final[int]  # a state in which it is false is stored and checked, but has no moves and is no end

RAISED: Final[int]  # group 0: the witness of this group has an action with a raising branch

# The writes of a branch are flat (slot, value, slot, value, ...); None is a branch that raised. An
# action is enabled if a branch raises or changes the state. Each branch of an enabled action that
# does not raise is an edge, and is counted as a transition if it changes the state. The core numbers
# branches by how much they add to the content hash, with those that raise last. A False is no
# branch, but says that those after it are optional: they alone do not make the action one that has to happen.
_Branches: TypeAlias = Sequence[Sequence[int] | Literal[False] | None]
_Stop: TypeAlias = Literal["states", "memory", "poll"]
# A path is (state, step, state, step, ..., state).
_Path: TypeAlias = list[int]

# The virtual machine's names for things, in the order of their numbers. native/vm/ explains each.
TYPES: Final[list[str]]
OPERATORS: Final[list[str]]
OPERATIONS: Final[list[str]]
QUESTIONS: Final[list[str]]
LOOKUPS: Final[list[str]]
ENDINGS: Final[list[str]]
BUILTINS: Final[list[str]]

# One of the machine's values: the integer n is 2n + 1, and a constant is twice its number.
_Reference: TypeAlias = int
# Why the machine left a run to Python: the text, the user's file and line, and whether order mattered.
_Reason: TypeAlias = tuple[str, str | None, int, bool]
_Lesson: TypeAlias = tuple[Sequence[int] | None, _Branches | bool, Sequence[int]]

class _Model(Protocol):
    """Called on the thread that called the core, while no other thread of the core is running.

    These may call `add_slot`, `add_value`, `add_step`, `refine`, `forget` and `stats`. An exception
    ends the core's call and is passed on, with the store left readable.
    """

    def learn(self, step: int, state: bytes, before: bytes | None, /) -> _Lesson:
        """Run a step that fell off its tree, and give (reads, outcome, tags).

        Reads are distinct slots, `~slot` for one of `before`; their values are those of the vectors.
        They need not agree in order with earlier paths: the core adds a test, where the walk fell
        off, for each one not tested on the way there. None means that the outcome is used for this
        state and not recorded. Steps added during the call are evaluated on this state too. Misses
        of one state come in a row, with the same `bytes` object where possible.
        """
    def vouch(self, step: int, state: bytes, before: bytes | None, /) -> _Lesson:
        """Run a translated step in Python, for the core to compare with what the machine gives."""
    def fell_back(self, step: int, reason: _Reason, /) -> None:
        """The machine gave up on a run, so `learn` comes next."""
    def disagreed(self, step: int, /) -> None:
        """The machine and `vouch` gave different outcomes. This has to raise."""
    def rename(self, slot: int, value: int, a: int, b: int, /) -> tuple[int, int]:
        """The (slot, value) that this one becomes when identities a and b are swapped; never value 0."""
    def poll(self) -> bool:
        """Called about ten times a second during long calls. True stops the call."""

class _Oracle(Protocol):
    """Tells the machine what it cannot work out. Each answer is kept for good."""

    @property
    def absent(self) -> object:
        """Stands for the value of an empty slot."""
    def ask(self, question: int, a: Any, b: Any, /) -> _Reference: ...
    def rebuild(self, type_: int, cls: Any, items: tuple[Any, ...], extra: Any, /) -> Any:
        """The Python object for a container that the machine made."""
    def refuse_closure(self) -> _Reference:
        """The refusal for a function that the machine made, which has no Python object."""

class Stopped(Exception):
    """`poll` stopped a call that has no other way to say so."""

_Liveness = tuple[Literal["holds", "ends", "loops", "repeats", "late"], int | None, _Path, int | None, int]

class Core:
    def __init__(
        self,
        model: _Model | None,
        *,
        threads: int = 1,
        symmetry: Sequence[int] = (),
        constant_hash: bool = False,
    ) -> None:
        """`symmetry` gives the size of each set of identities, which are numbered across the sets.

        A core with no model can only number slots and values. `constant_hash`
        sends every state to one bucket of the store, for tests.
        """

    # The model grows through these.
    def add_slot(self) -> int:
        """A slot with the one value 0, which it holds in every existing state and no renaming moves."""
    def add_value(self, slot: int, content_hash: int, roles: Sequence[tuple[int, int]] = (), /) -> int:
        """The slot's next value number.

        `roles` has (identity, hash) for each identity that the slot's key or this value mentions.
        The hash describes the identity's part in it, and is the same after any renaming.
        """
    def add_step(self, kind: int, flags: int = 0, group: int = -1, /) -> int:
        """A predicate that is false in a state makes that state a witness for its group, if it has one."""
    def refine(self, tag: int, slot: int, /) -> None:
        """Make every path learned so far with this tag also require that `slot` (or `~slot`) holds 0."""
    def forget(self, step: int, /) -> None:
        """Drop a step's tree and free it."""
    def retire(self, group: int, /) -> None:
        """Stop evaluating a group's predicates."""
    def limit(self, states: int, memory: int, /) -> None:
        """Bound the number of states and the bytes that the core may hold; 0 is no bound."""

    # Breadth-first search: add, seal, then check, expand, seal until a level is empty.
    def add(self, state: bytes, /) -> int:
        """Put a state's canonical form in the open level unless it is stored, and give its index."""
    def add_all(self, vectors: bytes, size: int, /) -> None:
        """`add` each of some vectors of `size` bytes that are joined together."""
    def seal(self) -> int:
        """Close the open level, make it the current one, and give its size."""
    def check(self, start: int = 0, stop: int = ..., /) -> _Stop | None:
        """Evaluate STATE predicates over the current level.

        A level may be done in pieces, by their positions in it and in any order. They must not overlap, and
        what they find is recorded when all are done.
        """
    def expand(self, start: int = 0, stop: int = ..., /) -> _Stop | None:
        """Put the new successors of the current level in the open level. Pieces are as for `check`.

        "states" means that more states exist than the limit. A level that stops records no witness,
        transition, end state or fired action, and the search cannot go on.
        """
    def witness(self, group: int, /) -> int | None:
        """Of the states in the first level with a witness for the group, the one with the least hash.

        For an EDGE predicate it is the state that the edge leaves.
        """
    def levels(self) -> list[int]:
        """The size of each sealed level. Indices run through them in order."""
    def stats(self) -> dict[str, int]:
        """states (the open level's too), transitions, end_states, cut, memory (bytes), state_bits, nodes.

        walked, reordered, rebuilt and moved have a bit for each attribute, by its number modulo 64.
        """
    def fired(self) -> list[bool]:
        """For each step, whether it was enabled in some expanded state."""

    # Single states. A vector need not be stored or canonical.
    def state(self, index: int, /) -> bytes: ...
    def content_hash(self, state: bytes, /) -> int: ...
    def canonical(self, state: bytes, /) -> bytes: ...
    def find(self, state: bytes, /) -> int | None:
        """The index of the state's canonical form."""
    def successors(self, state: bytes, /) -> list[tuple[int, int, bytes | None]]:
        """(step, branch, successor) for each branch of each enabled action, unrenamed; None if raising."""
    def required(self, state: bytes, /) -> list[tuple[int, int, bytes | None]]:
        """The same, without optional actions and branches, and without actions that only those enable."""
    def holds(self, step: int, state: bytes, before: bytes | None = None, /) -> bool: ...
    def parent(self, level: int, state: bytes, /) -> int | None:
        """Of the level's states with an edge to this canonical state, the one with the least hash."""

    # The graph. Edges are derived from the learned paths on demand; the search stores none.
    def build_graph(self, levels: int, order: Sequence[int], /) -> None:
        """Derive the edges among the first `levels` levels, with each state's sorted by step, then hash.

        `order` lists every action in the order wanted. Edges that leave those levels are dropped.
        """
    def edges(self) -> tuple[bytes, bytes, bytes, bytes]:
        """Offsets (uint64), targets (uint32), steps (uint32), and a byte for each state: 1 if an end."""
    def traps(self) -> list[int]:
        """A nearest state of each part that `required` moves go round in for ever, and never leave."""
    def label(self, step: int, /) -> bytes:
        """A byte for each state of the graph: 1 where the predicate is true."""
    def edge_ends(self) -> tuple[bytes, bytes]:
        """Each edge's source and target (uint32) in no order, and a byte for each state: 1 if an end.

        An edge that leaves the graph leads to 2**32 - 1.
        """
    def edge_label(self, step: int, /) -> bytes:
        """A byte for each edge of `edge_ends`: 1 if it changes the state and satisfies the predicate."""
    def image(self, step: int, slot: int, /) -> bytes:
        """The value (uint32) that an action gives a slot in each state; 2**32 - 1 if it does more."""
    def accepts(
        self,
        formulas: tuple[tuple[int, int, int, bytes | None, bool], ...],
        rest: int,
        cases: Sequence[int],
        anywhere: bool,
        finite: bool,
        shown: bool,
        fairness: bytes,
        leaders: bytes | None,
        /,
    ) -> _Liveness:
        """Whether a fair path satisfies `rest` and one of some cases. The answer is like `eventually`'s.

        Each formula is (connective, left, right, label, truth), as in native/formula.h, and is known by its
        position. A case is three of them: p or eventually(p), for the state from which the path stays in
        the second for ever, and a condition (native/liveness.h). With `anywhere`, `rest` may begin in any
        state. With `finite`, a beginning that satisfies them is enough. The path is empty unless `shown`.
        Raises OverflowError if `rest` is too large for an automaton.
        """
    def eventually(
        self,
        goal: bytes,
        after: bytes | None,
        fairness: bytes,
        counted: bytes | None,
        within: int,
        leaders: bytes | None = None,
        /,
    ) -> _Liveness:
        """Whether `goal` follows every state of `after` (None: level 0): (why, worst, path, loop, start).

        `fairness` has a byte for each step: 0 none, 1 weak, 2 strong. `counted` has a byte for each
        step, or is None for no bound. In the states reached without passing a goal, the first found
        of these is the answer: "ends", an end state; "repeats", a cycle with a counted step, fair
        or not; "loops", a fair cycle; "late", a path with more than `within` counted steps, cut
        just after the step that is one too many. `worst` is the most counted steps on any path to a
        goal, for "late" and a bounded "holds". The path begins in level 0. `start` is the position,
        counted in states, from which the goal is owed; `loop` is the position of the earlier state
        that the last one equals. `leaders` has, for each step, the one that stands for its fairness group.
        """

    # Random walks store nothing.
    def walk(
        self, initial: Sequence[bytes], seed: int, runs: int, depth: int, /
    ) -> tuple[int, int, tuple[int, int, list[tuple[int, int]]] | None]:
        """Walk, without renaming, until a live group has a witness or `poll` says stop.

        Gives (runs made, steps taken, finding). A finding is (group, position in `initial`, the
        (step, branch) pairs taken); for RAISED and EDGE groups it ends with the offending one. It
        updates `fired` and `end_states`.
        """

    # Batches are packed states with a header that describes their packing, for disks and other cores.
    def dump(self, start: int, stop: int, /) -> bytes: ...
    def absorb(self, batch: bytes, translation: Sequence[tuple[int, Sequence[int]]], /) -> _Stop | None:
        """Add a batch of canonical states to the open level, in order. A malformed one is a ValueError.

        `translation` gives, for each of the sender's slots, ours and our number for each of its values.
        """
    def partition(self, rank: int, count: int, /) -> None:
        """Make `expand` keep only the successors that `owner` gives to `rank`, and queue the others."""
    def owner(self, state: bytes, /) -> int:
        """The rank that a canonical state belongs to, which follows from its content hash."""
    def outbox(self, rank: int, /) -> bytes:
        """Take the batch queued for a rank."""

    # The virtual machine runs translated steps in place of `learn`, on any thread.
    def attach(self, oracle: _Oracle, records: bool, every_order: bool, /) -> None:
        """Start the machine. Unless it `records`, none of its runs becomes a path of a tree."""
    def constant(
        self,
        type_: int,
        flags: int,
        mode: int,
        cls: _Reference,
        extra: _Reference,
        handle: object,
        items: Sequence[_Reference],
        length: int,
        /,
    ) -> _Reference:
        """Make a permanent value. The arguments are the fields of `Object` in native/vm/value.h."""
    def set_class(self, type_: int, cls: _Reference, /) -> None:
        """Name the Python class of one of the machine's own types."""
    def code(
        self,
        instructions: Sequence[int],
        operands: Sequence[int],
        initial: Sequence[_Reference],
        names: _Reference,
        positional: int,
        positional_only: int,
        flags: int,
        file: str | None,
        /,
    ) -> _Reference:
        """Make the code of a function. The arguments are the fields of `Code` in native/vm/code.h."""
    def add_attribute(self, header: int, splits: bool, ordered: bool, mark: int, agent: _Reference, /) -> int:
        """Number an attribute, given its first slot, its bit in notes on order, and its agent if any."""
    def add_item(self, attribute: int, slot: int, key: _Reference, /) -> None:
        """Say which slot holds a key of an attribute that splits."""
    def translate(self, step: int, routine: int, function: _Reference, arguments: _Reference, /) -> None:
        """Run a step as this call from now on. Steps with one `routine` are vouched for and timed as one."""
    def spending(self, routine: int, /) -> tuple[int, int, float, bytes]:
        """Its runs, paths and seconds, and a byte for each slot: 1 if a recorded path read it."""
    def enumerate(
        self, function: _Reference, base: bytes, script: Sequence[int], most: int, variant: int, /
    ) -> tuple[_Reason | None, tuple[int, bytes, bytes, bytes, bytes, bytes | None, int, int, int] | None]:
        """Run up to `most` branches of `__init__` from a script on, with sets in the order `variant`.

        Gives why it could not, or: the number of states; their vectors; their scripts, each after its
        length; the positions of those that ran new code; the scripts of branches that ran new code and
        were ruled out; the next script; a hash of all the states; the size of the largest set whose order
        was used; and the number of sets that were put in order.
        """
