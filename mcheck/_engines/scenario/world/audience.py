"""Those outside the world whom it asks and tells: the execution, and whoever takes down a trace."""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn, Protocol

from mcheck._engines.scenario.steps import Line, Location
from mcheck._engines.scenario.world.actors import Offer, Wait


class Director(Protocol):
    """What the world needs of the execution that runs in it."""

    def before_pause(self) -> None:
        """Complete the footprint of the current thread, which is about to stop or to end."""

    def after_pause(self) -> None:
        """Take up what the current thread was in the midst of."""

    def after_step(self) -> None:
        """Judge the state."""

    def more_offers(self, offers: list[Offer], is_free: bool) -> list[Offer]:
        """What may happen besides these offers, but never has to."""

    def look_again(self) -> bool:
        """Nothing can happen. True if something has been woken, to make sure of that."""

    def stand_still(self) -> NoReturn:
        """End the execution, in which nothing more can happen."""

    def freeze(self, function: str) -> NoReturn:
        """End the execution, in which this coroutine goes round for ever unless a thread steps in."""

    def pass_time(self) -> None:
        """Make sure that the clock may move, as it is about to."""

    def halt(self, limit: str) -> NoReturn:
        """End the search as incomplete, because the machine cannot do what the execution asks."""

    def check_limits(self, error: BaseException) -> None:
        """Halt if this error of an operation comes from a limit of the machine."""

    def run_on(self) -> NoReturn:
        """End the execution, which has taken too many steps."""

    def fail(self, error: BaseException) -> NoReturn:
        """End the execution with an exception that nothing caught."""

    def refuse(
        self, fact: str, line: Line | None = None, title: str = "", library: str | None = None
    ) -> NoReturn:
        """End the search with a model error."""


class LibraryNarrator(Protocol):
    """Is told of the calls that watched code makes, some of which go into libraries."""

    def announce(
        self,
        site: str,
        function: Any,
        arguments: tuple[Any, ...],
        keywords: dict[str, Any] | None,
        before: Callable[[], Callable[[Any], None] | None],
    ) -> Callable[[Any], None] | None:
        """Call `before`, and give what is to be called with the result in place of what that gives."""

    def note_lock(self, lock: Location) -> None: ...

    def enter(self, frame: FrameType) -> None: ...

    def leave(self, frame: FrameType, result: Any) -> None: ...


class Narrator(Protocol):
    """Is told what happens, when a trace is wanted."""

    @property
    def libraries(self) -> LibraryNarrator: ...

    def attempt(self) -> Callable[[str, OSError], None]: ...

    def task_made(self, task: Any) -> None: ...

    def cancels(self, task: Any) -> None: ...

    def lock_awaited(self, lane: str) -> str | None: ...

    def begin(self, offers: list[Offer], position: int) -> None: ...

    def pass_by(self, wait: Wait) -> None: ...

    def end(self) -> None: ...

    def event(
        self, kind: str, text: str, outcome: str | None = None, location: Location | None = None
    ) -> None: ...

    def leave_lane(self) -> None: ...

    def timer_set(self, number: int) -> None: ...

    def answer(self, outcome: str) -> None: ...

    def chose(self, label: str | None, options: Any, position: int) -> None: ...

    def calling(self, call: Any) -> Callable[[Any, BaseException | None, str], None]: ...

    def take_back(self) -> None: ...

    def lane_name(self, lane: Any) -> str: ...

    def killed(self, name: str, lost: str) -> None: ...

    def spell(self, value: Any) -> str: ...

    def name_of(self, obj: Any) -> str: ...
