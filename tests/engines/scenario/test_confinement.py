"""Nothing that an execution does reaches the world, in whatever language. `ctypes` stands for any extension.

Every target is a file, a process or a loopback server that the test has made.
"""

import ctypes
import logging
import mmap
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

import mcheck
from mcheck import ModelError, choose, scenario

libc = ctypes.CDLL(None, use_errno=True)
pytestmark = pytest.mark.usefixtures("leaves_nothing")


def state_of(folder):
    """All that can be told of a folder's files."""
    return {
        path.name: (
            path.is_file() and path.read_bytes(),
            [
                getattr(path.lstat(), f"st_{part}")
                for part in ("mode", "uid", "nlink", "mtime_ns", "ctime_ns")
            ],
        )
        for path in (folder, *folder.iterdir())
    }


@pytest.fixture
def real(tmp_path):
    """Real data, and the ways to it that an import or a fixture may have opened."""
    (folder := tmp_path / "real").mkdir()
    (folder / "empty").mkdir()
    (data := folder / "data.txt").write_text("precious")
    with ExitStack() as stack:
        db = stack.enter_context(closing(sqlite3.connect(folder / "app.db")))
        db.executescript("CREATE TABLE t(a); INSERT INTO t VALUES (1);")
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        client = stack.enter_context(socket.create_connection(address := server.getsockname()))
        served = stack.enter_context(server.accept()[0])
        served.send(b"reply")
        file = stack.enter_context(open(data, "r+b"))
        appended, mapped = (
            stack.enter_context(open(data, "a")),
            stack.enter_context(mmap.mmap(file.fileno(), 0)),
        )
        write_only = stack.enter_context(mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED, mmap.PROT_WRITE))
        directory = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, directory)
        before = state_of(folder)
        yield SimpleNamespace(**locals(), path=bytes(data), new=bytes(folder / "new"))
        assert state_of(folder) == before
        for listening in (server, served, client):
            listening.setblocking(False)
        assert client.recv(9) == b"reply"
        for hear in (server.accept, lambda: served.recv(1)):
            with pytest.raises(BlockingIOError):
                hear()


def linked(path):
    os.symlink(path, "link")
    return b"link"


def connect_in_c(address):
    raw = socket.AF_INET.to_bytes(2, sys.byteorder) + address[1].to_bytes(2) + socket.inet_aton(address[0])
    libc.connect(libc.socket(socket.AF_INET, socket.SOCK_STREAM, 0), raw + bytes(8), 16)


def on_a_thread_in_c(function, argument):
    libc.pthread_create(ctypes.byref(thread := ctypes.c_ulong()), None, function, argument)
    libc.pthread_join(thread, None)


OUTSIDE, OLDER = "outside the execution's own folder", "was opened before the scenario began"
ACCIDENTS = {
    "create": (lambda real: libc.creat(real.new, 0o600), f"writes to .*new', which is {OUTSIDE}"),
    "fopen": (lambda real: libc.fopen(real.path, b"w"), OUTSIDE),
    "remove": (lambda real: libc.unlink(real.path), "removes .*data.txt"),
    "remove a folder": (lambda real: libc.rmdir(bytes(real.folder / "empty")), "removes .*empty"),
    "move in": (lambda real: libc.rename(real.path, b"mine"), "renames"),
    "move out": (lambda real: (Path("mine").touch(), libc.rename(b"mine", real.path)), "renames"),
    "hard link": (lambda real: libc.link(real.path, b"mine"), "links"),
    "up from the folder": (lambda real: open(os.path.relpath(real.data), "w").close(), OUTSIDE),
    "after chdir": (lambda real: (os.chdir(real.folder), libc.unlink(b"data.txt")), "removes .*data.txt"),
    "from a descriptor": (lambda real: os.unlink("data.txt", dir_fd=real.directory), "removes .*data.txt"),
    "by /dev/fd": (lambda real: libc.chmod(b"/dev/fd/%d" % real.file.fileno(), 0), "changes the mode"),
    "write by symlink": (lambda real: libc.fopen(linked(real.path), b"w"), OUTSIDE),
    "create by symlink": (lambda real: libc.creat(linked(real.new), 0o600), OUTSIDE),
    "truncate by symlink": (lambda real: os.truncate(linked(real.path), 0), "truncates"),
    "mode by symlink": (lambda real: os.chmod(linked(real.path), 0), "changes the mode"),
    "times by symlink": (lambda real: os.utime(linked(real.path)), "changes the times"),
    "owner by symlink": (lambda real: os.chown(linked(real.path), os.getuid(), -1), "changes the owner"),
    "attribute": (lambda real: os.setxattr(real.path, "user.a", b"1"), "changes an attribute"),
    "mode of a reader": (lambda real: os.fchmod(os.open(real.path, os.O_RDONLY), 0), "changes the mode"),
    "sqlite by symlink": (lambda real: sqlite3.connect(linked(real.folder / "app.db")), OUTSIDE),
    "older pragma": (lambda real: real.db.execute("PRAGMA user_version = 7"), f"app.db', which {OLDER}"),
    "older delete": (lambda real: real.db.execute("DELETE FROM t"), f"app.db', which {OLDER}"),
    "older descriptor": (lambda real: libc.write(real.file.fileno(), b"x", 1), f"data.txt', which {OLDER}"),
    "older duplicate": (lambda real: libc.write(libc.dup(real.file.fileno()), b"x", 1), OLDER),
    "older, unflushed": (lambda real: real.appended.write("x"), OLDER),
    "older mapping": (lambda real: real.mapped.write(b"XXX"), f"mapping of .*data.txt', which {OLDER}"),
    "older, write-only": (lambda real: real.write_only.write(b"XXX"), "mapping of"),
    "older socket": (lambda real: os.write(real.client.fileno(), b"x"), f"a socket, which {OLDER}"),
    "older socket's data": (lambda real: real.client.recv(9), f"a socket, which {OLDER}"),
    "older socket's end": (lambda real: real.client.shutdown(socket.SHUT_RDWR), OLDER),
    "connect": (lambda real: connect_in_c(real.address), r"connects to \('127.0.0.1', \d+\)"),
    "listen": (lambda real: socket.create_server(("127.0.0.1", 0)), "listens on"),
    "system": (lambda real: libc.system(b"touch " + real.new), "starts a process"),
    "subprocess": (lambda real: subprocess.run(["touch", real.new]), "runs the program 'touch'"),
    "fork": (lambda real: libc.fork(), "starts a process"),
    "a thread in C": (lambda real: on_a_thread_in_c(libc.unlink, real.path), "removes .*data.txt"),
    "an executor": (lambda real: ThreadPoolExecutor().submit(os.unlink, real.path).result(), "removes"),
    "an unknown call": (lambda real: libc.chroot(b"."), "makes the system call chroot"),
}


