"""How an integration tells the runtime about its framework."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from mcheck._runtime.origins import trusted_packages


@dataclass(frozen=True)
class Integration:
    """A framework whose own use of the clock, of chance and of threads has been brought under control."""

    packages: tuple[str, ...]  # the framework, and then the libraries that it brings with it
    running_part: Callable[[], str | None]  # names the part of the user's program that is running
    wrong_entry: str  # the refusal for code that runs the framework without going through the integration
    machinery: tuple[type, ...] = ()  # its classes whose objects change, but keep nothing from run to run


registered: list[Integration] = []


def register(integration: Integration) -> Integration:
    registered.append(integration)
    trusted_packages.update(integration.packages)
    return integration
