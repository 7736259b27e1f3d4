"""Which calls reach beyond the state, and whose fault such a call is."""

from __future__ import annotations

import gc
import sys
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from mcheck._engines.graph.tracking.trials import LibraryCall
from mcheck._runtime.errors import AS_A_SCENARIO, Refusal
from mcheck._runtime.execution import Run
from mcheck._runtime.origins import REPORTERS, author, is_forwarding, package_of, trusted_packages
from mcheck._runtime.places import step_frames, user_line
from mcheck._values import recipes, thaw
from mcheck._values.external.ownership import is_shared_generator


class Impurity(NamedTuple):
    deed: str
    advice: str
    writes: bool = False  # it only changes the world, which `__init__` may do
    trustable: bool = False  # a trusted package may do it

    @property
    def way_out(self) -> str:
        has_scenario = self in (CLOCK, RANDOM, UUID, THREAD, LOOP, FILE, PROCESS)
        return f"{self.advice} {AS_A_SCENARIO}" if has_scenario else self.advice


CLOCK = Impurity(
    "reads the clock",
    "Keep time in the state, as a counter that an action advances, and pass it to the code that needs it.",
    trustable=True,
)
RANDOM = Impurity(
    "draws a random value",
    "Use choose() so that every outcome is explored, or keep a random.Random(seed) in the state.",
    trustable=True,
)
UUID = Impurity("makes a uuid", "Number things with a counter that is kept in the state.", trustable=True)
NETWORK = Impurity("uses the network", "Model the other side as an object in the state, or as a tool().")
THREAD = Impurity("starts a thread", "Write that work as an @action or a @process, and mcheck schedules it.")
LOOP = Impurity("starts an event loop", "Await that code in an async @process, and mcheck runs the loop.")
PROGRAM = Impurity("runs another program", "Model its possible results with choose().")
INPUT = Impurity("reads input", "Model the possible answers with choose().")
FILE = Impurity("writes to the file system", "Keep the contents in the state, in a dict for example.", True)
PROCESS = Impurity("changes the environment", "Keep that setting in the state instead.", True)


def _table(*rows: tuple[Impurity, str, str]) -> dict[tuple[str, str], Impurity]:
    return {(owner, name): impurity for impurity, owner, names in rows for name in names.split()}


CLOCKS = (
    "time time_ns monotonic monotonic_ns perf_counter perf_counter_ns process_time process_time_ns "
    "thread_time thread_time_ns clock_gettime clock_gettime_ns"
)
_BUILT_IN = _table(
    (CLOCK, "time", CLOCKS),
    (CLOCK, "datetime", "now utcnow today"),
    (CLOCK, "os", "times"),
    (RANDOM, "os", "urandom getrandom"),
    (RANDOM, "random", "random getrandbits"),
    (UUID, "uuid_utils", "uuid1 uuid4 uuid6 uuid7"),
    (NETWORK, "socket", "connect connect_ex bind accept send sendall sendto recv recv_into recvfrom"),
    (NETWORK, "socket", "getaddrinfo gethostbyname gethostbyaddr"),
    (THREAD, "thread", "start_new_thread start_new start_joinable_thread"),
    (PROGRAM, "os", "system fork forkpty execv execve posix_spawn posix_spawnp kill killpg"),
    (INPUT, "builtins", "input"),
    (INPUT, "stdin", "read readline readlines"),
    (FILE, "os", "mkdir rmdir remove unlink rename replace link symlink truncate chmod utime"),
    (FILE, "file", "write writelines truncate"),
    (PROCESS, "os", "putenv unsetenv chdir umask"),
)
BUILT_IN_NAMES = frozenset(name for _, name in _BUILT_IN)
IN_PYTHON = _table(
    (UUID, "uuid", "uuid1 uuid4 uuid6 uuid7 uuid8"),
    (NETWORK, "socket", "socket.__init__ create_connection getaddrinfo"),
    (THREAD, "threading", "Thread.start"),
    (THREAD, "concurrent.futures.thread", "ThreadPoolExecutor.submit"),
    (LOOP, "asyncio.events", "new_event_loop"),
    (PROGRAM, "subprocess", "Popen.__init__"),
    (PROGRAM, "multiprocessing.process", "BaseProcess.start"),
    (INPUT, "getpass", "unix_getpass win_getpass fallback_getpass"),
    (FILE, "tempfile", "mkstemp mkdtemp TemporaryFile NamedTemporaryFile"),
    (PROCESS, "os", "_Environ.__setitem__ _Environ.__delitem__"),
)
_MODULES = {"posix": "os", "nt": "os", "_uuid_utils": "uuid_utils"}

