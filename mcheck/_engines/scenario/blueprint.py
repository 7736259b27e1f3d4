"""A scenario's declarations, checked before anything runs."""

from __future__ import annotations

import importlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any

from mcheck._engines import callers
from mcheck._engines.options import Options
from mcheck._engines.scenario.application import installed_application
from mcheck._engines.scenario.steps import Line
from mcheck._real.describe import source_of
from mcheck._real.executor import refuse_optimised_python
from mcheck._results.result import PropertyResult
from mcheck._runtime.errors import ModelError, UsageError
from mcheck._runtime.masking import mask
from mcheck._runtime.origins import module_origin
from mcheck._runtime.places import place, place_of
from mcheck._spec import fixtures
from mcheck._spec.catalogue import known_names
from mcheck._spec.decorators import Declaration, declarations
from mcheck._spec.kinds import Kind
from mcheck._spec.protocol import all_params
from mcheck._spec.rules import BUILT_IN, PROTOCOL, Rule, method_rules
from mcheck._spec.scenario import Scenario

_JUDGED = (Kind.INVARIANT, Kind.AT_END, Kind.SOMETIMES)
_UNUSED = ("checkpoint", "resume", "workers", "scheduler", "profile")


class Blueprint:
    """All that an execution needs to know of a scenario: its processes, properties and watched packages."""

    def __init__(
        self,
        cls: type[Scenario],
        params: Mapping[str, Any],
        options: Options,
        *,
        every: bool = False,
        debugs: bool = False,
    ) -> None:
        """With `every`, a control has all of its properties and not only those that it names."""
        refuse_optimised_python()
        if not hasattr(os, "fork"):
            raise ModelError("A Scenario needs os.fork(), which this system lacks. On Windows, use WSL.")
        for name in _UNUSED:
            if getattr(options, name):
                raise UsageError(
                    f"{name} (--{name}) has no effect on the scenario {cls.__name__}. Leave it out."
                )
        self.cls, self.given, self.options = cls, dict(params), options
        self.harness, self.debugs = cls._mc_harness, debugs
        self.call = callers.current.get()  # None on the command line
        self.fixtures = fixtures.of_running_test()
        self.params = all_params(cls, params)
        self.violates, self.bound = cls._mc_violates, cls._mc_preemptions
        self.stall, self.sample = cls._mc_stall, cls._mc_sample
        self.function: Callable[..., Any] | None = getattr(cls, "_mc_function", None)  # of the short form
        self.processes: dict[str, tuple[Callable[..., Any], Declaration]] = {}
        self.properties: dict[str, Rule] = {}
        self._marked: list[Callable[..., Any]] = []
        for name, (method, declared) in declarations(cls).items():
            self._marked.append(method)
            self._add(name, method, declared)
        if not self.processes:
            raise ModelError(f"{cls.__name__} has no @process, so nothing would run. Mark a method with it.")
        known = [*self.properties, *BUILT_IN]
        for name in self.violates:
            if name not in known:
                raise ModelError(
                    f"{cls.__name__} has violates={name!r}, which is none of its properties. "
                    + known_names(name, known, "properties")
                )
        if self.violates and not every:
            self.properties = {name: rule for name, rule in self.properties.items() if name in self.violates}
        self.watched = tuple(path for name in cls._mc_watch for path in self._paths(name))
        self.watched += installed_application()
        self.home = os.getcwd()

    def _add(self, name: str, method: Callable[..., Any], declared: Declaration) -> None:
        if declared.kind is Kind.PROCESS:
            self.processes[name] = method, declared
        elif declared.kind in _JUDGED:
            [self.properties[name]] = method_rules(self.cls, name, method, declared, PROTOCOL)
        else:
            raise ModelError(
                f"{self.cls.__name__}.{name} ({place_of(method)}) is marked "
                f"@{'fault' if declared.fault else declared.kind}, which needs the state graph "
                f"of a Protocol. "
                "A Scenario has @process, @invariant, @at_end and @sometimes. Use those, or subclass "
                "mcheck.Protocol."
            )

    def _paths(self, name: str) -> list[str]:
        """The file or the folders that hold a watched package."""
        start = f"{self.cls.__name__} has watch={name!r}, which"
        try:
            module = importlib.import_module(name)
        except (ImportError, ValueError, TypeError) as error:
            raise ModelError(
                f"{start} cannot be imported: {error}. Give the name that `import` takes."
            ) from None
        if module_origin(module) in ("standard", "mcheck"):
            raise ModelError(
                f"{start} is part of Python or of mcheck. Only an installed package can be watched."
            )
        paths = [folder + os.sep for folder in getattr(module, "__path__", ())] or [str(module.__file__)]
        if not paths[0].endswith((os.sep, ".py")):
            raise ModelError(
                f"{start} is not written in Python, so its accesses cannot be seen. Leave it out."
            )
        return paths

    @property
    def file(self) -> str | None:
        return getattr(sys.modules.get(self.cls.__module__), "__file__", None)

    @property
    def stops_at_first(self) -> bool:
        """Whether any violation settles the result."""
        return not self.options.keep_going and len(self.violates) < 2

    def functions(self) -> list[Callable[..., Any]]:
        """The user's functions that every execution calls."""
        if self.function:
            return [self.function]
        return [*self._marked, *filter(inspect.isfunction, [self.cls.__init__])]

    def refusal(self, fact: str, line: Line | None, library: str | None = None, title: str = "") -> str:
        """The message that refuses the scenario. `fact` goes on from its name."""
        where = f" ({place(*line)})" if line else ""
        return mask(f"{title or self.cls.__name__}{where} {fact}") + (
            f" This was inside {library}." if library else ""
        )

    def blank_properties(self) -> dict[str, PropertyResult]:
        """Every property that is checked, undecided."""
        declared = {
            name: PropertyResult(name, rule.kind, "incomplete", source=source_of(rule.function))
            for name, rule in self.properties.items()
        }
        return declared | {name: PropertyResult(name, Kind.BUILT_IN, "incomplete") for name in BUILT_IN}


def instances(declared: Declaration, scenario: Any) -> Iterator[dict[str, Any]]:
    """The keywords for each combination of a method's domains."""
    domains = [domain(scenario) if callable(domain) else domain for domain in declared.domains.values()]
    ordered = [
        sorted(domain, key=repr) if isinstance(domain, set | frozenset) else domain for domain in domains
    ]
    return (dict(zip(declared.domains, values, strict=True)) for values in product(*ordered))
