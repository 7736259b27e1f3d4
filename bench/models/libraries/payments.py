"""Transfers that hold money, and then settle with a fee or are refunded. The amounts are `Decimal`."""

from decimal import ROUND_HALF_UP, Decimal

from mcheck import Protocol, action, invariant, require

CENT, RATE, START = Decimal("0.01"), Decimal("0.015"), Decimal("5.00")
AMOUNTS = (Decimal("1.00"), Decimal("2.50"))


class Overdrawn(Exception):
    pass


class Payments(Protocol):
    def __init__(self, n=3, transfers=6):
        self.left = transfers
        self.balance = dict.fromkeys(range(n), START)
        self.held = {}
        self.fees = Decimal("0.00")

    def withdraw(self, account, amount):
        if self.balance[account] < amount:
            raise Overdrawn(account)
        self.balance[account] -= amount

    @action(payer=lambda s: s.balance, payee=lambda s: s.balance, amount=AMOUNTS)
    def hold(self, payer, payee, amount):
        require(self.left and payer != payee and payer not in self.held)
        self.left -= 1
        try:
            self.withdraw(payer, amount)
        except Overdrawn:
            return
        self.held[payer] = payee, amount

    @action(payer=lambda s: s.held)
    def settle(self, payer):
        payee, amount = self.held.pop(payer)
        fee = (amount * RATE).quantize(CENT, rounding=ROUND_HALF_UP)
        self.balance[payee] += amount - fee
        self.fees += fee

    @action(payer=lambda s: s.held)
    def refund(self, payer):
        self.balance[payer] += self.held.pop(payer)[1]

    @invariant
    def money_is_conserved(self):
        held = sum(amount for _, amount in self.held.values())
        return sum(self.balance.values()) + held + self.fees == START * len(self.balance)

    @invariant
    def nobody_is_overdrawn(self):
        return min(self.balance.values()) >= 0
