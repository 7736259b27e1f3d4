"""Random expressions of a given type over a fixed set of variables, some of which raise.

A hole such as {int} is filled with an expression of that type. In a comprehension, {int:v} may use `v` too.
No expression depends on the order of a set or a dict.
"""

import re

VARIABLES = {"int": ["a", "b"], "list": ["xs"], "set": ["s"], "dict": ["d"], "pairs": ["ps"]}
_LEAVES = {
    "int": ["0", "1", "2", "-1"],
    "bool": ["True", "False"],
    "list": ["[]", "[2, 0, 1]"],
    "set": ["set()", "frozenset([0, 2])"],
    "dict": ["dict()", "dict([(1, 2)])"],
    "pairs": ["frozenset([(0, 1), (1, 1)])"],
}
_TEMPLATES = {
    "int": """
        {int} + {int} ~ {int} - {int} ~ {int} * {int} ~ {int} // {int} ~ {int} % {int} ~ -{int} ~ {int} ^ {int}
        abs({int}) ~ min({int}, {int}) ~ max({set}) ~ min({list}, default={int}) ~ len({set}) ~ len({dict})
        {int} if {bool} else {int} ~ {int} or {int} ~ {int} and {int} ~ {list}[{int}] ~ {dict}[{int}]
        {dict}.get({int}, {int}) ~ sum({list}) ~ sum({dict}.values()) ~ sum({bool:v} for v in {set})
        sum({int:v} for v in {set} if {bool:v}) ~ {list}.count({int}) ~ {list}.index({int}) ~ int({bool})
        len([v for v in {set} if {bool:v}]) ~ max(({int:vw} for v, w in {pairs}), default=0)
        next((v for v in {list} if {bool:v}), {int}) ~ (lambda v: {int:v})({int}) ~ Counter({list})[{int}]
    """,
    "bool": """
        {bool} and {bool} ~ {bool} and {bool} and {bool} ~ {bool} or {bool} ~ not {bool} ~ not {set}
        {int} == {int} ~ {int} < {int} ~ {int} <= {int} < {int} ~ {int} != {int} ~ {int} in {set}
        {int} in {list} ~ {int} not in {dict} ~ {int} in {dict}.values() ~ ({int}, {int}) in {pairs}
        {set} <= {set} ~ {set} < {set} ~ {set} == {set} ~ {list} == {list} ~ {list} < {list} ~ {dict} == {dict}
        all({bool:v} for v in {list}) ~ any({bool:v} for v in {list}) ~ all([{bool:v} for v in {set}])
        any([{bool:vw} for v, w in {pairs} if {bool:v}]) ~ all([{bool:vw} for v, w in {dict}.items()])
        all(v != {atom} for v in {set}) ~ any(v == {atom} and w >= {atom} for v, w in {pairs})
        {set}.isdisjoint({list}) ~ {dict}.keys() <= {set} ~ bool({list}) ~ {int} in range({int}, {int})
    """,
    "list": """
        [{int}, {int}] ~ {list} + {list} ~ {list}[{int}:] ~ {list}[:{int}] ~ {list}[::-1] ~ sorted({set})
        sorted({list}, key=lambda v: {int:v}) ~ sorted({dict}.values(), reverse={bool}) ~ [*{list}, {int}]
        [{int:v} for v in {list} if {bool:v}] ~ list(range({int} % 4)) ~ [{int:vw} for v, w in enumerate({list})]
        [{int:vw} for v, w in zip({list}, {list})] ~ [w for v, w in sorted({pairs})] ~ list(reversed({list}))
    """,
    "set": """
        set([{int}, {int}]) ~ {set} | {set} ~ {set} & {set} ~ {set} - {set} ~ {set} ^ {set} ~ set({list})
        set({dict}) ~ set({dict}.values()) ~ set({int:v} for v in {set} if {bool:v}) ~ {set}.union({list})
        set(w for v, w in {pairs} if v == {int}) ~ {dict}.keys() - {set} ~ frozenset({set})
    """,
    "dict": """
        dict((v, {int:v}) for v in {set}) ~ {dict} | {dict} ~ dict.fromkeys({list}, {int}) ~ dict(Counter({list}))
        dict((v, w) for v, w in {dict}.items() if {bool:vw}) ~ dict(enumerate({list}))
    """,
    "pairs": """
        set({dict}.items()) ~ set((v, w) for v in {set} for w in {list} if {bool:vw}) ~ {pairs} - {pairs}
        set(p for p in {pairs} if p[0] == {int}) ~ {pairs} | {pairs} ~ set(enumerate({list}))
    """,
}
TEMPLATES = {
    kind: [part.strip() for line in text.strip().splitlines() for part in line.split(" ~ ")]
    for kind, text in _TEMPLATES.items()
}


def expression(random, kind, depth, prefix="", local=""):
    """`prefix` goes before each of VARIABLES, and `local` has a letter for each integer that is in scope."""
    if kind == "atom":
        return expression(random, "int", 0, prefix)
    if depth == 0 or (kind != "bool" and random.random() < 0.35):
        if kind == "bool":
            return f"({expression(random, 'int', 0, prefix, local)} < {expression(random, 'int', 0, prefix)})"
        names = [prefix + name for name in VARIABLES[kind]] + list(local * 2 if kind == "int" else "")
        return random.choice(names if random.random() < 0.75 else _LEAVES[kind])

    def fill(hole):
        return expression(random, hole[1], depth - 1, prefix, local + (hole[2] or ""))

    return "(" + re.sub(r"\{(\w+)(?::(\w+))?\}", fill, random.choice(TEMPLATES[kind])) + ")"
