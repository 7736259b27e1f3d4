"""A flow is saved between one agent finishing and the next being queued, and resumes as "complete".

A flow runs its agents in turn, and takes an empty queue to mean that it is done. Something else saves
it now and then, at a moment that the flow does not choose. Every saved copy must resume to the end.
"""

from dataclasses import dataclass

from mcheck import Protocol, at_end, process, sometimes, tool

AGENTS = ("researcher", "writer", "reviewer")


@dataclass(frozen=True)
class Saved:
    queue: tuple[str, ...]
    finished: tuple[str, ...]


class Flow:
    def __init__(self, saved: Saved) -> None:
        self.queue, self.finished = list(saved.queue), list(saved.finished)

    def save(self) -> Saved:
        return Saved(tuple(self.queue), tuple(self.finished))

    def next_agent(self) -> str | None:
        return self.queue[0] if self.queue else None

    def finish(self, agent: str) -> None:
        self.queue.remove(agent)
        self.finished.append(agent)

    def queue_after(self, agent: str) -> None:
        self.queue += AGENTS[AGENTS.index(agent) + 1 :][:1]

    def hand_over(self, agent: str) -> None:
        self.finish(agent)
        self.queue_after(agent)


class OneHandover(Protocol):
    """Finishing one agent and queueing the next are one call, so no save comes between them."""

    def __init__(self) -> None:
        self.flow = tool(Flow(Saved(AGENTS[:1], ())))
        self.saved: Saved | None = None

    def advance(self, flow: Flow, agent: str) -> None:
        flow.hand_over(agent)

    def run(self, flow: Flow) -> None:
        while agent := flow.next_agent():
            self.advance(flow, agent)

    @process
    def runner(self) -> None:
        self.run(self.flow)

    @process
    def saver(self) -> None:
        self.saved = self.flow.save()

    @at_end
    def resumes_to_the_end(self) -> None:
        assert self.saved
        resumed = Flow(self.saved)
        self.run(resumed)
        assert resumed.finished == list(AGENTS), f"the resumed flow is complete after {resumed.finished}"

    @sometimes
    def saved_half_way(self) -> bool:
        return self.saved is not None and 0 < len(self.saved.finished) < len(AGENTS)


class FinishThenQueue(OneHandover, violates="resumes_to_the_end"):
    """For a moment the queue is empty."""

    def advance(self, flow: Flow, agent: str) -> None:
        flow.finish(agent)
        flow.queue_after(agent)


class QueueThenFinish(OneHandover, violates="resumes_to_the_end"):
    """Swapping the two calls moves the gap. The resumed flow queues the next agent a second time."""

    def advance(self, flow: Flow, agent: str) -> None:
        flow.queue_after(agent)
        flow.finish(agent)
