"""OpenAI Agents SDK: Runner.run, custom Model, input guardrail, handoff, parallel function tools, session.
Bug 1: two parallel add_credit calls read-modify-write one balance (lost update). Fix: compare-and-set.
Bug 2: the guardrail runs in parallel (the default), so a tool can take effect before it trips. Fix:
run_in_parallel=False."""

import json
import logging
from dataclasses import dataclass
from typing import Any

from agents import (
    Agent,
    GuardrailFunctionOutput,
    InputGuardrailTripwireTriggered,
    Model,
    ModelResponse,
    RunContextWrapper,
    Runner,
    SQLiteSession,
    Usage,
    function_tool,
    input_guardrail,
    set_tracing_disabled,
)
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

from mcheck import Scenario, at_end, invariant, process, tool

set_tracing_disabled(True)

# ---- application
log = logging.getLogger("billing")


class Accounts:
    def __init__(self):
        self.balance = 0

    async def get(self):
        return self.balance

    async def put(self, value, expected=None):
        if expected is not None and expected != self.balance:
            return False
        self.balance = value
        return True


class Moderation:
    async def flagged(self, text):
        return "fraud" in text


@dataclass
class Deps:
    accounts: Any
    moderation: Any
    cas: bool = True


@function_tool
async def add_credit(ctx: RunContextWrapper[Deps], amount: int) -> str:
    """Add credit to the customer's account."""
    while True:
        balance = await ctx.context.accounts.get()
        if await ctx.context.accounts.put(balance + amount, balance if ctx.context.cas else None):
            log.info("credited %s", amount)
            return "ok"


def build(model, parallel_guardrail=False):
    @input_guardrail(run_in_parallel=parallel_guardrail)
    async def no_fraud(ctx, agent, input):
        return GuardrailFunctionOutput(
            output_info=None, tripwire_triggered=await ctx.context.moderation.flagged(str(input))
        )

    billing = Agent(name="billing", instructions="Handle credits.", tools=[add_credit], model=model)
    return Agent(
        name="triage", instructions="Route.", handoffs=[billing], input_guardrails=[no_fraud], model=model
    )


def build_direct(model, parallel_guardrail):
    triage = build(model, parallel_guardrail)
    return triage.handoffs[0].clone(input_guardrails=triage.input_guardrails)


async def handle(agent, text, deps, session=None):
    try:
        return (await Runner.run(agent, text, context=deps, session=session)).final_output
    except InputGuardrailTripwireTriggered:
        return "blocked"


# ---- harness
def call(name, id, **args):
    return ResponseFunctionToolCall(
        type="function_call", name=name, call_id=id, id=id, arguments=json.dumps(args)
    )


def say(text):
    return ResponseOutputMessage(
        type="message",
        id="m",
        role="assistant",
        status="completed",
        content=[ResponseOutputText(type="output_text", text=text, annotations=[])],
    )


class Scripted(Model):
    def __init__(self, *turns):
        self.turns = list(turns)

    async def get_response(self, *args, **kwargs):
        return ModelResponse(output=self.turns.pop(0), usage=Usage(), response_id=None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


def two_credits():
    return Scripted(
        [call("transfer_to_billing", "c0")],
        [call("add_credit", "c1", amount=5), call("add_credit", "c2", amount=7)],
        [say("done")],
    )


def one_credit():
    return Scripted([call("add_credit", "c1", amount=5)], [say("done")])


class Fixed(Scenario, preemptions=1):
    cas = True

    def __init__(self):
        self.accounts, self.moderation = tool(Accounts()), tool(Moderation())

    def session(self):
        return None

    @process
    async def customer(self):
        await handle(
            build(two_credits()), "credit me", Deps(self.accounts, self.moderation, self.cas), self.session()
        )

    @at_end
    def nothing_lost(self):
        return self.accounts.balance == 12


class Buggy(Fixed, violates="nothing_lost"):
    cas = False


class GuardFixed(Scenario, preemptions=1):
    parallel = False

    def __init__(self):
        self.accounts, self.moderation = tool(Accounts()), tool(Moderation())

    @process
    async def customer(self):
        await handle(build_direct(one_credit(), self.parallel), "fraud", Deps(self.accounts, self.moderation))

    @invariant
    def blocked_input_has_no_effect(self):
        return self.accounts.balance == 0


class GuardBuggy(GuardFixed, violates="blocked_input_has_no_effect"):
    parallel = True


class SessionFixed(Fixed):
    def session(self):
        return SQLiteSession("conversation_1")


class SessionBuggy(SessionFixed, violates="nothing_lost"):
    cas = False
