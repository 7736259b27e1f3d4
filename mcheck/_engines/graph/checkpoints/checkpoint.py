"""Saves a search between levels, and takes one up again.

A search has a folder of its own, named for its protocol and parameters. States are written first and
the manifest last, so whenever a save is cut short the one before it is still whole. What another build of
mcheck saved is only ever read: this one saves beside it, in a folder with the next number.
"""

from __future__ import annotations

import os
import re
import struct
import uuid
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from time import monotonic

from mcheck._engines.graph.checkpoints import manifest
from mcheck._engines.graph.checkpoints.manifest import Manifest
from mcheck._engines.graph.checkpoints.migration import MigratingImporter, check_levels
from mcheck._engines.graph.checkpoints.provenance import (
    VERSIONS,
    Sources,
    build_digest,
    model_digest,
    parameter_marks,
    read,
    sha256,
)
from mcheck._engines.graph.checkpoints.upgrades import RELEASES, Incompatible, Upgrader, as_released
from mcheck._engines.graph.search.hidden_orders import UNKNOWN
from mcheck._engines.graph.search.search import Mark, Search, Witness
from mcheck._engines.graph.search.session import Session
from mcheck._engines.graph.search.store import Lost
from mcheck._engines.graph.search.summary import Usage
from mcheck._engines.graph.storage.addresses import Addresses
from mcheck._engines.graph.storage.archive import WORDS, Damaged, Part, records
from mcheck._engines.graph.storage.portable import Importer, shape_data, shape_from, state_data, words_in
from mcheck._runtime.errors import ModelError, UsageError
from mcheck._spec.protocol import all_params
from mcheck._values.terms import tagged

_SECOND = "full-graph"  # inside a search's folder, for the one that judges what needs the full graph
_ASSUMED = "libraries, data files and the environment are as they were when the checkpoint was saved"
# What contents that are wrong, though they match their checksum, can raise.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RuntimeError, ArithmeticError, struct.error)


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except ModelError:
        raise
    except OSError as error:
        raise UsageError(f"Cannot read the checkpoint in {folder}: {error.strerror}.") from None
    except (Damaged, *_MALFORMED) as error:
        why = error if isinstance(error, Damaged) else "its contents are malformed"
        raise UsageError(
            f"The checkpoint in {folder} is damaged: {why}. Restore it from a copy, or start again "
            "without --resume."
        ) from error


