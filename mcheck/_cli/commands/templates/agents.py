"""A client pays over a network that can deliver a message twice. Is it ever charged twice?"""

from dataclasses import dataclass

from mcheck import Agent, Network, Protocol, action, invariant, on, sometimes


@dataclass(frozen=True)  # messages are immutable values
class Pay:
    order: int


@dataclass(frozen=True)
class Receipt:
    order: int


class Client(Agent):
    def __init__(self, bank: str) -> None:
        self.bank = bank
        self.paid = False

    @action(budget=1)  # an agent's own step, taken at most once
    def pay(self) -> None:
        self.send(self.bank, Pay(order=1))

    @on(Receipt)  # runs, atomically, when such a message is delivered
    def receipt(self, message: Receipt, sender: str) -> None:
        self.paid = True


class Bank(Agent):
    def __init__(self) -> None:
        self.charges: list[int] = []

    @on(Pay)
    def charge(self, message: Pay, sender: str) -> None:
        if message.order not in self.charges:
            self.charges.append(message.order)
        self.send(sender, Receipt(message.order))


class Starter(Protocol):
    """The bank remembers the orders that it has charged."""

    bank_class = Bank

    def __init__(self, duplicates: int = 1) -> None:  # keywords are parameters: try --set duplicates=2
        self.net = Network(drops=1, duplicates=duplicates)  # mcheck tries every order and every fault
        self.banks = self.net.spawn(self.bank_class, 1, name="bank")
        self.clients = self.net.spawn(Client, 1, bank="bank1")

    @invariant  # true in every state that can be reached
    def charged_once(self) -> None:
        assert len(self.banks["bank1"].charges) <= 1, "one order was charged twice"

    @sometimes  # true in some state, so that doing nothing is no way to pass
    def client_gets_receipt(self) -> bool:
        return self.clients["client1"].paid


class ForgetfulBank(Bank):
    def charge(self, message: Pay, sender: str) -> None:
        self.charges.append(message.order)
        self.send(sender, Receipt(message.order))


class ChargesEveryTime(Starter, violates="charged_once"):
    """A control: it is broken on purpose, and mcheck must catch it."""

    bank_class = ForgetfulBank
