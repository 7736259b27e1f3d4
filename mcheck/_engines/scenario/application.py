"""Finds the user's own application where it has been installed, as by `pip install .`."""

from __future__ import annotations

import json
import os
import sys
from functools import cache
from importlib.metadata import PathDistribution
from pathlib import Path

from mcheck._runtime.origins import origin


def installed_application() -> tuple[str, ...]:
    """The Python files of every distribution that was installed from a folder or a file on this machine."""
    folders = (os.path.abspath(entry) for entry in sys.path)
    return tuple(
        file for folder in folders if origin(folder + os.sep) == "installed" for file in _files_in(folder)
    )


@cache
def _files_in(folder: str) -> list[str]:
    """An installer notes where a distribution came from unless that was an index (PEP 610).

    conda's packages have such a note too, from the machine on which they were built.
    """
    files = []
    for note in Path(folder).glob("*.dist-info/direct_url.json"):
        distribution = PathDistribution(note.parent)
        is_conda = (distribution.read_text("INSTALLER") or "").strip() == "conda"
        source = json.loads(note.read_bytes())
        is_editable = source.get("dir_info", {}).get("editable")  # then its code is not in this folder
        if source["url"].startswith("file:") and not (is_conda or is_editable):
            files += [os.path.join(folder, file) for file in distribution.files or () if file.suffix == ".py"]
    return [file for file in files if origin(file) == "installed"]