class Checkpoints:
    """Those of one run. Enter it before the first compilation, since it supplies the shape."""

    def __init__(self, session: Session, sources: Sources) -> None:
        options = session.limits.options
        self.session, self.sources = session, sources
        self.origin = Path(options.resume).absolute() if options.resume else None
        self.target = Path(options.checkpoint or options.resume or "").absolute()
        self.params = parameter_marks(all_params(session.cls, session.params))
        self._title = re.sub(r"[^\w.]", "_", session.cls.__qualname__)[-100:]
        marks = sorted((name, mark[0]) for name, mark in self.params.items())
        self._name = f"{self._title}-{sha256(ascii(marks).encode())[:12]}"
        home = sources.modules.get(session.cls.__module__)
        self._home = os.path.dirname(os.path.abspath(home.file)) if home and home.file else os.getcwd()
        self._locks = ExitStack()
        self.home = self.target / self._name  # where this run saves
        self.kept = ""  # a note on what another build has saved beside that
        self.unfit: dict[Path, str] = {}  # why this version cannot go on from what another saved in a folder

    def __enter__(self) -> Checkpoints:
        with ExitStack() as locks:
            if self.origin:
                self._prepare_resume(self.origin)
            self._claim(locks)
            self._locks = locks.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._locks.close()

    def _folders(self, root: Path) -> dict[int, Path]:
        """By their numbers, the newest first."""
        later = {int(at.suffix[1:]): at for at in root.glob(f"{self._name}.*") if at.suffix[1:].isdecimal()}
        return dict(sorted((later | {1: root / self._name}).items(), reverse=True))

    def latest(self, root: Path, inner: str = "") -> Path:
        """The folder with the last save."""
        folders = [folder / inner for folder in self._folders(root).values()]
        return next((folder for folder in folders if os.path.exists(folder / manifest.NAME)), folders[-1])

    def _prepare_resume(self, origin: Path) -> None:
        folder = self.latest(origin)
        with _reading(folder):
            saved = manifest.read(folder)
            if saved is None:
                others = sorted(origin.glob(f"*/{manifest.NAME}"))
                if not others:
                    raise UsageError(f"There is no checkpoint in {origin}. Make one with --checkpoint.")
                # Without any, this is a later protocol of a file that the first run never came to.
                kin = [path.parent for path in others if path.parent.name.rpartition("-")[0] == self._title]
                saved = manifest.read(kin[0]) if kin else None
            if saved and (changes := self.changes(saved)):
                raise self.refusal(changes)
            if saved:
                self.session.shape = shape_from(saved.shape)
                self.session.runner.codec.identity_sets |= saved.identities

    def writer(self, search: Search, only: Collection[str] | None) -> CheckpointWriter:
        return CheckpointWriter(self, search, only)

    def refusal(self, changes: list[str]) -> UsageError:
        return UsageError(
            f"Cannot resume {self.session.cls.__name__} from {self.origin}: {'; '.join(changes)}. Change "
            "that back, or start again without --resume."
        )

    def _claim(self, locks: ExitStack) -> None:
        import fcntl

        folder = self.target / self._name
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = os.open(folder / "lock", os.O_WRONLY | os.O_CREAT, 0o666)
            locks.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(
                f"Another run is saving to {folder}. Give this one its own --checkpoint."
            ) from None
        except OSError as error:
            raise UsageError(
                f"Cannot save a checkpoint in {self.target}: {error.strerror}. Name a writable folder "
                "with --checkpoint."
            ) from None
        number, self.home = next(iter(self._folders(self.target).items()))
        for inner in ("", _SECOND):
            with suppress(Damaged):
                if (
                    saved := manifest.read(self.home / inner)
                ) and build_digest() not in saved.versions.values():
                    older, self.home = self.home, self.target / f"{self._name}.{number + 1}"
                    self.kept = (
                        f"what mcheck {saved.versions.get('mcheck')} saved is left as it was, in {older}. "
                        f"This version saves to {self.home.name} beside it, and resumes from there"
                    )
                    break
        if not (self.origin and self.origin.samefile(self.target)):
            with suppress(Damaged):
                saved = manifest.read(folder := self.latest(self.target))
                if saved and not saved.finished and not self.changes(saved):
                    raise UsageError(
                        f"{self.target} holds an unfinished search of {self.session.cls.__name__}. Go on "
                        f"with --resume {self.target}, or delete {folder} to start again."
                    )

    def source_digests(self) -> dict[str, str]:
        files = {
            os.path.relpath(m.file, self._home): m.contents for m in self.sources.modules.values() if m.file
        }
        return {name: sha256(contents) for name, contents in (files | self.sources.cells).items()}

    def changes(self, saved: Manifest) -> list[str]:
        changes = []
        # Another Python may run the same source differently, and gives its own objects other contents.
        if (python := saved.versions.get("Python")) != VERSIONS["Python"]:
            changes.append(f"it was saved by Python {python}, and this is {VERSIONS['Python']}")
        for name in self.params | saved.params:
            then, now = (marks.get(name, ("", "absent")) for marks in (saved.params, self.params))
            if then[0] != now[0]:
                changes.append(f"the parameter {name} was {then[1]} and is now {now[1]}")
        digests = self.source_digests()
        for name in saved.sources.keys() - digests.keys():  # a step imported it
            contents = read(os.path.join(self._home, name))
            digests[name] = "" if contents is None else sha256(contents)
        changes += [
            f"{name} has changed" for name in sorted(digests) if digests[name] != saved.sources.get(name)
        ]
        if saved.symmetry != self.session.limits.options.symmetry:
            changes.append(f"it was saved {'without' if saved.symmetry else 'with'} --no-symmetry")
        return changes


