"""Each template of hook_kinds.py, alone beside a few plain writes, agrees with the reference search.

Alone, because a template that makes the engine keep a container whole would hide the others' faults.
"""

import random

import pytest
from generated import Source, Writer, initializer, method
from hook_kinds import HOOKED
from reference import Model, assert_agrees, examples, judge, load_source, running_on

import mcheck

PLAIN_WRITES = 4  # each kind lists these first
CASES = [(kind, write) for kind in HOOKED for write in kind.writes[PLAIN_WRITES:]]
CASES += [(kind, f"self.seen = {look.lstrip('!')}") for kind in HOOKED for look in kind.values + kind.tests]
SAMPLE = random.Random(0).sample(CASES, min(len(CASES), examples(24).max_examples))


def protocol(kind, template):
    """Up to two plain writes, and then the template."""
    writer = Writer(random.Random(template), [kind], raising=True)

    def filled(text):
        writer.attributes["a0"] = kind._replace(writes=[text.replace("$v", "x").replace("$k", "x")])
        return writer.pick("writes", True)

    members = [initializer([filled(kind.starts[-1]), "self.fuel = 2"])]
    for number, write in enumerate(kind.writes[:PLAIN_WRITES]):
        lines = ["require(self.fuel > 0)", "self.fuel -= 1", filled(write)]
        members.append(method("action", f"plain{number}", lines))
    members.append(method("action", "tried", [filled(template), "require(self.fuel >= 0)", "self.fuel = -1"]))
    return Source("\n".join(members))


@pytest.mark.parametrize(("kind", "template"), SAMPLE, ids=[template[:60] for _, template in SAMPLE])
def test_a_hooked_expression_means_what_it_does_on_real_objects(kind, template, tmp_path):
    cls = load_source(protocol(kind, template).text, tmp_path).Generated
    model = Model(cls)
    expected = judge(model, 5_000)
    for engine in ("python", "machine"):
        with running_on(engine):
            assert_agrees(model, expected, mcheck.verify(cls, keep_going=True))
