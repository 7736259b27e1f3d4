"""The protocols that ship with mcheck, each verified once for all the tests that look at it."""

import functools

from reference import PROTOCOLS, load

import mcheck


def protocol(name, loader=load):
    """The class for a name such as `two_phase::TwoPhase`."""
    file, cls = name.split("::")
    return getattr(loader(PROTOCOLS / f"{file}.py"), cls)


@functools.cache
def at_defaults(cls):
    return mcheck.verify(cls)
