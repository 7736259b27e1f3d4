"""Tells a run when it reaches code that no audit has seen."""

from __future__ import annotations

from mcheck._runtime.execution import current


class Probes:
    """One attribute for each piece of a file's code. It exists once that piece has run in an audit."""

    marked = 0  # grows whenever any code is seen for the first time

    def __getattr__(self, name: str) -> bool:
        if name[0] != "#":
            raise AttributeError(name)
        reach = getattr(current.get(), "reach_new_code", None)
        if reach is not None and reach():
            setattr(self, name, True)
            Probes.marked += 1
        return True

    def forget(self) -> None:
        vars(self).clear()