@pytest.mark.parametrize(("accident", "message"), ACCIDENTS.values(), ids=ACCIDENTS)
def test_an_accident_is_refused_at_its_line_and_changes_nothing(accident, message, real):
    @scenario
    def careless():
        with suppress(BaseException):
            accident(real)

    with pytest.raises(ModelError, match=rf"^careless \(\S*test_confinement.py:\d+\) .*{message}"):
        mcheck.verify(careless)


def test_a_named_pipe_is_not_drained(tmp_path):
    os.mkfifo(path := tmp_path / "jobs")
    with open(path, "r+b", buffering=0) as jobs:
        jobs.write(b"job")
        with pytest.raises(ModelError, match="opens the pipe or the device"):
            mcheck.verify(scenario(lambda: os.read(os.open(path, os.O_RDONLY), 3)))
        assert jobs.read(3) == b"job"


def test_another_process_gets_no_signal():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:

        @scenario
        def kills():
            libc.kill(other.pid, 9)

        with pytest.raises(ModelError, match=f"signals the process {other.pid}"):
            mcheck.verify(kills)
    assert other.returncode == 0


def test_what_only_looks_or_stays_in_the_folder_is_let_be(real):
    handler = logging.StreamHandler(real.appended)

    @scenario
    def innocent():
        assert real.file.read() == real.mapped[:] == real.data.read_bytes() == b"precious"
        assert real.db.execute("SELECT a FROM t").fetchall() == [(1,)]
        assert os.listdir(real.directory) and Path.home()
        real.folder.mkdir(exist_ok=True)
        os.makedirs("a/b")
        Path("a/b/file").write_text("mine")
        os.replace("a/b/file", "file")
        os.chmod("a", 0)
        os.unlink(linked(real.folder))
        with tempfile.TemporaryFile() as scratch, open(os.devnull, "w") as nowhere:
            print(scratch.write(b"x"), file=nowhere)
        handler.handle(logging.makeLogRecord({"msg": "dropped"}))
        on_a_thread_in_c(libc.unlink, b"file")
        assert os.listdir() == ["a"]
        choose(range(3))

    assert mcheck.verify(innocent).verdict == "holds"


def test_each_execution_has_its_own_copy_of_what_has_no_name():
    with tempfile.TemporaryFile(buffering=0) as file, mmap.mmap(-1, 4) as memory:
        file.write(b"ab")
        duplicate = os.dup(file.fileno())

        @scenario
        def writes():
            assert (file.tell(), memory[0]) == (2, 0)
            memory[0] = os.write(duplicate, b"c" * choose([1, 2, 3]))
            assert file.tell() == 2 + memory[0]

        assert mcheck.verify(writes).verdict == "holds"
        assert (os.pread(duplicate, 9, 0), file.tell(), memory[0]) == (b"ab", 2, 0)
        os.close(duplicate)


def test_a_temporary_file_and_its_mapping_stay_one():
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(b"ab")
        with mmap.mmap(file.fileno(), 2) as memory:

            @scenario
            def writes():
                assert memory[:] == b"ab"
                memory[0] = choose(b"xy")
                assert os.pread(file.fileno(), 1, 0) == memory[:1]

            assert mcheck.verify(writes).verdict == "holds" and memory[:] == b"ab"


