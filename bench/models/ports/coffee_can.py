"""Gries's coffee can: the parity of the white beans decides the last bean. Every state is initial.

Ported from CoffeeCan/CoffeeCan in tlaplus/Examples at 32a32c7. Its hypothesis about the initial state is
written as the stronger leads-to, `last_bean`.
"""

from mcheck import Protocol, action, choose, eventually, invariant, require, transition


class CoffeeCan(Protocol):
    def __init__(self, beans=100):
        self.most = beans
        total = choose(range(1, beans + 1))
        self.black = choose(range(total + 1))
        self.white = total - self.black

    @action(fair="weak")
    def two_black(self):
        require(self.black >= 2)
        self.black -= 1

    @action(fair="weak")
    def two_white(self):
        require(self.white >= 2)
        self.white -= 2
        self.black += 1

    @action(fair="weak")
    def one_of_each(self):
        require(self.black >= 1 and self.white >= 1)
        self.black -= 1

    @invariant
    def type_ok(self):
        return 0 <= self.black <= self.most and 0 <= self.white <= self.most

    @transition
    def decreases(self, before):
        return self.black + self.white < before.black + before.white

    @transition
    def parity(self, before):
        return self.white % 2 == before.white % 2

    @eventually
    def terminates(self):
        return self.black + self.white == 1

    @eventually(odd=(0, 1), after=lambda s, odd: s.white % 2 == odd)
    def last_bean(self, odd):
        return (self.black, self.white) == (1 - odd, odd)
