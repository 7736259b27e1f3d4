"""Holds the engine's result against the reference's."""

from reference.engines import assert_the_machine_was_right
from reference.replay import replay


def assert_traces_replay(model, result):
    for reported in result.properties:
        if reported.trace is not None:
            replay(model, reported)


def _same(what, engine, reference):
    assert engine == reference, f"{what}: the engine has {engine!r} and the reference {reference!r}"


def assert_agrees(model, expected, result):
    """Compare a `keep_going` result with `judge(model)`, and replay its traces."""
    assert_the_machine_was_right(result)
    reported = {found.name: found for found in result.properties}
    for name, finding in expected.properties.items():
        if name == "no_deadlock" and name not in reported and finding.holds:
            continue
        found = reported.pop(name)
        _same(f"verdict of {name}", found.verdict, "holds" if finding.holds else "violated")
        _same(f"worst case of {name}", found.worst_case, finding.worst_case)
        if found.kind != "eventually":
            _same(f"trace length of {name}", found.trace and len(found.trace.steps), finding.length)
        elif not finding.holds and found.trace is None:
            assert "never checked" in found.message, f"{name} is violated without a trace"
    _same("other properties", list(reported), [])
    _same("states", result.states, expected.orbits if result.symmetry else expected.states)
    transitions = expected.orbit_transitions if result.symmetry else expected.transitions
    _same("transitions", result.transitions, transitions)
    _same("depth", result.depth, expected.depth)
    _same("never fired", set(result.never_fired), expected.never_fired)
    _same("as_expected", result.as_expected, expected.as_expected)
    assert_traces_replay(model, result)
