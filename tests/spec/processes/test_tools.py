"""What crosses a tool call, how calls fail, and what can be a tool."""

import itertools
import sqlite3
import threading

import pydantic
import pytest

import mcheck
from mcheck import ModelError, Protocol, action, at_end, invariant, process, sometimes, tool


class Shelf:
    def __init__(self):
        self.items = {"b": [1], "a": [2]}
        self.lock = threading.Lock()

    def get(self, key):
        with self.lock:
            return self.items[key]

    def put(self, key, value):
        self.items[key] = value

    def walk(self):
        yield from self.items

    def __len__(self):
        return len(self.items)


def events(log):
    return [(event.text, event.outcome) for step in log for event in step.events]


def test_arguments_and_results_cross_by_value_and_dicts_keep_their_order():
    class Copies(Protocol):
        def __init__(self):
            self.shelf = tool(Shelf())
            self.seen = None

        @process
        def worker(self):
            mine = self.shelf.get("b")
            mine.append(5)
            self.shelf.put("c", mine)
            mine.append(6)
            self.seen = list(self.shelf.walk()), len(self.shelf)

        @at_end
        def unshared(self):
            assert self.shelf.items == {"b": [1], "a": [2], "c": [1, 5]}
            assert self.seen == (["b", "a", "c"], 3)

    assert mcheck.verify(Copies).verdict == "holds"


def test_attributes_and_operators_are_calls():
    class Uses(Protocol):
        def __init__(self):
            self.shelf, self.table = tool(Shelf()), tool({})

        @process
        def worker(self):
            self.shelf.items = {}
            self.table["k"] = self.shelf.items
            assert "k" in self.table
            assert list(self.table.keys()) == ["k"]
            try:
                self.shelf.get("z")
            except KeyError:
                del self.table["k"]

    assert mcheck.verify(Uses).depth == 7
    assert events(mcheck.run(Uses, ["worker"] * 7).log) == [
        ("items = {}", "None"),
        ("items", "{}"),
        ("['k'] = {}", "None"),
        ("__contains__('k')", "True"),
        ("keys()", "{'k': None}"),
        ("get('z')", "raises KeyError: 'z'"),
        ("del ['k']", "None"),
    ]


def test_in_init_and_in_a_property_a_tool_is_the_object():
    class Direct(Protocol):
        def __init__(self):
            self.shelf = tool(Shelf(), failures=1)
            self.shelf.get("a").append(3)

        @invariant
        def same(self):
            assert isinstance(self.shelf, Shelf)
            assert self.shelf.get("a") is self.shelf.items["a"]
            assert (self.shelf.get("a"), len(self.shelf), hasattr(self.shelf, "nothing")) == (
                [2, 3],
                2,
                False,
            )

    assert mcheck.verify(Direct).verdict == "holds"


class Payment(Protocol):
    def __init__(self, failures=1):
        self.charges = tool([], failures=failures, error=ConnectionError)

    @process
    def pay(self):
        while True:
            try:
                return self.charges.append(10)
            except ConnectionError:
                continue

    @invariant
    def once(self):
        return len(self.charges) <= 1


def test_a_lost_reply_makes_a_retry_charge_twice():
    first, second = mcheck.verify(Payment)["once"].trace.steps
    assert (first.events[0].fault, first.events[0].outcome) == (
        True,
        "raises ConnectionError after taking effect",
    )
    assert first.source.text == "return self.charges.append(10)"
    assert not second.events[0].fault
    assert mcheck.verify(Payment, {"failures": 0})


def test_failures_are_a_budget_for_the_path():
    class Bounded(Payment):
        once = invariant(lambda self: len(self.charges) <= 3)
        thrice = sometimes(lambda self: len(self.charges) == 3)

    assert mcheck.verify(Bounded, {"failures": 2}).verdict == "holds"


def test_in_an_action_a_call_can_fail_but_does_not_end_the_step():
    class Atomic(Payment):
        pay = once = None

        @action(budget=1)
        def both(self):
            self.charges.append(1)
            self.charges.append(2)

        whole = invariant(lambda self: len(self.charges) in (0, 2))

    result = mcheck.verify(Atomic, keep_going=True)
    assert (result["whole"].verdict, result["no_exceptions"].verdict) == ("holds", "violated")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tool(Shelf), "Give it an instance"),
        (lambda: tool(tool([])), "a tool already"),
        (lambda: tool([], failures=-1), "failures=-1"),
        (lambda: tool([], error="timeout"), "Give an exception class"),
        (lambda: [tool(shelf) for shelf in [Shelf()] * 2], "two tools of one object"),
    ],
)
def test_a_wrong_tool_is_refused(make, message):
    class Wrong(Protocol):
        def __init__(self):
            self.made = make()

    with pytest.raises(ModelError, match=message):
        mcheck.verify(Wrong)


