"""Hypothesis strategies that write protocols, as source text with one class named `Generated`."""

import re
import textwrap
from typing import NamedTuple

from attribute_kinds import PRELUDE
from hypothesis import strategies as st

FLAGS = ["", "", "fair='weak'", "fair='strong'", "optional=True", "idle=True", "budget=1", "budget=2"]
FAIRNESS = [
    *["", "fair='weak'", "fair='strong'"] * 3,
    *["optional=True", "idle=True", "idle=True, fair='weak'", "idle=True, optional=True"],
    "budget=2, fair='weak'",
]
DOMAINS = {"x": "range(3)", "p": "lambda s: s.nodes", "q": "lambda s: s.nodes", "w": "lambda s: s.colours"}


class Source(NamedTuple):
    body: str
    may_be_refused: bool = False

    @property
    def text(self):
        return f"{PRELUDE}\n\nclass Generated(Protocol):\n{textwrap.indent(self.body, '    ')}"

    def _repr_pretty_(self, printer, cycle):
        printer.text(f"\nclass Generated(Protocol):\n{textwrap.indent(self.body, '    ')}")


def method(decorator, name, lines, options=(), leading="self", domains=DOMAINS, after=None):
    """A marked method, with a parameter for each of x, p, q and w that its code mentions."""
    body = "\n".join(lines)
    names = [one for one in domains if re.search(rf"(?<![.'\w]){one}\b", f"{body} {after}")]
    options = [*filter(None, options), *(f"{one}={domains[one]}" for one in names)]
    if after:
        options.append(f"after=lambda {', '.join(['self', *names])}: {after}")
    head = f"@{decorator}({', '.join(options)})\ndef {name}({', '.join([leading, *names])}):\n"
    return head + textwrap.indent(body, "    ") + "\n"


def initializer(lines):
    return "def __init__(self):\n" + textwrap.indent("\n".join(lines), "    ") + "\n"


def bound(random, actions):
    within = f"within={random.randint(0, 4)}"
    return random.choice(["", "", within, f"{within}, counting='{random.choice(actions)}'"])


class Writer:
    """Fills in the templates of a few attributes."""

    def __init__(self, random, kinds, raising):
        self.random = random
        self.attributes = {f"a{i}": kind for i, kind in enumerate(kinds)}
        self.raising = raising

    def pick(self, part, step, name=None):
        name = name or self.random.choice(list(self.attributes))
        templates = getattr(self.attributes[name], part)
        template = self.random.choice([t for t in templates if (step and self.raising) or t[0] != "!"])
        text = template.removeprefix("!").replace("$a", f"self.{name}").replace("$n", name)
        return re.sub(r"\$(\w)", lambda hole: self.fill(hole[1], step), text)

    def fill(self, hole, step):
        plain = self.random.choice("012xx" if step else "012012x")
        if hole == "m":
            return self.random.choice(["1", "True", "1.0", "0", "False"])
        if hole == "k" or self.random.random() < 0.4:
            return plain
        if hole == "v" and self.random.random() < 0.3:
            return self.random.choice(["choose(range(3))", "choose([0, 1], 'bit')", "choose([1, 1, 2])"])
        return f"({self.pick('values', step and hole == 'v')})"

    def condition(self, step=False):
        shape = self.random.choice(["{}", "{}", "not ({})", "({}) or ({})", "({}) and ({})", None])
        if shape is None:
            return (
                f"{self.pick('values', step)} {self.random.choice(['==', '!=', '<'])} {self.fill('k', step)}"
            )
        return shape.format(*(self.pick("tests", step) for _ in range(shape.count("{"))))

    def statement(self):
        write = self.pick("writes", True)
        shape = self.random.choice(
            ["write"] * 6 + ["if", "if", "require", "assert" if self.raising else "if"]
        )
        if shape == "if":
            otherwise = textwrap.indent(self.pick("writes", True), "    ")
            return f"if {self.condition(True)}:\n{textwrap.indent(write, '    ')}\nelse:\n{otherwise}"
        if shape == "require":
            return f"{write}\nrequire({self.condition(True)})"
        return f"{write}\nassert {self.condition(True)}" if shape == "assert" else write

    def domains(self):
        """The usual domains, or now and then one for x that depends on the state."""
        names = [name for name, kind in self.attributes.items() if kind.domains]
        if not names or self.random.random() < 0.7:
            return DOMAINS
        name = self.random.choice(names)
        template = self.random.choice(self.attributes[name].domains)
        return DOMAINS | {"x": "lambda s: " + template.replace("$a", f"s.{name}")}

    def action(self, name, flags):
        lines = [f"require({self.condition(True)})"] if self.random.random() < 0.3 else []
        lines += [self.statement() for _ in range(self.random.randint(1, 2))]
        return method("action", name, lines, [self.random.choice(flags)], domains=self.domains())

    def property(self, name, actions):
        kinds = ["invariant", "invariant", "transition", "sometimes", "at_end", "eventually"]
        kind = self.random.choice(kinds)
        claim = self.condition()
        if kind == "eventually":
            after = self.random.choice([None, self.condition()])
            return method(kind, name, [f"return {claim}"], [bound(self.random, actions)], after=after)
        if kind == "sometimes":
            loops = "for x in range(3)" + "".join(
                f" for {one} in self.{'colours' if one == 'w' else 'nodes'}"
                for one in "pqw"
                if re.search(rf"\b{one}\b", claim)
            )
            return method(kind, name, [f"return any([{claim} {loops}])"], domains={})
        if kind == "transition":
            value = self.pick("values", False)
            claim = f"{value} >= {value.replace('self', 'before')} or ({claim})"
        line = f"{self.random.choice(['return', 'assert'])} {claim}"
        leading = "self, before" if kind == "transition" else "self"
        return method(kind, name, [line], leading=leading, domains=self.domains())


