"""Workers queue for a lock. The subclasses state that each is served, in three ways."""

from mcheck import Protocol, action, eventually, invariant, ltl, require


class Safety(Protocol):
    def __init__(self, n=7):
        self.ids = range(n)
        self.pc = ["idle"] * n
        self.holder = None

    @action(i=lambda s: s.ids, fair="weak")
    def advance(self, i):
        self.pc[i] = {"idle": "think", "think": "ready", "ready": "want"}.get(self.pc[i], self.pc[i])

    @action(i=lambda s: s.ids, fair="strong")
    def take(self, i):
        require(self.pc[i] == "want" and self.holder is None)
        self.holder, self.pc[i] = i, "cs"

    @action(i=lambda s: s.ids, fair="weak")
    def release(self, i):
        require(self.pc[i] == "cs")
        self.holder, self.pc[i] = None, "idle"

    @invariant
    def exclusive(self):
        return self.pc.count("cs") <= 1


class Strong(Safety):
    @eventually(i=lambda s: s.ids, after=lambda s, i: s.pc[i] == "want")
    def served(self, i):
        return self.pc[i] == "cs"


class Ltl(Safety):
    served = ltl.forall(
        lambda s: s.ids, lambda i: ltl.leads_to(lambda s: s.pc[i] == "want", lambda s: s.pc[i] == "cs")
    )


def often(i, where):
    return ltl.always(ltl.eventually(lambda s: s.pc[i] == where))


class Assumed(Safety):
    """If everybody wants it again and again, everybody gets it again and again."""

    served = ltl.implies(
        ltl.forall(lambda s: s.ids, lambda i: often(i, "want")),
        ltl.forall(lambda s: s.ids, lambda i: often(i, "cs")),
    )
