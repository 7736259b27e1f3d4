"""OpenAI Agents SDK: a planner, three researchers in parallel, and a writer. Paid searches share one budget.

Bug: the tool reads the budget and then writes it, so three searches are paid for with two credits. Fix: take
a credit in one call.
"""

import asyncio
import json
from dataclasses import dataclass
from typing import Any

from agents import (
    Agent,
    Model,
    ModelResponse,
    RunContextWrapper,
    Runner,
    Usage,
    function_tool,
    set_tracing_disabled,
)
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

from mcheck import Scenario, invariant, process, tool

set_tracing_disabled(True)


# ---- application
@dataclass
class Services:
    budget: Any
    web: Any
    is_atomic: bool


@function_tool
async def search(ctx: RunContextWrapper[Services], query: str) -> str:
    """Search the web, for one credit."""
    services = ctx.context
    if services.is_atomic:
        is_allowed = await services.budget.take()
    elif is_allowed := (left := await services.budget.get()) > 0:
        await services.budget.put(left - 1)
    return await services.web.search(query) if is_allowed else "no credit is left"


async def report(model, services, researchers):
    async def ask(name, text, tools=()):
        agent = Agent(name=name, instructions=name, model=model, tools=list(tools))
        return (await Runner.run(agent, text, context=services)).final_output

    plan = await ask("planner", "question")
    notes = await asyncio.gather(*(ask("researcher", f"{plan} {n}", [search]) for n in range(researchers)))
    return await ask("writer", " ".join(notes))


# ---- harness
class Budget:
    def __init__(self, left):
        self.left = left

    async def get(self):
        return self.left

    async def put(self, left):
        self.left = left

    async def take(self):
        self.left -= 1
        return self.left >= 0


class Web:
    searches = 0

    async def search(self, query):
        self.searches += 1
        return "hits"


class Scripted(Model):
    """A researcher searches once, and everyone then answers."""

    async def get_response(self, system_instructions, input, *args, **kwargs):
        if system_instructions == "researcher" and len(input) == 1:
            arguments = json.dumps({"query": "topic"})
            output = ResponseFunctionToolCall(
                type="function_call", name="search", call_id="c", arguments=arguments
            )
        else:
            text = ResponseOutputText(type="output_text", text=system_instructions, annotations=[])
            output = ResponseOutputMessage(
                type="message", id="m", role="assistant", status="completed", content=[text]
            )
        return ModelResponse(output=[output], usage=Usage(), response_id=None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


class Fixed(Scenario, preemptions=0):
    is_atomic = True

    def __init__(self, researchers=3):
        self.researchers, self.budget, self.web = researchers, tool(Budget(researchers - 1)), tool(Web())

    @process
    async def customer(self):
        await report(Scripted(), Services(self.budget, self.web, self.is_atomic), self.researchers)

    @invariant
    def within_budget(self):
        return self.web.searches < self.researchers


class Buggy(Fixed, violates="within_budget"):
    is_atomic = False
