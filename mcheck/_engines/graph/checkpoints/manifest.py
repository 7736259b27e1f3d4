"""A checkpoint's table of contents. Replacing this one file is what commits a save."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mcheck._engines.graph.checkpoints.provenance import sha256
from mcheck._engines.graph.storage.archive import Damaged
from mcheck._results.records import RecordReader
from mcheck._runtime.errors import UsageError

FORMAT = 1  # raise it when earlier versions would misread a checkpoint, and go on reading theirs
NAME = "checkpoint.json"


@dataclass(frozen=True)
class Manifest:
    """All of a checkpoint but its states."""

    versions: dict[str, str]  # of Python and mcheck, and from 0.2.0 a digest of mcheck's build
    # What has to be the same for a resume, as Python's version has.
    params: dict[str, tuple[str, str]]  # digest and spelling
    sources: dict[str, str]  # digests, by path from the protocol's folder
    symmetry: bool
    model: str  # a digest of the initial states and the rules
    # How states are laid out.
    shape: dict[str, Any]
    identities: dict[str, int]
    parts: list[tuple[str, int, str]]  # the fields of each `Part`
    # The search, with its last level checked and not yet expanded.
    levels: list[int]
    transitions: int
    end_states: int
    found: dict[str, tuple[int, dict[str, Any]]]  # each witness's level and state
    overflow: str
    growth: tuple[int, dict[str, int], dict[str, int]]
    fired: dict[str, bool]
    assumed: list[str]
    finished: bool
    cut: tuple[int, int] = (0, 0)  # states that fail a constraint: in all, and in the last level
    orders: list[tuple[str, str, str]] | None = None  # the notes of search/hidden_orders.py


def _checksum(body: object) -> str:
    return sha256(json.dumps(body, sort_keys=True).encode())


def write(folder: Path, manifest: Manifest) -> None:
    body, draft = asdict(manifest), folder / f"{NAME}.new"
    with open(draft, "w", encoding="ascii") as file:
        json.dump({"format": FORMAT, "sha256": _checksum(body), "checkpoint": body}, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(draft, folder / NAME)


def read(folder: Path) -> Manifest | None:
    """None if nothing was ever committed here."""
    try:
        document = json.loads((folder / NAME).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UsageError(f"Cannot read {folder / NAME}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise Damaged(f"{NAME} is not JSON") from None
    if type(document) is not dict or type(document.get("format")) is not int or document["format"] < 1:
        raise Damaged(f"{NAME} has no format number")
    if document["format"] > FORMAT:
        raise UsageError(
            f"The checkpoint in {folder} has format {document['format']}, and this mcheck reads format "
            f"{FORMAT}. A newer version saved it: upgrade mcheck, or start again without --resume."
        )
    body = document.get("checkpoint")
    if type(body) is not dict or document.get("sha256") != _checksum(body):
        raise Damaged(f"{NAME} does not match its checksum")
    try:
        saved: Manifest = RecordReader().read(body, Manifest)
    except ValueError as error:
        raise Damaged(f"in {NAME}, {error}") from None
    if not saved.levels:
        raise Damaged(f"{NAME} has no levels")
    return saved
