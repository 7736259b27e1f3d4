"""Runs every protocol in `models/`.

A class with the comment `# refused: WORDS` must be refused with those words, at that line. After
`# refused nearby:` the step's own line will do. Any other class must hold, with the number of `states`
that its first line gives.
"""

import ast
import re
from pathlib import Path

import pytest

import mcheck
from mcheck._loader import load


def cases():
    for path in sorted(Path(__file__).with_name("models").glob("[!_]*.py")):
        lines = path.read_text().splitlines()
        start = 0
        for node in ast.parse("\n".join(lines)).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                text = [(number + 1, lines[number]) for number in range(start, node.end_lineno)]
                marks = [
                    (number, *mark.groups())
                    for number, line in text
                    if (mark := re.search(r"# (refused|refused nearby|states): (.+)", line))
                ]
                assert len(marks) == 1, f"{path.name}: {node.name} needs one outcome"
                yield pytest.param(path, node.name, *marks[0], id=f"{path.stem}-{node.name}")
                start = node.end_lineno


@pytest.mark.parametrize(("path", "name", "line", "outcome", "detail"), list(cases()))
def test_model_is_refused_at_its_line_or_holds(path, name, line, outcome, detail):
    target = load(f"{path}::{name}")
    with target.active():
        if outcome == "states":
            result = mcheck.verify(target.classes[0])
            assert (result.verdict, result.states) == ("holds", int(detail))
            return
        with pytest.raises(mcheck.ModelError) as refusal:
            mcheck.verify(target.classes[0])
    message = str(refusal.value)
    assert detail in message
    if outcome == "refused":
        assert f"{path.name}:{line})" in message
    else:
        assert re.match(rf"{name}\.\w+ \(.*models.\w+\.py:\d+\)", message)
    assert "mcheck/_" not in message