class Account(pydantic.BaseModel):
    balance: int = 0

    def deposit(self, amount):
        self.balance += amount


def test_a_pydantic_model_is_a_tool():
    class Bank(Protocol):
        def __init__(self, atomic=True):
            self.account = tool(Account())
            self.atomic = atomic

        @process(me="AB")
        def client(self, me):
            if self.atomic:
                self.account.deposit(1)
            else:
                self.account.balance += 1

        total = at_end(lambda self: self.account.model_dump() == {"balance": 2})

    assert mcheck.verify(Bank).verdict == "holds"
    assert mcheck.verify(Bank, {"atomic": False})["total"].verdict == "violated"


class Rooms:
    def __init__(self, **settings):
        self.db = sqlite3.connect(":memory:", **settings)
        self.db.row_factory = sqlite3.Row
        self.cursor = self.db.cursor()
        self.db.executescript(
            """
            PRAGMA foreign_keys = ON;
            CREATE TABLE guest (name TEXT PRIMARY KEY, since DATE);
            CREATE TABLE booking (id INTEGER PRIMARY KEY AUTOINCREMENT, guest REFERENCES guest, price);
            CREATE TABLE audit (what);
            CREATE TRIGGER noted AFTER INSERT ON booking BEGIN INSERT INTO audit VALUES (new.guest); END;
            INSERT INTO guest VALUES ('A', '2020-01-01'), ('B', '2021-01-01');
            """
        )

    def do(self, sql):
        try:
            return self.cursor.execute(sql).fetchall()
        except sqlite3.Error as error:
            return str(error)

    def dump(self):
        tables = ("guest", "booking", "audit")
        rows = [[tuple(row) for row in self.do(f"SELECT rowid, * FROM {name}")] for name in tables]
        return repr((rows, self.db.in_transaction))


SCRIPTS = {
    "A": ["INSERT INTO booking (guest, price) VALUES ('A', 1)", "COMMIT", "DELETE FROM booking"],
    "B": [
        "INSERT INTO booking (guest, price) VALUES ('B', 1.0)",
        "DELETE FROM guest WHERE name = 'A'",
        "ROLLBACK",
    ],
}


@pytest.mark.parametrize("isolation_level", ["", None])
def test_a_sqlite_tool_ends_as_a_real_database_does(isolation_level):
    ends = set()
    for order in set(itertools.permutations("AAABBB")):
        rooms, left = Rooms(isolation_level=isolation_level), {me: iter(sql) for me, sql in SCRIPTS.items()}
        for me in order:
            rooms.do(next(left[me]))
        ends.add(rooms.dump())
        rooms.db.close()

    class Desk(Protocol):
        def __init__(self):
            self.rooms = tool(Rooms(isolation_level=isolation_level))

        @process(me="AB")
        def clerk(self, me):
            for sql in SCRIPTS[me]:
                self.rooms.do(sql)

        no_other_end = at_end(lambda self: self.rooms.dump() in ends)

    for number, end in enumerate(ends):
        setattr(Desk, f"end{number}", sometimes(lambda self, end=end: self.rooms.dump() == end))
    assert len(ends) > 2
    assert mcheck.verify(Desk).verdict == "holds"


def test_a_sqlite_race_is_confirmed_on_the_real_connection():
    class Desk(Protocol):
        def __init__(self):
            self.rooms = tool(Rooms(detect_types=sqlite3.PARSE_COLNAMES))

        @process(me="AB")
        def clerk(self, me):
            if not self.rooms.do('SELECT count(*) AS "n [x]" FROM booking')[0]["n"]:
                self.rooms.do(f"INSERT INTO booking (guest) VALUES ('{me}')")

        one = invariant(lambda self: len(self.rooms.do("SELECT * FROM booking")) <= 1)

    assert len(mcheck.verify(Desk)["one"].trace.steps) == 4


def test_a_database_in_a_file_is_refused(tmp_path):
    path = str(tmp_path / "real.db")

    class OnDisk(Protocol):
        def __init__(self):
            self.db = tool(sqlite3.connect(path))

    with pytest.raises(ModelError, match=":memory:"):
        mcheck.verify(OnDisk)


def test_a_cursor_cannot_cross_a_call():
    class Bare(Protocol):
        def __init__(self):
            self.db = tool(sqlite3.connect(":memory:"))

        worker = process(lambda self: self.db.execute("SELECT 1").fetchall())

    with pytest.raises(ModelError, match="return the rows"):
        mcheck.verify(Bare)
