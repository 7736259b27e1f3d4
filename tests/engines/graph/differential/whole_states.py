"""Protocols whose guards and properties are long conjunctions over the whole state, which may raise."""

from expressions import expression
from generated import Source, initializer, method
from hypothesis import strategies as st

STARTS = ["self.a, self.b = 0, 1", "self.xs = [0, 1]", "self.s, self.d, self.ps = {1}, {0: 1}, set()"]
WRITES = [
    "self.a = {} % 3",
    "self.b = {} % 2",
    "self.xs[1] = {} % 3",
    "self.s ^= {{{} % 3}}",
    "self.d[1] = {} % 2",
    "self.ps.add(({} % 2, 1))",
    "self.d.pop({}, None)",
]


def conjunction(random):
    operands = [expression(random, "bool", 2, "self.") for _ in range(random.randint(2, 4))]
    return " and ".join(f"({operand} or self.a != {random.randrange(3)})" for operand in operands)


def steps(random):
    members = [initializer(STARTS)]
    for number, write in enumerate(random.sample(WRITES, 4)):
        guard = [f"require({conjunction(random)})"] if random.random() < 0.3 else []
        value = f"({expression(random, 'int', random.randrange(3), 'self.')} + x)"
        lines = [*guard, write.format(value)]
        members.append(method("action", f"step{number}", lines, domains={"x": "range(2)"}))
    return members


@st.composite
def whole_state_protocols(draw):
    """Each property catches what its conjunction raises."""
    random = draw(st.randoms(use_true_random=True))
    members = steps(random)
    for number in range(4):
        kind = random.choice(["invariant", "invariant", "sometimes", "at_end"])
        lines = [f"try: return {conjunction(random)}", f"except Exception: return {random.random() < 0.5}"]
        members.append(method(kind, f"claim{number}", lines, domains={}))
    return Source("\n".join(members))


@st.composite
def raising_protocols(draw):
    """The invariant is true in each state where it does not raise."""
    random = draw(st.randoms(use_true_random=True))
    claim = method("invariant", "claim", [f"return ({conjunction(random)}) or True"], domains={})
    return Source("\n".join([*steps(random), claim]))