_PRINTERS = frozenset({"rich", "tqdm", "icecream", "traceback", "ipykernel", "_pytest", "colorama"})
_WAITERS = frozenset({"queue", "threading"})  # they read the clock for timeouts, and no other thread runs


def _owner(function: Any) -> str:
    holder = getattr(function, "__self__", None)
    if holder is None or isinstance(holder, ModuleType):
        module = (getattr(holder, "__name__", None) or function.__module__ or "").rpartition(".")[2]
        return _MODULES.get(module) or module.lstrip("_")
    if is_shared_generator(holder):
        return "random"
    if holder is sys.stdin or holder is getattr(sys.stdin, "buffer", None):
        return "stdin"
    for cls in (holder if isinstance(holder, type) else type(holder)).__mro__:
        if cls.__module__ in ("datetime", "_socket"):
            return cls.__module__.lstrip("_")
        if cls.__module__ == "_io" and isinstance(getattr(holder, "name", None), str):
            streams = (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
            printing = any(holder is s or holder is getattr(s, "buffer", None) for s in streams)
            return "" if printing else "file"
    return ""


def built_in_impurity(function: Any) -> tuple[Impurity, str] | None:
    """What is wrong with calling a function that is written in C, and its name."""
    name = getattr(function, "__name__", None)
    if name not in BUILT_IN_NAMES:
        return None
    owner = _owner(function)
    impurity = _BUILT_IN.get((owner, name))
    return (impurity, f"{owner}.{name}".removeprefix("builtins.")) if impurity else None


def _is_the_collectors(frame: FrameType) -> bool:
    """The garbage collector calls others' code in the middle of any step."""
    code = frame.f_code
    return code.co_qualname.endswith((".__del__", "finalize.__call__")) or any(
        getattr(callback, "__code__", None) is code for callback in gc.callbacks
    )


def judge(run: Run, impurity: Impurity, name: str, caller: FrameType | None) -> Refusal | None:
    """The refusal for an impure call from this frame, unless it is none of the user's doing."""
    if impurity.writes and run.mode == "init":
        return None
    if caller is None or (impurity is CLOCK and package_of(caller) in _WAITERS):
        return None
    entry = None  # the library function that the user's code called
    blamed = installed = False
    for frame in step_frames(caller):
        whose, package = author(frame.f_code, frame.f_globals), package_of(frame)
        if (whose != "user" and package in REPORTERS) or _is_the_collectors(frame):
            return None
        if any(frame.f_globals is vars(module) for module in (thaw, recipes)) and not blamed:
            return None  # unpickling a generator seeds it, and then sets its state
        if is_forwarding(frame):
            pass
        elif whose == "mcheck" and not (blamed or installed or type(run) is LibraryCall):
            return None
        elif whose in ("user", "mcheck"):
            blamed = True
        elif not blamed:
            if package in _PRINTERS or (impurity.trustable and package in trusted_packages):
                return None
            entry, installed = frame, installed or whose == "installed"
    if entry:
        called = f"{entry.f_globals.get('__name__')}.{entry.f_code.co_qualname}"
        called = called.replace("random.Random.", "random.").removesuffix(".__init__")
        name = called if package_of(entry) == name.partition(".")[0] else f"{name}, through {called}"
    return Refusal(f"{impurity.deed} ({name}). {impurity.way_out}", user_line(caller))
