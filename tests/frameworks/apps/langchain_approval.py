"""LangChain's create_agent: a payment is approved once, and the retry middleware makes it twice."""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain.tools import ToolRuntime
from langchain.tools import tool as agent_tool
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from mcheck import Scenario, at_end, invariant, process, tool


def payments_agent(model, bank, keyed):
    @agent_tool
    def pay(amount: int, runtime: ToolRuntime) -> str:
        """Pay the invoice."""
        bank.pay(amount, runtime.tool_call_id if keyed else None)
        return "paid"

    middleware = [HumanInTheLoopMiddleware({"pay": True}), ToolRetryMiddleware(max_retries=1)]
    return create_agent(model, [pay], middleware=middleware, checkpointer=InMemorySaver())


class Bank:
    def __init__(self):
        self.payments = []

    def pay(self, amount, key):
        if key is None or key not in self.payments:
            self.payments.append(key)


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


class Fixed(Scenario, preemptions=0):
    keyed = True

    def __init__(self):
        self.bank = tool(Bank(), failures=1)

    @process
    def clerk(self):
        call = AIMessage("", tool_calls=[{"name": "pay", "args": {"amount": 5}, "id": "call1"}])
        agent = payments_agent(Scripted(messages=iter([call, "done"])), self.bank, self.keyed)
        config = {"configurable": {"thread_id": "1"}}
        agent.invoke({"messages": ["pay it"]}, config, durability="exit")
        agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config, durability="exit")

    @invariant
    def paid_once(self):
        return len(self.bank.payments) <= 1

    @at_end
    def paid(self):
        return len(self.bank.payments) == 1


class Buggy(Fixed, violates="paid_once"):
    keyed = False
