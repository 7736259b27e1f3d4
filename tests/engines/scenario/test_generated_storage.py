"""Random programs on files, locks and SQLite. The search must find all that real processes do."""

import fcntl
import multiprocessing
import os
import random
import sqlite3
import tempfile
import time
from contextlib import ExitStack, chdir, closing
from pathlib import Path

import pytest
from generated_programs import OPTIMAL, outcomes, reduced, unreduced

from mcheck import Scenario, at_end, process
from mcheck._engines.scenario.world.kernel import world

SEEDS = range(int(os.environ.get("MCHECK_EXAMPLES", "1")))
NAMES = ["a", "d/a", "link/a", "d", "link", "b"]
OPERATIONS = {
    "files": [
        lambda name, *_: os.close(os.open(name, os.O_CREAT | os.O_EXCL)),
        lambda name, *_: os.close(os.open(name, os.O_WRONLY | os.O_TRUNC)),
        lambda name, *_: Path(name).read_text(),
        lambda name, *_: os.path.isfile(name) and os.path.getsize(name),
        lambda name, *_: os.lstat(name).st_nlink > 0,
        lambda name, *_: sorted(os.listdir(name)),
        lambda name, *_: os.mkdir(name),
        lambda name, *_: os.rmdir(name),
        lambda name, *_: os.remove(name),
        lambda name, *_: os.replace(name, "b"),
        lambda name, *_: os.replace("a", name),
        lambda name, *_: os.link("a", name),
        lambda name, *_: os.symlink("a", name),
        lambda name, *_: os.truncate(name, 1),
        lambda name, *_: os.listxattr(name) and None,
        lambda _, file, __: os.write(file, b"x"),
        lambda _, file, __: os.pread(file, 9, 0),
        lambda _, file, __: os.fstat(file).st_nlink,
    ],
    "locks": [
        lambda _, file, __: fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB),
        lambda _, file, __: fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB),
        lambda _, file, __: fcntl.flock(file, fcntl.LOCK_UN),
        lambda _, file, __: fcntl.lockf(file, fcntl.LOCK_EX),
        lambda _, file, __: fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1),
        lambda _, file, __: fcntl.lockf(file, fcntl.LOCK_UN, 1),
        lambda _, file, __: os.lockf(file, os.F_TEST, 0),
        lambda _, file, __: os.close(os.dup(file)),
        lambda _, file, __: os.write(file, b"x") and os.fstat(file).st_size,
    ],
    "DELETE": [
        lambda _, __, db, sql=sql: db.execute(sql).fetchall()
        for sql in (
            *("BEGIN", "BEGIN", "BEGIN IMMEDIATE", "COMMIT", "SELECT n FROM t", "SELECT n FROM t"),
            *("UPDATE t SET n = n + 1", "UPDATE t SET n = n * 3 RETURNING n", "CREATE TABLE u(n)"),
        )
    ],
}
OPERATIONS["WAL"] = OPERATIONS["DELETE"]


def prepare(kind):
    os.mkdir("d")
    os.symlink("d", "link")
    Path("a").write_text("abc")
    if kind.isupper():
        with closing(sqlite3.connect("db")) as db:
            db.executescript(f"PRAGMA journal_mode = {kind}; CREATE TABLE t(n); INSERT INTO t VALUES (1);")


def perform(kind, operations, pause=bool):
    seen = []
    with ExitStack() as stack:
        file = db = None
        if kind.isupper():
            db = stack.enter_context(closing(sqlite3.connect("db", isolation_level=None)))
        else:
            stack.callback(
                os.close, file := os.open("log" if kind == "locks" else "a", os.O_RDWR | os.O_CREAT)
            )
        for number, name in operations:
            pause()
            try:
                seen.append(OPERATIONS[kind][number](name, file, db))
            except (OSError, sqlite3.Error) as error:
                seen.append(getattr(error, "errno", None) or str(error))
        pause()
    return seen


class Storage(Scenario):
    def __init__(self, program=()):
        self.kind, self.parts = program
        self.seen = [None, None]
        prepare(self.kind)

    @process(me=(0, 1))
    def worker(self, me):
        try:
            self.seen[me] = perform(self.kind, self.parts[me])
        except OSError as error:
            self.seen[me] = error.errno

    @at_end
    def report(self):
        world.assumed.add(f"outcome {self.seen}")
        return True


def as_a_process(kind, operations):
    try:
        return perform(kind, operations, lambda: time.sleep(random.random() / 300))
    except OSError as error:
        return error.errno


def real_outcome(kind, parts):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        prepare(kind)
        context, answers = multiprocessing.get_context("fork"), []
        start = context.Barrier(len(parts))
        for part in parts:
            ours, theirs = context.Pipe()
            work = lambda part=part, theirs=theirs: (start.wait(), theirs.send(as_a_process(kind, part)))  # noqa: E731
            answers.append((context.Process(target=work), ours))
            answers[-1][0].start()
        return f"outcome {[(ours.recv(), child.join())[0] for child, ours in answers]}"


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", OPERATIONS)
def test_the_searches_agree_and_find_what_real_processes_do(kind, seed):
    rng = random.Random(seed)
    names, length = rng.sample(NAMES, 3), 3 if seed else 2  # the first seed runs on every push
    parts = [
        [(rng.randrange(len(OPERATIONS[kind])), rng.choice(names)) for _ in range(length)] for _ in range(2)
    ]
    searches = unreduced(1), reduced(1), reduced(None), OPTIMAL
    plain, bounded, unbounded, optimal = outcomes(Storage, (kind, parts), *searches)
    assert plain and plain == bounded and plain <= unbounded, parts
    assert {real_outcome(kind, parts) for _ in range(10)} <= unbounded, parts
    if optimal is None and kind != "files":
        pytest.skip("the optimal search declines to wait for a lock, so only the bounded one was compared")
    assert optimal == unbounded, parts
