"""Tools that run in parallel each append to a copy of a list, and the merge keeps only one.

An agent framework gives each tool call a snapshot of the session, and merges each call's changes
back when it ends. Run one after another the tools are fine, which is how they are usually tested.
"""

from mcheck import Protocol, at_end, process, sometimes, tool

TOOLS = ("flights", "hotels", "cars")


class Session:
    """A change is the whole new value of a key, and the last one merged wins."""

    def __init__(self) -> None:
        self.state: dict[str, list[str]] = {"findings": []}

    def snapshot(self) -> dict[str, list[str]]:
        return {key: list(items) for key, items in self.state.items()}

    def merge(self, before: dict[str, list[str]], after: dict[str, list[str]]) -> None:
        self.state.update(after)


class LastMergeWins(Protocol, violates="every_finding_is_kept"):
    session_class = Session

    def __init__(self) -> None:
        self.session = tool(self.session_class())
        self.running = 0

    @process(name=TOOLS)
    def call_tool(self, name: str) -> None:
        before = self.session.snapshot()
        self.running += 1
        self.session.merge(before, {"findings": [*before["findings"], name]})
        self.running -= 1

    @at_end
    def every_finding_is_kept(self) -> None:
        findings = self.session.snapshot()["findings"]
        assert sorted(findings) == sorted(TOOLS), f"the session holds {findings}"

    @sometimes
    def all_tools_run_at_once(self) -> bool:
        return self.running == len(TOOLS)


class ConcatenatingSession(Session):
    def merge(self, before: dict[str, list[str]], after: dict[str, list[str]]) -> None:
        for key, items in after.items():
            self.state[key] += items


class ConcatenateCopies(LastMergeWins, violates="every_finding_is_kept"):
    """The first fix that comes to mind. Each copy includes what was there, which now appears twice."""

    session_class = ConcatenatingSession


class AppendingSession(Session):
    def merge(self, before: dict[str, list[str]], after: dict[str, list[str]]) -> None:
        for key, items in after.items():
            self.state[key] += items[len(before[key]) :]


class MergeAdditions(LastMergeWins):
    """Only what each call added is merged."""

    session_class = AppendingSession
