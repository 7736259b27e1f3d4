"""Accesses that have no plain read or write in the source, and loops whose progress has none."""

# ruff: noqa: SIM115
import collections
import contextlib
import enum
import io
import json
import os
import shutil
import sqlite3

from mcheck import Scenario, at_end, process


class St(enum.Enum):
    A = 1
    B = 2


def noop():
    return 1


hook = noop


class K:
    state = St.A


class Reg(collections.UserDict):
    def put(self, k, v):
        self.data[k] = v


class Open:
    def ok(self):
        return True


class Closed:
    def ok(self):
        return False


class MinKeyGet(Scenario, violates="fine"):
    def __init__(self):
        self.load = {"a": 0, "b": 1}

    @process
    def a(self):
        self.r = min(("a", "b"), key=self.load.get)

    @process
    def b(self):
        self.load["a"] = 5

    @at_end
    def fine(self):
        return self.r == "a"


class FilterContains(Scenario, violates="fine"):
    def __init__(self):
        self.d = set()

    @process
    def a(self):
        self.r = list(filter(self.d.__contains__, ["a"]))

    @process
    def b(self):
        self.d.add("a")

    @at_end
    def fine(self):
        return self.r == []


class JsonBuf(Scenario, violates="fine"):
    def __init__(self):
        self.b = io.StringIO()

    @process
    def a(self):
        json.dump(1, self.b)

    @process
    def b(self):
        json.dump(2, self.b)

    @at_end
    def fine(self):
        return self.b.getvalue() == "12"


class LastRowId(Scenario, violates="fine"):
    def __init__(self):
        self.c = sqlite3.connect("x.db", check_same_thread=False, isolation_level=None)
        self.c.execute("create table t(id integer primary key,v)")
        self.cur = self.c.cursor()

    @process
    def a(self):
        self.cur.execute("insert into t(v) values(1)")
        self.r = self.cur.lastrowid

    @process
    def b(self):
        self.cur.execute("insert into t(v) values(2)")

    @at_end
    def fine(self):
        return self.c.execute("select v from t where id=?", (self.r,)).fetchone() == (1,)


class DbSize(Scenario, violates="fine"):
    def __init__(self):
        self.c = sqlite3.connect("x.db", check_same_thread=False, isolation_level=None)
        self.c.execute("create table t(id integer primary key,v)")
        self.cur = self.c.cursor()

    @process
    def a(self):
        shutil.copy("x.db", "bak.db")

    @process
    def b(self):
        self.c.execute("insert into t(v) values(1)")

    @at_end
    def fine(self):
        return sqlite3.connect("bak.db").execute("select count(*) from t").fetchone() == (0,)


class NestedUnpack(Scenario, violates="fine"):
    def __init__(self):
        self.rows = [[0, 0]]

    @process
    def a(self):
        for a, _ in self.rows:
            self.r = a

    @process
    def b(self):
        self.rows[0][0] = 1

    @at_end
    def fine(self):
        return self.r == 0


class OkFetchLoop(Scenario):
    def __init__(self):
        self.c = sqlite3.connect("x.db", check_same_thread=False, isolation_level=None)
        self.c.execute("create table t(id integer primary key,v)")
        self.cur = self.c.cursor()
        self.c.execute("insert into t(v) values(1),(1),(1),(1)")

    @process
    def a(self):
        cur = self.c.execute("select v from t")
        while cur.fetchone():
            pass

    @process
    def b(self):
        pass


class GlobalHook(Scenario, violates="no_exceptions"):
    @process
    def a(self):
        if hook is not None:
            hook()

    @process
    def b(self):
        global hook
        hook = None


class InTx(Scenario, violates="fine"):
    def __init__(self):
        self.c = sqlite3.connect("x.db", check_same_thread=False, isolation_level=None)
        self.c.execute("create table t(id integer primary key,v)")
        self.cur = self.c.cursor()

    @process
    def a(self):
        self.r = self.c.in_transaction

    @process
    def b(self):
        self.c.execute("begin")

    @at_end
    def fine(self):
        return not self.r


