"""What the operating system shows after a kill. A class holds, unless it says what it violates."""

import json
import os
import signal
import time
from pathlib import Path

import psutil

from mcheck import Scenario, at_end, process, sometimes


class PidFile(Scenario):
    def is_running(self, pid):
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return False
        return True

    @process(crashes=2)
    def daemon(self):
        text = Path("pid").read_text() if os.path.exists("pid") else ""
        assert self.is_running(os.getpid())
        if not text or not self.is_running(int(text)):
            Path("pid").write_text(str(os.getpid()))
            Path("done").touch()

    @at_end
    def work_done(self):
        return os.path.exists("done")


class PidFileByProc(PidFile):
    def is_running(self, pid):
        return os.path.exists(f"/proc/{pid}")


class PidFileByPsutil(PidFile):
    def is_running(self, pid):
        return psutil.pid_exists(pid)


class WatchedByAnother(Scenario):
    def __init__(self):
        self.pids, self.seen = [], None

    @process(crashes=1)
    def worker(self):
        self.pids.append(os.getpid())
        time.sleep(60)

    @process
    def watchdog(self):
        time.sleep(30)
        self.seen = [psutil.pid_exists(pid) for pid in self.pids]

    @sometimes
    def only_the_second_lives(self):
        return self.seen == [False, True]


class TemporaryNameByPid(Scenario):
    @process(crashes=1)
    def job(self):
        with open(name := f"state.{os.getpid()}", "x") as file:
            file.write("x")
        os.replace(name, "state")


class SmallAppend(Scenario):
    size = 100

    def __init__(self):
        Path("journal").touch()

    def save(self):
        for line in Path("journal").read_text().splitlines():
            json.loads(line)
        with open("journal", "ab", buffering=0) as file:
            file.write(json.dumps("x" * self.size).encode() + b"\n")

    @process(crashes=1)
    def worker(self):
        self.save()


class LargeAppend(SmallAppend, violates="no_exceptions"):
    size = 100_000


class StartsWhereItFirstDid(Scenario):
    def __init__(self):
        os.mkdir("work")

    @process(crashes=1)
    def worker(self):
        os.chdir("work")
        assert signal.signal(signal.SIGUSR1, print) == signal.SIG_DFL
        Path("done").touch()


class KilledWhileFlushingASharedFile(Scenario):
    def __init__(self):
        self.log = open("log", "w")  # noqa: SIM115

    @process(crashes=1)
    def worker(self):
        print("started", file=self.log, flush=True)

    @at_end
    def logged(self):
        return Path("log").read_text() in ("started\n", "started\n" * 2)
