"""The cross-examination on real objects, with the fixes for single kinds of value switched off."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from reference import load

import mcheck
from mcheck import Protocol, action, choose, invariant, process, require, tool
from mcheck._engines.graph.audit import patches
from mcheck._engines.graph.search import search
from mcheck._engines.graph.steps import evaluator
from mcheck._real import model
from mcheck._values import freeze, recipes, sqlite

REGRESSIONS = Path(__file__).parents[2] / "regressions"


@pytest.fixture
def careless(monkeypatch):
    """Copy as pickle does, and watch nothing that it loses."""
    for name in ("_iterator", "_array", "_error"):
        monkeypatch.setattr(recipes, name, lambda obj: None)
    monkeypatch.setattr(recipes, "_added_attributes", lambda obj, state: ())
    monkeypatch.setattr(freeze.Freezer, "_keys", lambda self, keys, container: self._all(keys))
    monkeypatch.setattr(
        freeze.Freezer,
        "_function",
        lambda self, function: (
            self._closure(function) if function.__closure__ else self.codec.constant(function)
        ),
    )
    monkeypatch.setattr(sqlite, "_tuning", lambda connection: {})
    monkeypatch.setattr(sqlite, "_edition", lambda connection: connection.total_changes)
    monkeypatch.setattr(patches, "_only_reading", lambda *_: sqlite3.SQLITE_OK)
    monkeypatch.setattr(evaluator.Tracked, "skipped_a_choice", False)


def what_the_examination_says(cls):
    try:
        result = mcheck.verify(cls)
    except mcheck.ModelError as refusal:
        return str(refusal)
    assert result.verdict == "violated"
    return "\n".join(result.notes)


@pytest.mark.parametrize(
    "target",
    [
        "array_views::Snapshot",
        "closure_identity::Duplicate",
        "lost_in_copy::DequeCursor",
        "lost_in_copy::Sealed",
        "lost_in_copy::Currency",
        "lost_in_copy::Rehashed",
        "sqlite_settings::Blob",
        "sqlite_settings::CaseSensitive",
        "sqlite_settings::Limited",
    ],
)
def test_it_alone_keeps_a_loss_from_passing_and_shows_both_sides(careless, target):
    file, name = target.split("::")
    said = what_the_examination_says(getattr(load(REGRESSIONS / f"{file}.py"), name))
    assert "on real objects:" in said and "in the search:" in said


def overdraws(path):
    def sql(text):
        with closing(sqlite3.connect(path)) as db, db:
            return db.execute(text).fetchall()

    class Overdraws(Protocol):
        def __init__(self):
            self.done = False
            sql("DROP TABLE IF EXISTS account")
            sql("CREATE TABLE account AS SELECT 10 AS balance")

        @action
        def withdraw(self):
            sql("UPDATE account SET balance = -5")

        @invariant
        def solvent(self):
            return sql("SELECT balance FROM account")[0][0] >= 0

    return Overdraws


def test_a_write_to_a_sqlite_file_is_refused(tmp_path):
    with pytest.raises(mcheck.ModelError, match="writes to the SQLite file"):
        mcheck.verify(overdraws(tmp_path / "bank.db"))


def test_it_alone_sees_a_write_to_a_sqlite_file(careless, tmp_path):
    assert "on real objects: Overdraws.solvent is false" in what_the_examination_says(
        overdraws(tmp_path / "bank.db")
    )


def test_a_cache_around_choose_is_refused():
    cachetools = pytest.importorskip("cachetools")
    ask = cachetools.cached(cache={})(lambda prompt: choose(["yes", "no"]))

    class Ask(Protocol):
        def __init__(self):
            self.answer = None

        @action
        def go(self):
            self.answer = ask("ship it?")

    with pytest.raises(mcheck.ModelError, match="cached"):
        mcheck.verify(Ask)


def test_an_object_of_a_trusted_package_is_watched():
    pytest.importorskip("mcheck.langgraph")
    seen = pytest.importorskip("langchain_core.stores").InMemoryStore()

    class Webhook(Protocol):
        @action
        def receive(self):
            seen.mset([("order", True)])

    with pytest.raises(mcheck.ModelError, match="seen"):
        mcheck.verify(Webhook)


class Grid(Protocol):
    def __init__(self, side=2):
        self.side, self.x, self.y = side, 0, 0

    @action
    def right(self):
        require(self.x < self.side)
        self.x += 1

    @action
    def up(self):
        require(self.y < self.side)
        self.y += 1


def test_assumed_says_how_much_was_covered():
    assert "every transition (12)" in mcheck.verify(Grid).assumed[-1]
    assert " of 20,200 transitions" in mcheck.verify(Grid, {"side": 100}).assumed[-1]


def test_a_process_that_is_one_step_or_takes_a_real_lock_is_pointed_out():
    import threading

    class Coarse(Protocol):
        def __init__(self):
            self.lock, self.count, self.log = threading.Lock(), 0, tool([])

        @process(n=range(2))
        def worker(self, n):
            with self.lock:
                self.count += 1

        @process
        def logger(self):
            self.log.append(1)
            self.log.append(2)

    assumed = "\n".join(mcheck.verify(Coarse).assumed)
    assert "worker runs as one step" in assumed and "logger" not in assumed
    assert "the real lock in" in assumed


def test_an_endless_counter_stops_the_search_and_a_far_bound_does_not(monkeypatch):
    monkeypatch.setattr(search, "PATIENCE_SECONDS", 0)

    class Counter(Protocol):
        def __init__(self, side=None):
            self.side, self.n = side, 0

        @action
        def tick(self):
            require(self.side is None or self.n < self.side**2)
            self.n += 1

    assert "n seems to grow without bound" in mcheck.verify(Counter).stopped
    assert mcheck.verify(Counter, {"side": 100}).states == 10_001


def test_unwinding_a_process_logs_and_prints_nothing(caplog, capsys):
    import logging

    class Noisy(Protocol):
        def __init__(self):
            self.log = tool([])

        @process
        def work(self):
            try:
                self.log.append(1)
                self.log.append(2)
            except BaseException:
                logging.exception("failed")
                print("failed")
                raise

    assert mcheck.verify(Noisy)
    assert (caplog.records, capsys.readouterr().out) == ([], "")


def test_objects_that_were_changed_by_being_described_take_no_further_step():
    class Buffered:
        def __init__(self, flushed=0):
            self.flushed, self.buffered = flushed, 0

        def flush(self):
            self.flushed, self.buffered = self.flushed + self.buffered, 0
            return self.flushed

    mcheck.capture(Buffered, save=Buffered.flush, restore=Buffered)

    class Writes(Protocol):
        def __init__(self):
            self.file, self.turn, self.seen = Buffered(), 0, 0

        @action
        def write(self):
            require(self.turn < 2)
            self.turn, self.seen = self.turn + 1, self.file.buffered
            self.file.buffered += 1

    assert "on real objects: seen is 1" in what_the_examination_says(Writes)


def test_one_set_of_objects_serves_a_whole_path(tmp_path, monkeypatch):
    log, start = tmp_path / "starts", model.Model.start

    def noted(self, run):
        with log.open("a") as file:  # the observer is another process
            file.write(".")
        return start(self, run)

    class Line(Protocol):
        def __init__(self):
            self.log = tool([])

        @process
        def work(self):
            for turn in range(20):
                self.log.append(turn)

        @invariant
        def short(self):
            return len(self.log) <= 20

    monkeypatch.setattr(model.Model, "start", noted)
    assert "every transition" in mcheck.verify(Line).assumed[-1]
    assert len(log.read_text()) < 5
