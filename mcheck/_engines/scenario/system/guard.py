"""Refuses whatever would reach the world outside an execution, before it happens."""

from __future__ import annotations

import _posixsubprocess
import builtins
import mmap
import os
import select
import selectors
import socket
import sys
from typing import Any

from mcheck._engines.scenario.system.redirect import intercepts, replaces
from mcheck._engines.scenario.world.kernel import world
from mcheck._runtime.origins import origin

_NETWORK = "Give the code a stand-in for the other side, such as a tool() or the client's mock transport."
_PROGRAM = "Put that work behind a tool(), and model its results with choose()."
_EVENTS = {
    **dict.fromkeys(("socket.connect", "socket.sendto", "socket.sendmsg"), ("connects to", 1, _NETWORK)),
    "socket.bind": ("listens on", 1, "Call the server's handlers directly, or through its test client."),
    **dict.fromkeys(
        ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo"),
        ("looks up the host", 0, _NETWORK),
    ),
    **dict.fromkeys(
        ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"), ("runs the program", 0, _PROGRAM)
    ),
    **dict.fromkeys(("os.fork", "os.forkpty"), ("forks", None, "Write each process as a @process.")),
    **dict.fromkeys(
        ("os.kill", "os.killpg"), ("signals the process", 0, "For a kill, use @process(crashes=1).")
    ),
}


class Guard:
    """Is on in an execution, and in a server while it imports."""

    on = False


def deny(fact: str) -> None:
    """Refuse a deed. An installed package may try one as it is imported, and is told that it cannot."""
    frame: Any = sys._getframe(1)
    while frame and origin(frame.f_code.co_filename) != "user" and frame.f_code.co_name != "_find_and_load":
        frame = frame.f_back
    if not hasattr(world, "director") or (frame and frame.f_code.co_name == "_find_and_load"):
        raise PermissionError(f"mcheck does not allow this: it {fact}")
    world.director.refuse(fact)


def audit(event: str, arguments: tuple[Any, ...]) -> None:
    if Guard.on and event in _EVENTS and not (event == "os.kill" and arguments[1] == 0):
        verb, position, way_out = _EVENTS[event]
        target = "" if position is None else f" {arguments[position]!r}"
        deny(f"{verb}{target}, and nothing may reach the world from a scenario. {way_out}")
    if Guard.on and event == "mmap.__new__" and arguments[0] != -1 and arguments[2] != mmap.ACCESS_READ:
        deny("maps a file into memory to write it, where races would be missed. Use the file's own methods.")


@intercepts(select, "select")
def _wait_for_descriptors(*_: Any, **__: Any) -> None:
    deny(
        "waits for a socket or a pipe. Put the other side behind a tool(). For multiprocessing's ThreadPool, "
        "use concurrent.futures."
    )


for _selector in ("PollSelector", "EpollSelector", "KqueueSelector"):
    if hasattr(selectors, _selector):
        replaces(getattr(selectors, _selector), "select")(_wait_for_descriptors)


@intercepts(socket.SocketType.__new__(socket.SocketType), "send sendall recv recv_into recvfrom _accept")
def _use_socket(*_: Any, **__: Any) -> None:
    deny(f"uses a socket, and nothing may reach the world from a scenario. {_NETWORK}")


@intercepts(_posixsubprocess, "fork_exec")
def _spawn(*_: Any) -> None:
    deny(f"starts a process, and nothing may reach the world from a scenario. {_PROGRAM}")


@intercepts(builtins, "input")
def _input(*_: Any) -> None:
    deny("reads input. Model the possible answers with choose().")


@intercepts(os, "_exit abort")
def _exit(original: Any, *status: Any) -> None:
    try:
        raise SystemExit(f"os.{original.__name__}({', '.join(map(repr, status))}) ends the interpreter")
    except SystemExit as error:
        world.director.fail(error)


def fix_pid(pid: int) -> None:
    """Every execution is another process, and must not be able to tell."""
    intercepts(os, "getpid")(lambda _: pid)
