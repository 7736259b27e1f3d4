"""Finds the protocol that a saved trace is to be run on."""

from __future__ import annotations

import os

from mcheck._check.loader import Target, load, split_target
from mcheck._check.tracefile import Counterexample
from mcheck._model.errors import UsageError


def load_for(example: Counterexample, against: str | None) -> Target:
    """A target with one class.

    A file alone means its class of the trace's name, or its only one. A class alone is in the trace's file.
    """
    if against is None:
        if example.file is None or not os.path.isfile(example.file):
            where = f"in {example.file}, which is not there" if example.file else "in no file"
            raise UsageError(
                f"The trace is of {example.protocol} {where}. Name the protocol with --against FILE::Class, "
                "or from Python with against=."
            )
        return load(f"{example.file}::{example.protocol}")
    if against.isidentifier() and example.file and not os.path.exists(against):
        against = f"{example.file}::{against}"
    target = load(against)
    if split_target(against)[1] is None and len(target.classes) > 1:
        names = ", ".join(cls.__name__ for cls in target.classes)
        target.classes = [cls for cls in target.classes if cls.__name__ == example.protocol]
        if len(target.classes) != 1:
            raise UsageError(f"{against} has several protocols: {names}. Name one, as in {against}::Class.")
    return target
