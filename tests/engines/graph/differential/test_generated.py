"""The engine and the reference search give the same answers on generated protocols."""

import contextlib
import functools
from unittest import mock

import pytest
from attribute_kinds import AWKWARD, MESSAGES, PLAIN, SCALARS, SHARING, SYMMETRIC
from generated import graphs, protocols, symmetric_graphs
from hook_kinds import FILTERS, VIEWS
from hypothesis import Phase, event, given, reject, settings
from reference import (
    MACHINES,
    Model,
    ReplayingModel,
    TooBig,
    assert_agrees,
    assert_the_machine_was_right,
    examples,
    judge,
    load_source,
    running_on,
)
from whole_states import raising_protocols, whole_state_protocols

import mcheck

FEWEST_STATES, MOST_STATES = 4, 150

# A protocol is drawn from one seed, which has no smaller neighbours to try.
unshrunk = settings(phases=[Phase.generate], report_multiple_bugs=False)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("generated")


def constant_hash():
    from mcheck._engines.graph.compiling import compiled

    return mock.patch.object(compiled, "Core", functools.partial(compiled.Core, constant_hash=True))


WAYS = [
    ("python", 1, contextlib.nullcontext),
    ("machine", 3, constant_hash),
    ("machine without paths", 1, contextlib.nullcontext),
    ("helpers", 3, contextlib.nullcontext),
]


def agree(source, directory, symmetries=(True,), reference=Model):
    cls = load_source(source.text, directory).Generated
    model = reference(cls)
    try:
        expected = judge(model, MOST_STATES)
    except TooBig:
        reject()
    if expected.states < FEWEST_STATES:
        reject()
    event("over ten states" if expected.states > 10 else "ten states or fewer")
    for symmetry in symmetries:
        results = []
        for engine, threads, store in WAYS:
            try:
                with running_on(engine), store():
                    results.append(mcheck.verify(cls, keep_going=True, symmetry=symmetry, threads=threads))
            except mcheck.ModelError as error:
                if source.may_be_refused and "shar" in str(error):
                    event("refused")
                    return
                raise
        one, *others = results
        assert_agrees(model, expected, one)
        for way, other in zip(WAYS[1:], others, strict=True):
            assert_the_machine_was_right(other)
            for name in ("properties", "states", "transitions", "depth", "never_fired"):
                assert getattr(other, name) == getattr(one, name), f"{name} is different with {way}"
        if expected.orbits < expected.states and not any(p.kind == "eventually" for p in one.properties):
            assert one.symmetry == symmetry


def generated(strategy, count):
    return lambda test: settings(unshrunk, max_examples=examples(count).max_examples)(
        given(source=strategy)(test)
    )


@generated(protocols(PLAIN), 12)
def test_ordinary_python_gets_the_verdicts_of_real_objects(directory, source):
    agree(source, directory)


@generated(protocols([*PLAIN, *SHARING]), 4)
def test_code_without_source_gets_the_same_verdicts(source):
    agree(source, None)


@generated(protocols(SCALARS[:1], including=[MESSAGES]), 5)
def test_narrowed_comprehensions_miss_no_member(directory, source):
    agree(source, directory)


@generated(protocols(SCALARS[:1], including=FILTERS), 5)
def test_narrowed_loops_and_selections_miss_no_member(directory, source):
    agree(source, directory)


@generated(protocols(SCALARS[:1], including=VIEWS), 4)
def test_views_behave_as_the_containers_they_stand_for(directory, source):
    agree(source, directory)


@generated(protocols(SCALARS[:1], including=SHARING), 5)
def test_later_sharing_is_honoured_or_refused(directory, source):
    agree(source, directory)


@generated(protocols(SCALARS[:1], including=AWKWARD), 6)
def test_values_that_are_awkward_to_copy_come_back_exact(directory, source):
    agree(source, directory, reference=ReplayingModel)


@pytest.mark.slow
@generated(protocols(SYMMETRIC, symmetric=True), 5)
def test_symmetry_keeps_one_state_for_each_orbit(directory, source):
    agree(source, directory, symmetries=(True, False))


@pytest.mark.slow
@generated(whole_state_protocols(), 12)
def test_properties_of_the_whole_state_fail_where_they_do_on_real_objects(directory, source):
    agree(source, directory)


@pytest.mark.slow
@generated(raising_protocols(), 25)
def test_an_exception_in_a_conjunction_is_reported_exactly_when_python_reaches_it(directory, source):
    cls = load_source(source.text, directory).Generated
    raises = False
    try:
        judge(Model(cls), MOST_STATES)
    except TooBig:
        reject()
    except (ArithmeticError, LookupError, ValueError):
        raises = True
    event(f"raises: {raises}")
    for engine in ("python", *MACHINES):
        refused = pytest.raises(mcheck.ModelError, match="has to give an answer in every state")
        with running_on(engine), refused if raises else contextlib.nullcontext():
            assert mcheck.verify(cls, keep_going=True)["claim"].verdict == "holds"


@pytest.mark.slow
@generated(graphs(), 20)
def test_liveness_agrees_with_networkx(directory, source):
    agree(source, directory)


@generated(symmetric_graphs(), 5)
def test_liveness_is_the_same_with_and_without_symmetry(directory, source):
    agree(source, directory, symmetries=(True, False))
