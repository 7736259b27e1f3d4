"""Random conditions: each claim is checked with `eval`, and the claims together force the answer."""

import itertools
import random
import re

import pytest
from reference import load_source

import mcheck

VALUES = {"a": 0, "b": 1, "c": [], "d": "x", "e": None, "f": True}


def condition(chance, depth):
    if not depth:
        return f"self.{chance.choice(list(VALUES))}"
    form = chance.choice(["({} and {})", "({} or {})", "(not {})", "({} if {} else {})", "bool({})"])
    return form.format(*(condition(chance, chance.randrange(depth)) for _ in range(3)))


def holds(text, values):
    return bool(eval(re.sub(r"self\.", "", text), dict(values)))


@pytest.mark.parametrize("seed", range(2))
def test_the_parts_are_true_and_enough(seed, tmp_path):
    chance = random.Random(seed)
    texts = [text for _ in range(60) if not holds(text := condition(chance, 4), VALUES)]
    lines = [
        "import mcheck",
        "class Model(mcheck.Protocol):",
        f"  def __init__(self): vars(self).update({VALUES})",
    ]
    lines += ["  @mcheck.action", "  def stay(self): self.b = 2"]
    for number, text in enumerate(texts):
        lines += ["  @mcheck.invariant", f"  def p{number}(self): assert {text}"]
    result = mcheck.verify(load_source("\n".join(lines), tmp_path).Model, keep_going=True)
    assert len(texts) > 10
    for number, text in enumerate(texts):
        claims = {
            part.code.removeprefix("self."): part.truth for part in result[f"p{number}"].explanation.parts
        }
        assert claims == {name: bool(VALUES[name]) for name in claims}, text
        for others in itertools.product([False, True], repeat=len(VALUES)):
            assert not holds(text, dict(zip(VALUES, others, strict=True)) | claims), text
