"""What a SQLite connection holds beside its rows, and databases that outlast one."""

import sqlite3

from mcheck import Protocol, action, invariant, process, require, tool


class Shop:
    def __init__(self):
        self.db = sqlite3.connect(":memory:", check_same_thread=False)
        self.db.executescript("""
            PRAGMA foreign_keys = ON;
            CREATE TABLE users (id INTEGER PRIMARY KEY);
            CREATE TABLE orders (id INTEGER PRIMARY KEY, user REFERENCES users);
            CREATE TABLE items (user REFERENCES users, ord REFERENCES orders ON DELETE CASCADE);
            INSERT INTO users VALUES (1); INSERT INTO orders VALUES (1, 1);""")

    def add_user(self):
        self.db.execute("INSERT INTO users VALUES (2)")

    def commit(self):
        self.db.commit()


class Orders(Protocol):
    def __init__(self):
        self.shop = tool(Shop())

    @process
    def clerk(self):
        self.shop.add_user()
        self.shop.commit()

    @invariant
    def fine(self):
        return True


class _Database(Protocol):
    def __init__(self):
        self.db = sqlite3.connect(":memory:", isolation_level=None)
        self.db.execute("CREATE TABLE t AS SELECT x'00' AS data")

    @invariant
    def untouched(self):
        return self.db.execute("SELECT data, 'a' LIKE 'A' FROM t").fetchall() == [(b"\0", 1)]


class Blob(_Database):
    @action
    def write(self):
        with self.db.blobopen("t", "data", 1) as blob:
            blob.write(b"x")


class CaseSensitive(_Database):
    @action
    def tune(self):
        self.db.execute("PRAGMA case_sensitive_like = ON")


class Limited(_Database):
    @action
    def tune(self):
        self.db.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 1)

    @action
    def ask(self):
        require(self.db.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER) == 1)
        self.db.execute("SELECT ?, ?", (1, 2)).fetchall()


def read_only(kind, *_):
    return sqlite3.SQLITE_DENY if kind == sqlite3.SQLITE_UPDATE else sqlite3.SQLITE_OK


class Authorised(_Database):
    @action
    def lock(self):
        self.db.set_authorizer(read_only)

    @action
    def touch(self):
        self.db.execute("UPDATE t SET data = data")


class AuthorisedAtOnce(_Database):
    def __init__(self):
        super().__init__()
        self.db.set_authorizer(read_only)


class Shared(Protocol):
    def __init__(self):
        self.db = sqlite3.connect("file:both?mode=memory&cache=shared", uri=True)  # refused


EXPECTED = {
    "Orders": {"verdict": "holds", "reference": False},
    "Blob": {"untouched": {"verdict": "violated", "steps": 1}, "reference": False},
    "CaseSensitive": {"untouched": {"verdict": "violated", "steps": 1}, "reference": False},
    "Limited": {"no_exceptions": {"verdict": "violated", "steps": 2}, "reference": False},
    "Authorised": {"refused": ["set_authorizer()"]},
    "AuthorisedAtOnce": {"refused": ["authorizer"]},
    "Shared": {"refused": ["other connections share"]},
}
