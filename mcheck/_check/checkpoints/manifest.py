"""A checkpoint's table of contents. Replacing this one file is what commits a save."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from mcheck._check.checkpoints.archive import Damaged, Part
from mcheck._check.checkpoints.provenance import sha256
from mcheck._model.errors import UsageError

FORMAT = 1  # raise it when earlier versions would misread a checkpoint, and go on reading theirs
NAME = "checkpoint.json"


@dataclass(frozen=True)
class Manifest:
    versions: dict[str, str]  # of Python and mcheck, and from 0.2.0 a digest of mcheck's build
    # What has to be the same for a resume, as Python's version has.
    params: dict[str, list[str]]  # digest and spelling
    sources: dict[str, str]  # digests, by path from the protocol's folder
    symmetry: bool
    model: str  # a digest of the initial states and the rules
    # How states are laid out.
    shape: dict[str, Any]
    identities: dict[str, int]
    parts: list[Part]
    # The search, with its last level checked and not yet expanded.
    levels: list[int]
    transitions: int
    end_states: int
    found: dict[str, Any]  # each witness's level and state
    overflow: str
    growth: list[Any]
    fired: dict[str, bool]
    assumed: list[str]
    finished: bool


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
    kinds = {field.name: str(field.type).partition("[")[0] for field in fields(Manifest)}
    if {name: type(value).__name__ for name, value in body.items()} != kinds:
        raise Damaged(f"{NAME} has the wrong fields")
    shapes = [
        (body["parts"], [str, int, str]),
        (body["params"].values(), [str, str]),
        (body["found"].values(), [int, dict]),
        ([body["growth"]], [int, dict, dict]),
    ]
    plain = [(body["levels"], int), (body["assumed"], str), (body["identities"].values(), int)]
    if not (
        all(type(row) is list and list(map(type, row)) == shape for rows, shape in shapes for row in rows)
        and all(type(value) is kind for values, kind in plain for value in values)
        and all(type(count) is int for counts in body["growth"][1:] for count in counts.values())
        and body["levels"]
    ):
        raise Damaged(f"{NAME} has a malformed field")
    body["parts"] = [Part(*part) for part in body["parts"]]
    return Manifest(**body)
