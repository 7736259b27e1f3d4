"""How a run is limited, and what it reports while it goes."""

from __future__ import annotations

import os
import random
import re
from dataclasses import dataclass
from typing import NamedTuple

from mcheck._runtime.errors import UsageError

MAX_THREADS = 256
RUNS = 10_000


class Progress(NamedTuple):
    states: int
    depth: int
    seconds: float
    memory: int  # bytes, of the whole process
    remark: str = ""  # an attribute that keeps gaining values, or how much of a scenario's search is left


def parse_size(size: object) -> int:
    """Bytes, from a number or from text such as "512M" or "1.5 GiB"."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?", str(size).strip().lower())
    count = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if not 0 < count < 2**62:
        raise UsageError(f"max_memory (--max-memory) is {size!r}. Give a size such as 500M or 4G.")
    return count


@dataclass(frozen=True)
class Options:
    """The options of a search, under the names that `verify` takes. Making one checks them."""

    keep_going: bool = False
    symmetry: bool = True
    threads: int | None = None
    max_states: int | None = None
    max_depth: int | None = None
    max_seconds: float | None = None
    max_memory: int | str | None = None
    profile: bool = False
    checkpoint: str | None = None
    resume: str | None = None
    checkpoint_seconds: float = 60
    workers: int | None = None
    scheduler: str | None = None
    unconfined: bool = False

    def __post_init__(self) -> None:
        for name, least, most in (
            ("threads", 1, MAX_THREADS),
            ("max_states", 1, None),
            ("max_depth", 0, None),
            ("workers", 1, None),
        ):
            value = getattr(self, name)
            if value is not None and (type(value) is not int or value < least or value > (most or value)):
                span = f"from {least} to {most}" if most else f"{least} or more"
                raise UsageError(
                    f"{name} (--{name.replace('_', '-')}) is {value!r}. Give a whole number, {span}."
                )
        seconds = self.max_seconds
        if seconds is not None and (type(seconds) not in (int, float) or not seconds > 0):
            raise UsageError(f"max_seconds (--max-seconds) is {seconds!r}. Give a number above 0.")
        if type(self.checkpoint_seconds) not in (int, float) or not self.checkpoint_seconds >= 0:
            raise UsageError(
                f"checkpoint_seconds (--checkpoint-seconds) is {self.checkpoint_seconds!r}. Give 0 or more."
            )
        for name in ("checkpoint", "resume"):
            value = getattr(self, name)
            if value is not None and (not isinstance(value, str | os.PathLike) or not value):
                raise UsageError(f"{name} (--{name}) is {value!r}. Give the path of a folder.")
        if self.scheduler is not None and (type(self.scheduler) is not str or not self.scheduler):
            raise UsageError(f"scheduler (--scheduler) is {self.scheduler!r}. Give tcp://HOST:PORT.")
        if type(self.unconfined) is not bool:
            raise UsageError(f"unconfined (--unconfined) is {self.unconfined!r}. Give True or False.")
        if self.max_memory is not None:
            parse_size(self.max_memory)


@dataclass(frozen=True)
class Walks:
    """How many random walks to take, how long, and from which seed."""

    seed: int
    runs: int = RUNS
    depth: int | None = None  # each engine has its own default

    def __post_init__(self) -> None:
        for name, least in (("seed", 0), ("runs", 1), ("depth", 1)):
            value = getattr(self, name)
            if (name, value) != ("depth", None) and (type(value) is not int or not least <= value < 2**63):
                raise UsageError(
                    f"{name} (--{name}) is {value!r}. Give a whole number, from {least} to 2**63 - 1."
                )


def new_seed() -> int:
    return random.SystemRandom().randrange(10**9)