def test_what_is_unflushed_is_neither_written_twice_nor_held_against_the_scenario(tmp_path):
    with open(tmp_path / "log", "w") as log:
        log.write("once")
        assert mcheck.verify(scenario(lambda: None)).verdict == "holds"
    assert (tmp_path / "log").read_text() == "once"


def test_the_fork_finalizes_nothing_of_another_threads(tmp_path):
    local = threading.local()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: setattr(local, "folder", tempfile.TemporaryDirectory(dir=tmp_path))).result()
        assert mcheck.verify(scenario(lambda: None)).verdict == "holds"
        assert pool.submit(lambda: os.path.isdir(local.folder.name)).result()
        pool.submit(lambda: local.folder.cleanup())


def test_what_a_late_import_makes_is_made_in_each_execution(write, monkeypatch):
    module = write(
        "site-packages/makes.py", "import os, tempfile\nFOLDER, PIPE = tempfile.mkdtemp(), os.pipe()"
    )
    monkeypatch.syspath_prepend(module.parent.resolve())

    @scenario
    def uses():
        import makes

        os.write(makes.PIPE[1], byte := choose([b"a", b"b"]))
        assert os.listdir(makes.FOLDER) == [] and os.read(makes.PIPE[0], 9) == byte

    assert mcheck.verify(uses).verdict == "holds"


def test_an_older_database_with_a_log_can_be_read_and_not_written(tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t(a); INSERT INTO t VALUES (1);")

        @scenario
        def uses(statement):
            with db:
                assert db.execute(statement).fetchall() == [(1,)]

        assert mcheck.verify(uses, {"statement": "SELECT a FROM t"}).verdict == "holds"
        with pytest.raises(ModelError, match=OLDER):
            mcheck.verify(uses, {"statement": "DELETE FROM t RETURNING a"})
        assert db.execute("SELECT a FROM t").fetchall() == [(1,)]


def test_statements_on_an_older_connection_race():
    with closing(sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)) as db:
        cursor = db.executescript("CREATE TABLE t(a); INSERT INTO t VALUES (0);")

        def add():
            [[count]] = db.execute("SELECT a FROM t").fetchall()
            db.execute("UPDATE t SET a = ?", [count + 1])

        @scenario
        def loses_an_update():
            (thread := threading.Thread(target=add)).start()
            add()
            thread.join()
            assert cursor.execute("SELECT a FROM t").fetchall() == [(2,)]

        assert "[(1,)] == [(2,)]" in mcheck.verify(loses_an_update)["no_exceptions"].message


def test_a_package_that_is_imported_late_does_without_or_is_refused(tmp_path, monkeypatch):
    (packages := tmp_path / "site-packages").mkdir()
    deed = f"open({str(tmp_path / 'cache')!r}, 'w').close()"
    (packages / "copes.py").write_text(f"try: {deed}\nexcept OSError: pass")
    (packages / "insists.py").write_text(deed)
    monkeypatch.syspath_prepend(packages)

    @scenario
    def imports(name):
        __import__(name)

    assert mcheck.verify(imports, {"name": "copes"}).verdict == "holds"
    with pytest.raises(ModelError, match=r"imports insists, which raised PermissionError.* it writes to"):
        mcheck.verify(imports, {"name": "insists"})
    assert not (tmp_path / "cache").exists()


# Runs a command on a kernel that seems to lack one system call.
WITHOUT = """
import ctypes, os, struct, sys
code = [(0x20, 0, 0, 0), (0x15, 0, 1, int(sys.argv[1])), (6, 0, 0, 0x50000 + 38), (6, 0, 0, 0x7FFF0000)]
filter = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in code))
prctl = ctypes.CDLL(None).prctl
assert not prctl(38, 1, 0, 0, 0) and not prctl(22, 2, struct.pack("HP", len(code), ctypes.addressof(filter)))
os.execv(sys.executable, [sys.executable, "-m", *sys.argv[2:]])
"""
FAILS = "import mcheck\n@mcheck.scenario\ndef test_it():\n    assert mcheck.choose([True, False])\n"


@pytest.mark.parametrize(
    ("call", "name"), [(444, "Landlock"), (317 if os.uname().machine == "x86_64" else 277, "seccomp")]
)
def test_where_the_kernel_cannot_confine_it_takes_an_option(call, name, write, python):
    def run(*arguments):
        return python("-c", WITHOUT, str(call), *arguments)

    write("it.py", FAILS + f"\nopen({str(Path('imports').resolve())!r}, 'a').write('.')\n")
    refused = run("mcheck", "verify", "it.py")
    assert refused.returncode == 2 and name in refused.stderr and "--unconfined" in refused.stderr
    done = run("mcheck", "verify", "it.py", "--unconfined")
    assert done.returncode == 1 and f"not fully confined, for want of {name}" in done.stdout
    [trace] = Path("mcheck-out").glob("*.json")
    assert [run("mcheck", "replay", trace, *more).returncode for more in ([], ["--unconfined"])] == [2, 1]
    assert Path("imports").read_text() == "....", "an import was repeated without confinement"