class UserDictLen(Scenario, violates="fine"):
    def __init__(self):
        self.u = Reg()

    @process
    def a(self):
        self.r = len(self.u)

    @process
    def b(self):
        self.u.put(1, 1)

    @at_end
    def fine(self):
        return self.r == 0


class ExitCb(Scenario, violates="fine"):
    def __init__(self):
        self.l = {1}

    @process
    def a(self):
        self.r = len(self.l)

    @process
    def b(self):
        with contextlib.ExitStack() as s:
            s.callback(self.l.discard, 1)

    @at_end
    def fine(self):
        return self.r == 1


class ClassSwap(Scenario, violates="no_exceptions"):
    def __init__(self):
        self.o = Open()

    @process
    def a(self):
        assert self.o.ok()

    @process
    def b(self):
        self.o.__class__ = Closed


class MapGet(Scenario, violates="fine"):
    def __init__(self):
        self.d = {"a": 0}

    @process
    def a(self):
        self.r = list(map(self.d.get, ["a"]))

    @process
    def b(self):
        self.d["a"] = 5

    @at_end
    def fine(self):
        return self.r == [0]


class ClassEnum(Scenario, violates="no_exceptions"):
    @process
    def a(self):
        K.state = St.B
        assert K.state is St.B

    @process
    def b(self):
        K.state = St.A


class PrintBuf(Scenario, violates="fine"):
    def __init__(self):
        self.b = io.StringIO()

    @process
    def a(self):
        print("a", file=self.b)

    @process
    def b(self):
        print("b", file=self.b)

    @at_end
    def fine(self):
        return self.b.getvalue() == "a\nb\n"


class ConnClose(Scenario, violates="no_exceptions"):
    def __init__(self):
        self.c = sqlite3.connect("x.db", check_same_thread=False, isolation_level=None)
        self.c.execute("create table t(id integer primary key,v)")
        self.cur = self.c.cursor()

    @process
    def a(self):
        self.c.execute("select 1")

    @process
    def b(self):
        self.c.close()


class FileSeek(Scenario, violates="no_exceptions"):
    def __init__(self):
        open("l", "w").write("abcd")
        self.f = os.open("l", os.O_RDONLY)

    @process
    def a(self):
        os.lseek(self.f, 0, 0)
        assert os.read(self.f, 1) == b"a"

    @process
    def b(self):
        os.lseek(self.f, 2, 0)


class ChainDict(Scenario, violates="fine"):
    def __init__(self):
        self.base = {}
        self.u = collections.ChainMap({}, self.base)

    @process
    def a(self):
        self.r = dict(self.u)

    @process
    def b(self):
        self.base[1] = 1

    @at_end
    def fine(self):
        return self.r == {}


class CursorTwo(Scenario, violates="no_exceptions"):
    def __init__(self):
        self.c = sqlite3.connect("x.db", check_same_thread=False)
        self.cur = self.c.cursor()

    @process(me=(1, 2))
    def p(self, me):
        self.cur.execute("select ?", (me,))
        assert self.cur.fetchone() == (me,)


class OkChunks(Scenario):
    def __init__(self):
        with open("f", "wb") as f:
            f.write(bytes(100000))

    @process
    def p(self):
        fd = os.open("f", os.O_RDONLY)
        while os.read(fd, 4096):
            pass


class Rollback2(Scenario, violates="fine"):
    def __init__(self):
        self.c = sqlite3.connect("x.db", check_same_thread=False)
        self.c.execute("create table t(v)")

    @process
    def a(self):
        self.c.execute("insert into t values(1)")
        self.c.commit()

    @process
    def b(self):
        self.c.rollback()

    @at_end
    def fine(self):
        return self.c.execute("select count(*) from t").fetchone() == (1,)
