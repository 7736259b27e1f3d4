"""Replaces each secret in a text with a mark, such as `<masked API_KEY>`.

The engines never see a mark. They compare real values, and only what leaves them is masked. A mark names
the variable and says nothing of its value, not even a digest, by which a guess could be tested.
"""

from __future__ import annotations

import json
import os
import re
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus, unquote

from mcheck._runtime import secrets
from mcheck._runtime.patching import Patches

MARK = re.compile(r"<masked ([\w ,#.-]+)>")
PASSWORD = "password"  # the label of one that no variable holds
_SHORTEST_PIECE, _SHORTEST_PLAIN_PIECE, _SHORTEST_END = 8, 12, 3
_TAKEN = "\0"  # covers what has been masked, and is in no variable


class _Find(NamedTuple):
    start: int
    end: int
    label: str
    value: str  # that the mark stands for


class _Known:
    """The secrets that this process has met. None is forgotten, since an object may outlive its variable."""

    def __init__(self) -> None:
        self.spellings: dict[str, tuple[str, str]] = {}  # the label and the value behind each
        self.pieces: dict[str, str] = {}  # each run of `_SHORTEST_PIECE` characters, and its spelling
        self.latest: dict[str, str] = {}  # the value of each label
        self.numbered: dict[str, list[str]] = {}  # the values that each label has stood for

    def add(self, label: str, value: str) -> None:
        if label == PASSWORD and value in self.spellings:
            return
        self.latest[label] = value
        forms = {
            spelling: (f"{label}, recoded", form)
            for form in _recodings(value)
            for spelling in escapes(form)
            if secrets.is_telling(form)
        }
        forms |= dict.fromkeys(escapes(value), (label, value))
        self.spellings = self.spellings | forms  # another thread may be going through them
        for spelling in forms:
            starts = range(len(spelling) - _SHORTEST_PIECE + 1)
            self.pieces.update((spelling[at : at + _SHORTEST_PIECE], spelling) for at in starts)

    def mark(self, label: str, value: str) -> str:
        """Different values get different marks, so that a trace still shows where one replaced another."""
        values = self.numbered.setdefault(label, [])
        if value not in values:
            values.append(value)
        return f"<masked {label}{f' #{values.index(value) + 1}' if value != values[0] else ''}>"


_known = _Known()


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def escapes(value: str) -> list[str]:
    """The value, and how it reads inside the `repr` of a string or of bytes, or in JSON, up to twice over."""
    forms = [value]
    for _ in range(2):
        for form in forms[:]:
            quoted = [repr(form + '"')[1:-2], repr(_bytes(form) + b'"')[2:-2], json.dumps(form)[1:-1]]
            forms += [*quoted, *(each.replace("\\'", "'") for each in quoted)]
        forms = list(dict.fromkeys(forms))
    return forms


def _recodings(value: str) -> list[str]:
    """The value as a URL or a Basic header would have it. Base64 depends on where in its input it begins."""
    data = _bytes(value)
    groups = [data[skip : len(data) - (len(data) - skip) % 3] for skip in range(3)]
    encoded = [b64encode(part).decode() for part in (data, *groups)]
    return [unquote(value), quote(data), quote(data, safe=""), quote_plus(data), *encoded]


def _note_variable(name: str, value: str) -> None:
    for start, end in secrets.passwords(value):
        if secrets.is_telling(value[start:end], 4):
            _known.add(f"{PASSWORD} in {name}", value[start:end])
    if secrets.is_secret(name, value.strip()):
        _known.add(name, value.strip())


def begin_run() -> None:
    """Take the environment as it is now, so that the mark without a number is for a variable's own value."""
    _known.latest.clear()
    for name, value in sorted(os.environ.items(), reverse=True):
        _note_variable(name, value)
    # Those of passwords go on counting, or the runs of a sweep over URLs would all have one name.
    _known.numbered = {PASSWORD: _known.numbered.get(PASSWORD, [])} | {
        label: [value] for label, value in _known.latest.items()
    }


def value_of(label: str) -> str | None:
    """What a mark with this label stands for in this process, if that can be told."""
    return os.environ.get(label) or (None if label == PASSWORD else _known.latest.get(label))