@st.composite
def protocols(draw, kinds, including=(), symmetric=False):
    """Protocols over one of `including`, if given, and a few of `kinds`."""
    random = draw(st.randoms(use_true_random=True))
    chosen = [random.choice(including or kinds), *random.choices(kinds, k=random.choice([0, 1, 1, 2]))]
    writer = Writer(random, chosen, raising=random.random() < 0.3)
    starts = [writer.pick("starts", False, name) for name in writer.attributes]
    if symmetric:
        starts.insert(0, f"self.nodes = Symmetric('node', {random.choice([2, 3, 3, 3, 4])})")
        starts.insert(1, "self.colours = Symmetric('colour', 2)")
    actions = [f"step{i}" for i in range(random.randint(3, 5))]
    members = [initializer(starts), *(writer.action(name, FLAGS) for name in actions)]
    members += [writer.property(f"claim{i}", actions) for i in range(random.randint(1, 3))]
    return Source("\n".join(members), any(kind.may_be_refused for kind in chosen))


def _subset(random, size, chance):
    return tuple(node for node in range(size) if random.random() < chance)


def _edges(random, size, forward):
    """Each node's targets under one action: several make a choice, and may include the node itself."""
    chance = random.choice([0.3, 0.6, 0.9])
    return {
        node: [
            min(node + random.randint(1, 2), size - 1)
            if random.random() < forward
            else random.randrange(size)
            for _ in range(random.choice([1, 1, 1, 2]))
        ]
        for node in range(size)
        if random.random() < chance
    }


@st.composite
def graphs(draw):
    """One walker on a random graph whose edges belong to actions of random fairness."""
    random = draw(st.randoms(use_true_random=True))
    size, forward = random.randint(2, 7), random.choice([0, 0.5, 0.8, 1])
    actions = [f"step{i}" for i in range(random.randint(1, 5))]
    members = [initializer([f"self.at = choose({random.choice([[0], [0], [0, 1]])})"])]
    for name in actions:
        tables = [_edges(random, size, forward) for _ in range(2)]
        table = random.choice([tables[0], tables[0], f"{tables}[x]"])
        lines = [f"self.at = choose({table}.get(self.at, []))"]
        members.append(method("action", name, lines, [random.choice(FAIRNESS)], domains={"x": "range(2)"}))
    for i in range(4):
        goal = f"return self.at in {(*_subset(random, size, 0.25), size - 1)}" + random.choice(
            ["", "", " or self.at == x + 1"]
        )
        after = random.choice([None, f"self.at in {_subset(random, size, 0.4)}"])
        members.append(method("eventually", f"claim{i}", [goal], [bound(random, actions)], after=after))
    members.append(method("at_end", "ends_well", [f"return self.at in {_subset(random, size, 0.7)}"]))
    return Source("\n".join(members))


@st.composite
def symmetric_graphs(draw):
    """Interchangeable walkers on one graph, with a token that they take, drop and pass around."""
    random = draw(st.randoms(use_true_random=True))
    size, forward = random.randint(2, 3), random.choice([0, 0.5, 1])
    actions = [f"step{i}" for i in range(random.randint(2, 4))]
    starts = [
        f"self.nodes = Symmetric('node', {random.randint(2, 3)})",
        "self.at = dict.fromkeys(self.nodes, 0)",
        f"self.token = {random.choice(['None', 'choose(self.nodes)'])}",
    ]
    members = [initializer(starts)]
    guards = ["True", "True", "self.token == p", "self.token in (None, p)", "self.at[q] <= self.at[p]"]
    effects = ["p", "q", "None", "self.token", "self.token", "choose(self.nodes)"]
    for name in actions:
        lines = [f"require({random.choice(guards)})", f"self.token = {random.choice(effects)}"]
        if random.random() < 0.75:
            lines.append(f"self.at[p] = choose({_edges(random, size, forward)}.get(self.at[p], []))")
        if random.random() < 0.15:  # one instance, which fairness cannot steer to a walker
            lines.insert(0, "p = choose(self.nodes)")
        domains = {one: DOMAINS[one] for one in ("q" if lines[0].startswith("p =") else "pq")}
        members.append(method("action", name, lines, [random.choice(FAIRNESS)], domains=domains))

    def condition():
        node = random.randrange(size)
        return random.choice(
            [
                *[f"self.at[p] == {node}", f"self.at[p] != {node}", "self.token == p", "self.token != p"],
                *[f"{node} in self.at.values()", f"set(self.at.values()) == {{{node}}}"],
                *["self.token is None", "self.token is not None", "self.at[p] == self.at[q]"],
            ]
        )

    for i in range(4):
        after = random.choice([None, condition()])
        options = [bound(random, actions)]
        members.append(method("eventually", f"claim{i}", [f"return {condition()}"], options, after=after))
    return Source("\n".join(members))
