"""Starts a Dask cluster on this machine, which listens on loopback only."""

from __future__ import annotations

import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from mcheck._runtime.errors import UsageError

_HOST = "127.0.0.1"
_PATIENCE = 120  # seconds for the workers to start
_QUIET = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}
# Its input closes when this process ends, however that happens, and then it ends too.
_WORKER = """
import gc, os, runpy, threading
lifeline = os.dup(0)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
threading.Thread(target=lambda: (os.read(lifeline, 1), os._exit(1)), daemon=True).start()
import distributed
gc.freeze()  # a search looks through all other objects for the user's functions
runpy.run_module("distributed.cli.dask_worker", run_name="__main__")
"""


def _start_worker(scheduler_file: Path, log: Path) -> subprocess.Popen[bytes]:
    """A process in a session of its own, so that after Ctrl-C it can still save its share.

    Dask's own launcher would also run the user's script again in each worker.
    """
    command = [sys.executable, "-P", "-c", _WORKER, f"--scheduler-file={scheduler_file}"]
    command += [f"--host={_HOST}", "--no-dashboard", f"--dashboard-address={_HOST}:0", "--no-nanny"]
    command += [
        "--nthreads=1",
        "--memory-limit=0",
        f"--death-timeout={_PATIENCE}",
        f"--local-directory={log.parent}",
    ]
    settings = {
        f"DASK_{name}".upper().replace(".", "__").replace("-", "_"): str(_QUIET[name]) for name in _QUIET
    }
    with open(log, "ab") as errors:
        return subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            env=os.environ | settings,
            start_new_session=True,
        )


def _end(workers: list[subprocess.Popen[bytes]]) -> None:
    for worker in workers:
        worker.kill()
    for worker in workers:
        worker.wait()
        if worker.stdin:
            worker.stdin.close()


@contextmanager
def local_cluster(size: int) -> Iterator[str]:
    """The address of a scheduler with so many workers."""
    with tempfile.TemporaryDirectory(prefix="mcheck-") as scratch, ExitStack() as stack:
        card, log = Path(scratch, "scheduler.json"), Path(scratch, "workers.log")
        workers: list[subprocess.Popen[bytes]] = []
        stack.callback(_end, workers)
        workers.extend(_start_worker(card, log) for _ in range(size))  # they import Dask while we do
        import dask.config
        from distributed import LocalCluster

        stack.enter_context(dask.config.set(_QUIET))
        cluster: Any = LocalCluster(
            n_workers=0,
            host=_HOST,
            protocol="tcp://",
            dashboard_address=f"{_HOST}:0",
            silence_logs=logging.CRITICAL,
            scheduler_kwargs={"dashboard": False, "scheduler_file": str(card)},
        )
        stack.enter_context(cluster)
        stack.callback(_end, workers)  # first, or the scheduler would wait for each to say goodbye
        deadline = time.monotonic() + _PATIENCE
        while len(cluster.scheduler.workers) < size:
            if time.monotonic() > deadline or any(worker.poll() is not None for worker in workers):
                raise UsageError(f"A Dask worker did not start.\n{log.read_text(errors='replace')[-2000:]}")
            time.sleep(0.01)
        yield cluster.scheduler_address
