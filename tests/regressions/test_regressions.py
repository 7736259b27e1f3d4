"""Runs every other file in this directory. Each holds protocols, and says what must come of them.

    EXPECTED = {
        "Counter": {"states": 3, "small": "holds"},
        "Broken": {"small": {"verdict": "violated", "steps": 2}, "options": {"max_depth": 5}},
        "Impure": {"refused": ["clock"]},
    }

A key is a field of the result, or a property with its verdict or some of its fields (`steps` is its
trace's length). `refused` lists words of the ModelError, which must name a line that ends in
`# refused` if the class has one. `options` go to `verify`, on top of `keep_going=True`. Unless there
are options, or `"reference": False`, the whole result is also compared with the reference search.
"""

import inspect
from functools import partial
from pathlib import Path

import pytest
from reference import Model, assert_agrees, judge, load, protocols_in, running_on

import mcheck

FILES = sorted(path for path in Path(__file__).parent.glob("[!_]*.py") if not path.name.startswith("test_"))
SHALLOW = [path for path in FILES if "_far" not in path.read_text()]  # helpers are forked for each level


def assert_refused(cls, path, options, words):
    with pytest.raises(mcheck.ModelError) as refusal:
        mcheck.verify(cls, **options)
    message = str(refusal.value)
    assert [word for word in words if word not in message] == [], message
    lines, first = inspect.getsourcelines(cls)
    marked = [number for number, line in enumerate(lines, first) if line.rstrip().endswith("# refused")]
    assert not marked or any(f"{path.name}:{number}" in message for number in marked), message


def observed(result, key, wanted):
    if key not in [found.name for found in result.properties]:
        return getattr(result, key)
    found = result[key]
    if isinstance(wanted, str):
        return found.verdict
    fields = vars(found) | {"steps": found.trace and len(found.trace.steps)}
    return {name: fields[name] for name in wanted}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_outcome_is_the_one_that_the_file_states(path):
    module = load(path)
    assert {cls.__name__ for cls in protocols_in(module)} == set(module.EXPECTED) != set()
    for name, stated in module.EXPECTED.items():
        cls, wanted = getattr(module, name), dict(stated)
        options = {"keep_going": True} | wanted.pop("options", {})
        if "refused" in wanted:
            assert_refused(cls, path, options, wanted["refused"])
            continue
        compared = wanted.pop("reference", "options" not in stated)
        assert wanted, f"{name} expects nothing"
        result = mcheck.verify(cls, **options)
        assert {key: observed(result, key, value) for key, value in wanted.items()} == wanted, name
        if compared:
            model = Model(cls, options.get("params"))
            assert_agrees(model, judge(model), result)


@pytest.mark.slow
@pytest.mark.parametrize("path", SHALLOW, ids=lambda path: path.stem)
def test_the_outcome_is_the_same_when_helpers_run_the_steps(path, monkeypatch):
    monkeypatch.setattr(mcheck, "verify", partial(mcheck.verify, threads=2))
    with running_on("helpers"):
        test_the_outcome_is_the_one_that_the_file_states(path)
