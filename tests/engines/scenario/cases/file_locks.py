"""Locks on files, as in flock(2), fcntl(2) and lockf(3). A class holds, unless it says what it violates."""

import errno
import fcntl
import multiprocessing
import os
import struct
import time
from pathlib import Path

from mcheck import Scenario, at_end, process, sometimes

FLOCK = "hhqqi4x"


def be_alone():
    os.mkdir("inside")
    os.rmdir("inside")


def lock_file(name="lock"):
    return os.open(name, os.O_CREAT | os.O_RDWR)


class LockOfARemovedFile(Scenario, violates="no_exceptions"):
    """A lock belongs to the inode, so a waiter on the removed file and a newcomer both get in."""

    @process(me="ab")
    def worker(self, me):
        with open("lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if me == "a":
                os.unlink("lock")
            else:
                be_alone()
        if me == "a":
            with open("lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                be_alone()


class TriedJustBeforeTheClose(Scenario, violates="no_exceptions"):
    @process(me="ab")
    def worker(self, me):
        fcntl.flock(lock := lock_file(), fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.close(lock)


class LockfOfOs(Scenario):
    def lock(self, descriptor):
        os.lockf(descriptor, os.F_LOCK, 0)

    @process(me="ab")
    def worker(self, me):
        self.lock(lock := lock_file())
        be_alone()
        os.close(lock)


class Fcntl(LockfOfOs):
    def lock(self, descriptor):
        fcntl.fcntl(descriptor, fcntl.F_SETLKW, struct.pack(FLOCK, fcntl.F_WRLCK, 0, 0, 0, 0))


class OpenFileLock(LockfOfOs):
    def lock(self, descriptor):
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLKW, struct.pack(FLOCK, fcntl.F_WRLCK, 0, 0, 0, 0))


class LostByClosingAnotherDescriptor(LockfOfOs, violates="no_exceptions"):
    def lock(self, descriptor):
        super().lock(descriptor)
        Path("lock").read_bytes()


class KeptByADuplicate(Scenario):
    @process(me="ab")
    def worker(self, me):
        fcntl.flock(lock := lock_file(), fcntl.LOCK_EX)
        copy = fcntl.fcntl(lock, fcntl.F_DUPFD, 0)
        os.close(lock)
        be_alone()
        os.close(copy)


class FreedAtTheEndOfItsProcess(Scenario):
    @process(me="ab")
    def worker(self, me):
        fcntl.lockf(lock_file(), fcntl.LOCK_EX)
        be_alone()


class SeparateRanges(Scenario):
    @process(me=(0, 1))
    def worker(self, me):
        os.lseek(lock := lock_file(), me, os.SEEK_SET)
        os.lockf(lock, os.F_TLOCK, 1)


class TheKernelBreaksADeadlock(Scenario, preemptions=1):
    def __init__(self):
        self.errors = []

    @process(names=("ab", "ba"))
    def worker(self, names):
        with open(names[0], "w") as first, open(names[1], "w") as second:
            fcntl.lockf(first, fcntl.LOCK_EX)
            try:
                fcntl.lockf(second, fcntl.LOCK_EX)
            except OSError as error:
                self.errors.append(error.errno)

    @sometimes
    def one_gives_up(self):
        return self.errors == [errno.EDEADLK]


class ButNotOneOfFlocks(Scenario, violates="no_deadlock"):
    @process(names=("ab", "ba"))
    def worker(self, names):
        with open(names[0], "w") as first, open(names[1], "w") as second:
            fcntl.flock(first, fcntl.LOCK_EX)
            fcntl.flock(second, fcntl.LOCK_EX)


class WritingLockOnAFileForReading(Scenario, violates="no_exceptions"):
    @process
    def worker(self):
        Path("lock").touch()
        with open("lock") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX)


class AsksWhoHasIt(Scenario):
    @process
    def holder(self):
        with open("lock", "w") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX, 5, 2)
            time.sleep(60)

    @process
    def asker(self):
        time.sleep(30)
        answer = fcntl.fcntl(lock_file(), fcntl.F_GETLK, struct.pack(FLOCK, fcntl.F_RDLCK, 0, 0, 0, 0))
        assert struct.unpack(FLOCK, answer) == (fcntl.F_WRLCK, 0, 2, 5, os.getpid())


class FolderAsALock(Scenario):
    @process(me="ab")
    def worker(self, me):
        while True:
            try:
                os.mkdir("lock")
                break
            except FileExistsError:
                pass
        be_alone()
        os.rmdir("lock")


class LockOfMultiprocessing(Scenario):
    def __init__(self):
        self.lock, self.count = multiprocessing.Lock(), 0

    @process(me="ab")
    def worker(self, me):
        with self.lock:
            self.count += 1

    @at_end
    def both_counted(self):
        return self.count == 2


class SemaphoreOfMultiprocessing(LockOfMultiprocessing, violates="both_counted"):
    def __init__(self):
        self.lock, self.count = multiprocessing.Semaphore(2), 0


class EventOfMultiprocessing(Scenario, preemptions=1):
    def __init__(self):
        self.ready = multiprocessing.Event()

    @process
    def reader(self):
        self.ready.wait()
        os.rmdir("made")

    @process
    def writer(self):
        os.mkdir("made")
        self.ready.set()