def _wholes(text: str) -> Iterator[_Find]:
    spellings = _known.spellings
    for spelling in sorted(filter(text.__contains__, spellings), key=len, reverse=True):
        pattern = re.escape(spelling)
        if secrets.is_plain(spelling) and len(spelling) < _SHORTEST_PLAIN_PIECE:  # it may be part of a word
            pattern = rf"(?:(?<![^\W_])|(?<=\\[nrt])){pattern}(?![^\W_])"
        yield from (_Find(*found.span(), *spellings[spelling]) for found in re.finditer(pattern, text))


def _passwords(text: str) -> Iterator[_Find]:
    """Those that are too common to be masked anywhere but in their place."""
    for start, end in (*secrets.passwords(text), *secrets.cut_passwords(text)):
        for run in re.finditer(f"[^{_TAKEN}]+", text[start:end]):
            yield _Find(start + run.start(), start + run.end(), PASSWORD, run[0])


def _part(text: str, start: int, end: int, spelling: str) -> _Find:
    return _Find(start, end, f"part of {_known.spellings[spelling][0]}", text[start:end])


def _pieces(text: str) -> Iterator[_Find]:
    """What slicing, wrapping or a diff has left of a secret."""
    pieces, start = _known.pieces, 0
    shortest_plain = _SHORTEST_PIECE if "..." in text else _SHORTEST_PLAIN_PIECE  # dots tell of cutting
    while pieces and start + _SHORTEST_PIECE <= len(text):
        end = start + _SHORTEST_PIECE
        if spelling := pieces.get(text[start:end]):
            while text[end + 1 - _SHORTEST_PIECE : end + 1] in pieces:
                end += 1
            if end - start >= shortest_plain or not secrets.is_plain(text[start:end]):
                yield _part(text, start, end, spelling)
                start = end - 1
        start += 1


def _ends(text: str) -> Iterator[_Find]:
    """What an abbreviation has left of one. Beside its dots, a few characters are evidence enough."""
    for dots in re.finditer(r"\.\.\.", text):
        start, end = dots.span()
        for size in range(_SHORTEST_PLAIN_PIECE, _SHORTEST_END - 1, -1):
            before, after = text[max(start - size, 0) : start], text[end : end + size]
            for spelling in _known.spellings:
                if len(before) == size and spelling.startswith(before):
                    yield _part(text, start - size, start, spelling)
                if len(after) == size and spelling.endswith(after):
                    yield _part(text, end, end + size, spelling)


def _learn_from(text: str) -> None:
    for name, value in secrets.settings(text):
        if value not in _known.spellings and _TAKEN not in value:
            _note_variable(name, value)
    for start, end in secrets.passwords(text):
        password = text[start:end]
        if secrets.is_telling(password) and not secrets.is_plain(password) and _TAKEN not in password:
            _known.add(PASSWORD, password)


def mask(text: str) -> str:
    """The text without its secrets. Masking it again changes nothing, unless more have become known."""
    rest = MARK.sub(lambda mark: _TAKEN * len(mark[0]), text)
    finds: list[_Find] = []

    def take(finder: Callable[[str], Iterator[_Find]]) -> None:
        nonlocal rest
        for find in finder(rest):
            if _TAKEN not in rest[find.start : find.end]:
                finds.append(find)
                rest = rest[: find.start] + _TAKEN * (find.end - find.start) + rest[find.end :]

    _learn_from(rest)
    for finder in (_wholes, _pieces, _ends, _passwords):
        take(finder)
    parts, done = [], 0
    for start, end, label, value in sorted(finds):
        parts += [text[done:start], _known.mark(label, value)]
        done = end
    return "".join([*parts, text[done:]]) if finds else text


def alike_but_for_marks(one: str, other: str) -> bool:
    """Marks are numbered as they are met, so two processes may mask one text differently."""
    return MARK.sub(_TAKEN, mask(one)) == MARK.sub(_TAKEN, mask(other))


def _putting(original: Callable[..., None], *arguments: Any) -> None:
    original(*arguments)
    _note_variable(*map(os.fsdecode, arguments))


def _watch_the_environment() -> None:
    """A variable may be gone by the time that its value is shown, so each is noted as it is set."""
    with suppress(OSError):  # only Linux keeps those that the process began with
        for entry in os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0"):
            _note_variable(*entry.partition("=")[::2])
    begin_run()
    _watching.intercept(os.putenv, _putting)
    _watching.__enter__()  # unlike `keep`, this also lasts in the forks that run scenarios


_watching = Patches()
_watch_the_environment()
