"""Operations on files and folders. A class holds, unless it says what it violates."""

import ctypes
import io
import logging
import os
import pickle
import shutil
import tempfile
import time
from pathlib import Path

from mcheck import Scenario, at_end, process

libc = ctypes.CDLL(None)


class Evicted(Scenario, violates="no_exceptions"):
    """Each subclass uses the file in another way, which passes unless the file is removed first."""

    def __init__(self):
        os.mkdir("cache")
        Path("cache/a").write_text("a")

    def use(self):
        for entry in os.scandir("cache"):
            entry.stat()

    @process
    def a_user(self):
        self.use()

    @process
    def b_evicter(self):
        os.remove("cache/a")


class EvictedBeforeAnUnlistedCall(Evicted, violates="no_exceptions"):
    def use(self):
        os.listxattr("cache/a")


class EvictedBeforeARawOpening(Evicted, violates="no_exceptions"):
    def use(self):
        io.FileIO("cache/a").close()


class EvictedBeforeCodeInC(Evicted, violates="no_exceptions"):
    def use(self):
        assert libc.open(b"cache/a", os.O_RDONLY) >= 0


class EvictedBeforeAScanBegins(Evicted, violates="no_exceptions"):
    def use(self):
        entries = os.scandir("cache")
        if os.path.exists("cache/a"):
            assert list(entries)


class SharedWorkingDirectory(Scenario, violates="placed"):
    def __init__(self):
        self.root = os.getcwd()
        os.mkdir("1")
        os.mkdir("2")

    @process(me=(1, 2))
    def build(self, me):
        os.chdir(f"{self.root}/{me}")
        Path(f"out{me}").write_text("x")

    @at_end
    def placed(self):
        return os.path.exists(f"{self.root}/1/out1") and os.path.exists(f"{self.root}/2/out2")


class SymlinkSwappedMeanwhile(Scenario, violates="no_exceptions"):
    def __init__(self):
        for release in ("v1", "v2"):
            os.mkdir(release)
            Path(release, "version").write_text(release)
        os.symlink("v1", "current")
        os.symlink("v2", "next")

    @process
    def a_server(self):
        assert Path("current/version").read_text() == Path("current/version").read_text()

    @process
    def b_deployer(self):
        os.replace("next", "current")


class RewrittenBetweenTwoReads(Scenario, violates="no_exceptions"):
    def __init__(self):
        Path("data").write_bytes(b"a" * 400_000)

    @process
    def a_reader(self):
        with open("data", "rb") as file:
            assert file.read(200_000)[-1] == file.read()[-1]

    @process
    def b_writer(self):
        with open("data", "r+b", buffering=0) as file:
            file.write(b"b" * 400_000)


class OneBufferForTwoReaders(Scenario):
    def __init__(self):
        Path("data").write_bytes(b"a\nb\n")
        self.file, self.lines = open("data", "rb"), []  # noqa: SIM115

    @process(me="xy")
    def reader(self, me):
        self.lines.append(self.file.readline())

    @at_end
    def each_read_once(self):
        return sorted(self.lines) == [b"a\n", b"b\n"]


class ClosedTwice(Scenario, violates="no_exceptions"):
    """The second close can hit the descriptor that the other thread has just been given."""

    @process
    def a_careless(self):
        os.close(descriptor := os.open("a", os.O_CREAT))
        try:  # noqa: SIM105
            os.close(descriptor)
        except OSError:
            pass

    @process
    def b_careful(self):
        os.write(descriptor := os.open("b", os.O_CREAT | os.O_WRONLY), b"b")
        os.close(descriptor)


class PrintsToAClosedFile(Scenario, violates="no_exceptions"):
    def __init__(self):
        self.out = open("log", "w")  # noqa: SIM115

    @process
    def a_log(self):
        print("x", file=self.out)

    @process
    def b_close(self):
        self.out.close()


class TimesFollowTheClock(Scenario):
    @process
    def worker(self):
        def ages(path):
            status = os.stat(path)
            return round(time.time() - status.st_mtime, -2), round(time.time() - status.st_ctime, -2)

        os.mkdir("spool")
        (beat := Path("spool/beat")).touch()
        time.sleep(1000)
        assert ages(beat) == ages("spool") == (1000, 1000)
        beat.touch()
        assert ages(beat) == (0, 0) and ages("spool") == (1000, 1000)
        time.sleep(1000)
        beat.rename(beat := Path("spool/moved"))
        assert ages(beat) == (1000, 0) and ages("spool") == (0, 0)
        assert ages(shutil.copy2(beat, "copy")) == (1000, 0)
        assert [entry.stat().st_mtime for entry in os.scandir("spool")] == [beat.stat().st_mtime]
        os.truncate(beat, 1)
        assert ages(beat) == (0, 0)
        os.utime(beat, (5, 7))
        with beat.open() as file:
            assert os.fstat(file.fileno())[7:9] == (5, 7)


class TreesAreCopiedAndRemoved(Scenario):
    @process
    def worker(self):
        assert os.stat in os.supports_follow_symlinks and os.scandir in os.supports_fd
        os.makedirs("a/b")
        Path("a/b/file").write_text("text")
        os.symlink("nowhere", "a/link")
        shutil.copytree("a", "c", symlinks=True)
        assert Path("c/b/file").read_text() == "text" and len(list(os.fwalk("c"))) == 2
        with tempfile.TemporaryFile() as file:
            assert file.write(b"x") and not file.seek(0) and file.read() == b"x"
        shutil.rmtree("a")
        assert os.listdir() == ["c"]


class LoadsEqualRecords(Scenario):
    @process
    def replay(self):
        Path("log").write_bytes(pickle.dumps("tick") * 3)
        with open("log", "rb") as file:
            while True:
                try:
                    event = pickle.load(file)
                except EOFError:
                    break
                logging.info("replayed %s", event)
