"""The file in which a checkpoint keeps states. It only grows, so a prefix that was good stays good.

It is a run of records: a byte for the kind, eight for the length, then the contents.
"""

from __future__ import annotations

import hashlib
import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

WORDS, BATCH, LEVEL_END = b"W", b"B", b"L"
_HEAD = struct.Struct("<cQ")
_BLOCK = 1 << 20


class Damaged(Exception):
    """A checkpoint is not as it was written. The text says which part."""


class Part(NamedTuple):
    """The good prefix of a file."""

    file: str
    size: int
    sha256: str


class Writer:
    """After an error it cannot go on."""

    def __init__(self, path: Path) -> None:
        self.path, self._size, self._digest = path, 0, hashlib.sha256()

    def append(self, records: Iterable[tuple[bytes, bytes]]) -> Part:
        with open(self.path, "r+b" if self._size else "xb") as file:
            file.seek(self._size)
            for kind, contents in records:
                for piece in (_HEAD.pack(kind, len(contents)), contents):
                    self._size += file.write(piece)
                    self._digest.update(piece)
            file.flush()
            os.fsync(file.fileno())
        return Part(self.path.name, self._size, self._digest.hexdigest())


def records(folder: Path, part: Part) -> Iterator[tuple[bytes, bytes]]:
    """Nothing is given until the checksum of the whole has been compared."""
    if Path(part.file).name != part.file or not (folder / part.file).is_file():
        raise Damaged(f"{part.file} is missing")
    with open(folder / part.file, "rb") as file:
        digest = hashlib.sha256()
        while block := file.read(max(0, min(_BLOCK, part.size - file.tell()))):
            digest.update(block)
        if file.tell() != part.size or digest.hexdigest() != part.sha256:
            raise Damaged(f"{part.file} does not match its checksum")
        file.seek(0)
        while file.tell() < part.size:
            kind, length = _HEAD.unpack(file.read(_HEAD.size))
            if kind not in (WORDS, BATCH, LEVEL_END) or length > part.size - file.tell():
                raise Damaged(f"{part.file} has a malformed record")
            yield kind, file.read(length)
