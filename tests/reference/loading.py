"""Turns files and generated text into protocol classes."""

import hashlib
import importlib.util
import os
import sys
import types
from pathlib import Path

from hypothesis import settings

from mcheck import Protocol

ROOT = Path(__file__).parents[2]
PROTOCOLS = ROOT / "protocols"


def examples(count):
    """Hypothesis settings for `count` examples, times MCHECK_EXAMPLES."""
    return settings(max_examples=max(1, round(count * float(os.environ.get("MCHECK_EXAMPLES", "1")))))


def _module_name(text):
    return "model_" + hashlib.sha256(text.encode()).hexdigest()[:16]


def load(path, copy=""):
    """Import a file once for each name of a `copy`. It may import the files beside it."""
    path = Path(path).resolve()
    name = _module_name(f"{path}{copy}")
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        sys.path.insert(0, str(path.parent))
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
        finally:
            sys.path.remove(str(path.parent))
    return sys.modules[name]


def load_source(source, directory=None):
    """Import text through a file in `directory`, or with none through `exec`, leaving no source to find."""
    name = _module_name(source)
    if directory is not None:
        path = Path(directory, f"{name}.py")
        path.write_text(source)
        return load(path)
    module = sys.modules[name] = types.ModuleType(name)
    exec(source, vars(module))
    return module


def protocols_in(module):
    """The public protocol classes that a module defines, in order."""
    return [
        cls
        for name, cls in vars(module).items()
        if isinstance(cls, type)
        and issubclass(cls, Protocol)
        and cls.__module__ == module.__name__
        and not name.startswith("_")
    ]
