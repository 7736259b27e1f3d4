"""Google ADK: two sub-agents of a ParallelAgent check one budget and then spend it."""

from google.adk.agents import LlmAgent, ParallelAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai.types import Content, Part

from mcheck import Scenario, invariant, process, tool


def travel_agent(model, budget, atomic):
    async def buy(price: int) -> str:
        """Buy a ticket if the budget allows."""
        if await budget.left() >= price:
            await budget.spend(price, only_if_covered=atomic)
        return "done"

    buyers = [LlmAgent(name=name, model=model, tools=[buy]) for name in ("flights", "hotels")]
    return ParallelAgent(name="trip", sub_agents=buyers)


class Budget:
    def __init__(self):
        self.amount = 100

    async def left(self):
        return self.amount

    async def spend(self, price, only_if_covered):
        if self.amount >= price or not only_if_covered:
            self.amount -= price


class Scripted(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        done = llm_request.contents[-1].parts[0].function_response
        part = Part(text="done") if done else Part.from_function_call(name="buy", args={"price": 70})
        yield LlmResponse(content=Content(role="model", parts=[part]))


class Fixed(Scenario, preemptions=0):
    atomic = True

    def __init__(self):
        self.budget = tool(Budget())

    @process
    async def traveller(self):
        runner = InMemoryRunner(travel_agent(Scripted(model="scripted"), self.budget, self.atomic))
        await runner.run_debug("book my trip", quiet=True)

    @invariant
    def within_budget(self):
        return self.budget.amount >= 0


class Buggy(Fixed, violates="within_budget"):
    atomic = False
