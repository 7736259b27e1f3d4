"""A scenario's trace has only the state that was touched."""

from dataclasses import dataclass

import mcheck
from mcheck import Scenario, at_end, process, tool, wait_until
from mcheck._results.data import show


@dataclass
class Account:
    balance: int = 0
    owner: str = "ann"

    def pay(self):
        self.balance += 1


def last_state(scenario):
    [trace] = [found.trace for found in mcheck.verify(scenario).properties if found.trace]
    return {name: show(value) for name, value in trace.states()[-1].items()}, trace.left_out


def test_what_nothing_touched_is_left_out_at_any_depth():
    class Shop(Scenario):
        def __init__(self):
            self.idle, self.bank, self.limit = Account(), tool(Account()), 1
            self.accounts = {"a": [Account()], "b": [Account()]}
            self.compared, self.replaced, self.prices = Account(), Account(), {"Pear": 1}

        @process
        def work(self):
            self.bank.pay()
            self.accounts["a"][0].pay()
            self.replaced = Account(5)
            assert self.compared == Account() and not self.prices.get("pear")

        @at_end
        def in_limit(self):
            return self.limit < 1

    assert last_state(Shop) == (
        {
            "bank": "Account(balance=1)",
            "limit": "1",
            "accounts": "{'a': [Account(balance=1)]}",
            "compared": "Account(balance=0, owner='ann')",
            "replaced": "Account(balance=5, owner='ann')",
            "prices": "{'Pear': 1}",
        },
        4,
    )


def test_what_is_waited_for_under_another_name_stays():
    class Stuck(Scenario):
        def __init__(self):
            account = self.account = Account()
            self.is_paid = lambda: account.balance > 0

        @process
        def work(self):
            wait_until(self.is_paid)

    assert last_state(Stuck)[0]["account"] == "Account(balance=0)"
