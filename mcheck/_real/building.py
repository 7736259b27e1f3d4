"""Makes a protocol's real objects."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from mcheck._real.executor import Executor, model_error, raised
from mcheck._real.threaded import resume
from mcheck._runtime.errors import Disabled, ModelError
from mcheck._runtime.execution import Run
from mcheck._runtime.hosts import own_dict
from mcheck._spec.rules import World
from mcheck._spec.worlds import build, group_of, hosts_made
from mcheck._values.freeze import Freezer
from mcheck._values.terms import Term


class Hosts(NamedTuple):
    """The hosts that one run of `__init__` made."""

    world: World
    terms: dict[Hashable, Term]  # of their keys
    groups: dict[Term, str]


def _own_copy(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except Exception:
        return value


def construct(executor: Executor, run: Run, cls: type, params: Mapping[str, Any]) -> Hosts | None:
    """Run `__init__` once. None if a guard ruled this branch out."""
    keywords = {name: _own_copy(value) for name, value in params.items()}
    executor.codec.start_over()
    protocol, error = executor.execute(run, build, run, cls, keywords)
    if isinstance(error, Disabled):
        return None
    if error:
        raise raised(error, "")
    hosts = hosts_made(run, protocol)
    terms = {key: Freezer(executor.codec).freeze(key) for key in hosts}
    for key, host in hosts.items():
        executor.codec.add_host(host, terms[key], own_dict(host))
    return Hosts(
        World(hosts, resume), terms, {terms[key]: group_of(key, host) for key, host in hosts.items()}
    )


def init_error(cls: Any, fact: str, line: tuple[str, int] | None = None) -> ModelError:
    return model_error(f"{cls.__name__}.__init__", cls.__init__, fact, line)


NO_INITIAL_STATE = "has no initial state: a require() fails, or a choose() has no options."