class CheckpointWriter:
    """Keeps the checkpoint of one search."""

    def __init__(self, checkpoints: Checkpoints, search: Search, only: Collection[str] | None) -> None:
        self._checkpoints, self._search, self._only = checkpoints, search, only
        self._addresses: Addresses = checkpoints.session.addresses()
        self._inner = "" if only is None else _SECOND
        self._folder = checkpoints.home / self._inner
        self._model = model_digest(search.compiled)
        self._versions = VERSIONS | {"build": build_digest()}
        self._stem = self._new_stem()
        self._committed: Manifest | None = None
        self._due = monotonic() + search.options.checkpoint_seconds
        self._failure = ""
        self._resumed = ""

    def _new_stem(self) -> Path:
        return self._folder / f"states-{uuid.uuid4().hex[:12]}"

    def run(self) -> bool:
        """Run the search, saving now and then and at its end.

        False if it has loaded states that are of no use. Another search then begins from the start.
        """
        try:
            self._search.run(self._resume, self._save_if_due)
        except Incompatible:
            return False
        with self._search.limits.lifted():
            try:
                self._save(finished=not self._search.stopped)
            except UsageError as error:  # the result is still worth having
                self._failure = f"the last checkpoint could not be saved. {error}"
        return True

    def _resume(self) -> bool:
        """Put the search where the checkpoint has it. False if it has to begin."""
        origin, search = self._checkpoints.origin, self._search
        if origin is None:
            return False
        folder = self._checkpoints.latest(origin, self._inner)
        with _reading(folder):
            saved = manifest.read(folder)
            why = self._why_not(folder, saved) if saved else f"has no checkpoint in {origin}"
            if why or not saved:
                if self._only is None:
                    self._resumed = f"the search {why}, so it began from the start"
                return False
            depth, most = len(saved.levels) - 1, search.options.max_depth
            if most is not None and most < depth:
                raise UsageError(f"The checkpoint in {origin} is at depth {depth}, past --max-depth {most}.")
            try:
                stop = self._restore(folder, saved)
            except Incompatible as error:
                self._checkpoints.unfit[folder] = str(error)
                raise
            if stop:
                search.halt(stop)
                self._resumed = "stopped while the checkpoint was loading; it is unchanged"
                return True
        if folder.samefile(self._folder) if self._folder.exists() else False:
            self._committed = saved
        self._resumed = f"resumed from {search.counted_states:,} states at depth {depth}"
        return True

    def _restore(self, folder: Path, saved: Manifest) -> str | None:
        """Gives the reason, if a limit stopped it."""
        search, levels = self._search, len(saved.levels)
        store, is_ours = search.store, saved.versions == self._versions
        parts, has_processes = [Part(*part) for part in saved.parts], search.compiled.catalogue.has_processes
        upgrader = None
        if saved.versions["mcheck"] in RELEASES:
            pieces = (piece for part in parts for kind, piece in records(folder, part) if kind == WORDS)
            words = (word for piece in pieces for word in words_in(piece))
            upgrader = Upgrader(search.compiled.layout.codec, words if has_processes else ())
        migrating = partial(MigratingImporter, upgrader=upgrader)
        listen = partial(Importer if is_ours else migrating, search.compiled, self._addresses)
        if is_ours:
            stop = store.load(folder, parts, levels, self._addresses)
        elif store.is_local:
            is_guess = bool(upgrader and upgrader.looped)
            stop = store.fill(folder, parts, levels, listen) or check_levels(search, saved.levels, is_guess)
        elif has_processes or (upgrader and any(any(tagged(word, "function")) for word in words)):
            what = "processes" if has_processes else "closures"
            raise UsageError(
                f"The checkpoint in {self._checkpoints.origin} has {what} and was saved by another version "
                "of mcheck, so workers cannot take it up. Resume it without workers."
            )
        else:
            # Workers check nothing, so leave that to a later resume.
            self._versions = saved.versions | {"continued by": build_digest()}
            stop = store.load(folder, parts, levels, self._addresses)
        if stop:
            return stop
        if store.levels() != saved.levels:
            raise Damaged("its levels are not the size that it says")
        if not all(
            name in search.compiled.when and 0 <= at < levels for name, (at, _) in saved.found.items()
        ):
            raise Damaged("it has a witness that is not among its states")
        found = {name: Witness(level, listen().state(state)) for name, (level, state) in saved.found.items()}
        mark = Mark(
            levels, saved.transitions, saved.end_states, found, saved.overflow, saved.growth, saved.cut
        )
        assumed = [*saved.assumed, _ASSUMED]
        if (version := saved.versions["mcheck"]) != VERSIONS["mcheck"]:
            assumed.append(f"mcheck {version} was right about the states that it saved")
        orders = frozenset([UNKNOWN] if saved.orders is None else saved.orders)
        search.restore(mark, saved.levels, Usage(saved.fired, assumed, orders))
        return None

    def _why_not(self, folder: Path, saved: Manifest) -> str | None:
        """What keeps the search from going on from there."""
        checkpoints, model = self._checkpoints, self._model
        if shape_from(saved.shape) != checkpoints.session.shape:
            if build_digest() in saved.versions.values():
                return "had to lay its states out anew"
            checkpoints.unfit.setdefault(folder, "this version keeps more in a state, such as what is shared")
        if saved.model != model and saved.versions["mcheck"] in RELEASES:
            model = model_digest(self._search.compiled, as_released)
        if self._only is not None and (saved.model != model or checkpoints.changes(saved)):
            return "found what is left over from an earlier run"
        if saved.model != model and folder not in checkpoints.unfit:
            if saved.versions == self._versions:
                raise checkpoints.refusal(["its initial states or its rules have changed"])
            checkpoints.unfit[folder] = "this version has other initial states or rules"
        why = checkpoints.unfit.get(folder)
        return why and f"could not use what mcheck {saved.versions['mcheck']} saved ({why})"

    def _save_if_due(self) -> None:
        if monotonic() >= self._due:
            self._save()

    def _save(self, finished: bool = False) -> None:
        """A save that fails is only noted, and the search goes on."""
        mark, committed = self._search.mark, self._committed
        if mark is None or (
            committed and (len(committed.levels), committed.finished) == (mark.levels, finished)
        ):
            return
        try:
            self._search.store.audit()
            self._checkpoints.home.mkdir(exist_ok=True)
            self._folder.mkdir(exist_ok=True)
            self._commit(self._write(mark, finished))
            self._failure = ""
        except (OSError, MemoryError, Lost) as error:
            why = getattr(error, "strerror", None) or str(error) or "out of memory"
            self._failure, self._stem = f"the last checkpoint could not be saved: {why}", self._new_stem()
        self._tidy()
        self._due = monotonic() + self._search.options.checkpoint_seconds

    def _commit(self, saved: Manifest) -> None:
        manifest.write(self._folder, saved)
        self._committed = saved
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)  # before any older file is deleted
        finally:
            os.close(descriptor)

    def _write(self, mark: Mark, finished: bool) -> Manifest:
        search, checkpoints = self._search, self._checkpoints
        compiled, usage = search.compiled, search.usage()
        checkpoints.sources.refresh()
        found = {
            name: (level, state_data(compiled, self._addresses, state))
            for name, (level, state) in mark.found.items()
        }
        return Manifest(
            versions=self._versions,
            params=checkpoints.params,
            sources=checkpoints.source_digests(),
            symmetry=search.options.symmetry,
            model=self._model,
            shape=shape_data(checkpoints.session.shape),
            identities={name: size for _, name, size, _ in compiled.layout.identities},
            parts=[*search.store.save(self._stem, mark.levels, self._addresses)],
            levels=search.levels[: mark.levels],
            transitions=mark.transitions,
            end_states=mark.end_states,
            cut=mark.cut,
            found=found,
            overflow=mark.overflow,
            growth=mark.growth,
            fired=usage.fired,
            assumed=usage.assumed,
            finished=finished,
            orders=sorted(usage.orders),
        )

    def _tidy(self) -> None:
        """Give back the space of whatever the manifest on disk does not name."""
        with suppress(OSError, Damaged, UsageError):
            saved = manifest.read(self._folder)
            sizes = {file: size for file, size, _ in saved.parts} if saved else {}
            for path in [*self._folder.glob("states-*.bin"), *self._folder.glob("*.new")]:
                if path.name not in sizes:
                    path.unlink()
                elif path.stat().st_size > sizes[path.name]:
                    os.truncate(path, sizes[path.name])

    def notes(self, stopped: bool) -> list[str]:
        notes = [self._resumed, self._checkpoints.kept, self._failure]
        if stopped and (saved := self._committed):
            notes.append(
                f"{sum(saved.levels):,} states, to depth {len(saved.levels) - 1}, are saved. Go on with "
                f"--resume {self._search.options.checkpoint or self._search.options.resume}"
            )
        return [note for note in notes if note]
