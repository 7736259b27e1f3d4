"""pydantic-ai: a tool turns a timeout into ModelRetry, so a refund whose reply was lost is made twice."""

from pydantic_ai import Agent, ModelRetry, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from mcheck import scenario, tool


def support_agent(model, keyed):
    agent = Agent(model, deps_type=object)

    @agent.tool
    async def refund(context: RunContext[object], order: int) -> str:
        try:
            await context.deps.refund(order, key=f"order-{order}" if keyed else None)
        except TimeoutError as error:
            raise ModelRetry("The bank timed out.") from error
        return "refunded"

    return agent


class Bank:
    def __init__(self):
        self.refunds = []

    async def refund(self, order, key):
        if key is None or key not in self.refunds:
            self.refunds.append(key)


async def scripted(messages, _):
    done = messages[-1].parts[0].content == "refunded"
    return ModelResponse([TextPart("done") if done else ToolCallPart("refund", {"order": 1})])


async def refund_once(keyed):
    bank = tool(Bank(), failures=1)
    await support_agent(FunctionModel(scripted), keyed).run("refund order 1", deps=bank)
    assert len(bank.refunds) == 1


@scenario(preemptions=1)
async def fixed():
    await refund_once(keyed=True)


@scenario(preemptions=1, violates="no_exceptions")
async def buggy():
    await refund_once(keyed=False)
