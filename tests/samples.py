"""Results built by hand, so that reports are tested apart from the search."""

from mcheck._results.data import MapData, Name, ObjectData, SetData, TupleData
from mcheck._results.result import Choice, Event, PropertyResult, Result, Source, Step, Trace
from mcheck._results.tracefile import Counterexample

RM1, RM2 = Name("rm1"), Name("rm2")
AWKWARD = '</script><b>"q" & &amp; \\N\\G \\ ]]> [red]{x}|#35; `y` é 你好 --> ;'
CONTROL = "a\x1b[31m\nb\x00\u202e\ud800"


def result(*properties, **fields):
    verdicts = {found.verdict for found in properties}
    verdict = next((one for one in ("violated", "incomplete") if one in verdicts), "holds")
    defaults = {"protocol": "Demo", "params": {"n": 2}, "verdict": verdict, "as_expected": verdict == "holds"}
    defaults |= {"states": 1234, "transitions": 96, "depth": 3, "python_calls": 57, "seconds": 0.01}
    return Result(**defaults | {"assumed": [], "properties": list(properties)} | fields)


def violation(trace, name="safe", kind="invariant", **fields):
    return PropertyResult(name, kind, "violated", trace=trace, **fields)


def example(found, **fields):
    return Counterexample.of(result(found, **fields), found)


def commit():
    def phase(first, second):
        return MapData([(RM1, first), (RM2, second)])

    steps = [
        Step(
            "prepare",
            {"r": RM1},
            {"phase": phase("prepared", "working"), "msgs": SetData([TupleData(["prepared", RM1])])},
            source=Source("commit.py", 14, "def prepare(self, r):"),
            others=["abort(r=rm1)", "abort(r=rm2)"],
        ),
        Step("crash", {"r": RM2}, {"phase": phase("prepared", "aborted")}, fault=True),
        Step(
            "commit",
            {},
            {"phase": phase("committed", "aborted"), "log": [ObjectData("Entry", [("round", 1.5)])]},
            choices=[Choice("answer", "yes", 1)],
            source=Source("commit.py", 30, "self.decide()"),
        ),
    ]
    trace = Trace({"phase": phase("working", "working"), "msgs": SetData(), "leader": None}, steps)
    source = Source("commit.py", 41, "assert agree(self.phase)")
    return violation(trace, "consistent", message="rm1 committed but rm2 aborted", source=source)


def election():
    def step(actor, *events, fault=False, **changes):
        return Step("deliver", {}, changes, actor=actor, events=list(events), fault=fault)

    def send(source, target, text):
        return Event("send", source, target, text)

    steps = [
        Step("stand", {}, {}, actor="ann", events=[send("ann", "bob", "Ask()"), send("ann", "cy", "Ask()")]),
        step("bob", Event("duplicate", "ann", "bob", "Ask()", fault=True), send("bob", "ann", "Grant()")),
        step("cy", Event("drop", "ann", "cy", "Ask()", fault=True), fault=True),
        step("bob", Event("crash", "bob", fault=True), fault=True),
        step("ann", Event("deliver", "bob", "ann", "Grant()"), votes=1),
        step("bob", Event("deliver", "ann", "bob", "Ask()"), send("bob", "ann", "Grant()")),
        step("cy", Event("timer", "cy", text="retry"), send("cy", "bob", "Ask()")),
        step("ann", Event("deliver", "bob", "ann", "Grant()"), votes=2),
    ]
    return violation(Trace({"votes": 0}, steps), "one_vote_each", message="ann counted bob twice")


def lost_update():
    def call(actor, text, outcome, fault=False, **changes):
        return Step(
            "editor", {"me": actor}, changes, events=[Event("call", actor, "store", text, outcome, fault)]
        )

    steps = [
        call("A", "read('plan')", "()"),
        call("B", "read('plan')", "()"),
        call("A", "write('plan', ('A',))", "True", plan=TupleData(["A"])),
        call("B", "write('plan', ('B',))", "TimeoutError()", fault=True, plan=TupleData(["B"])),
    ]
    return violation(
        Trace({"plan": TupleData()}, steps), "nothing_lost", "at_end", message="A's edit is gone"
    )


def race(between=3):
    """The steps between the two accesses that race have no bearing on the failure."""

    def step(event, folded=False):
        return Step(event.source, {}, {}, actor=event.source, events=[event], folded=folded)

    steps = [step(Event("call", "a", "store", "get()", "0", race=1))]
    steps += [step(Event("write", "b", text="self.log"), folded=True) for _ in range(between)]
    steps += [
        step(Event("write", "b", text="self.total", race=2)),
        step(Event("read", "a", text="self.total")),
    ]
    return violation(Trace({}, steps))


def lasso():
    steps = [Step(name, {}, {"x": x}) for name, x in [("ask", 1), ("ping", 2), ("pong", 1)]]
    trace = Trace({"x": 0, "done": False}, steps, loop=1, owed_from=1)
    return violation(trace, "served", "eventually", starved=["serve"], hint='make serve fair="weak"')


def crash():
    error = 'Traceback (most recent call last):\n  File "p.py", line 9, in split\n'
    error += "    1 / 0\nZeroDivisionError: no\n"
    steps = [Step("split", {}, {}, removed=["x"], error=error)]
    return violation(Trace({"x": 0}, steps), "no_exceptions", "builtin")


def at_start():
    return violation(Trace({"x": 3}, [], initial_choices=[Choice(None, 3, 2)]))


def saying(text):
    """A trace with `text` everywhere that a user's text can appear."""
    events = [
        Event("send", text, "b", text),
        Event("deliver", text, "b", text),
        Event("call", "b", "t", text, text),
    ]
    source = Source(text, 1, text)
    changes = {"note": Name(text), "keys": MapData([(Name(text), text)])}
    step = Step(
        text,
        {"to": Name(text)},
        changes,
        [],
        [Choice(text, text, 0)],
        source,
        text,
        True,
        events,
        text,
        [text],
    )
    trace = Trace({"note": "", "keys": MapData()}, [step], loop=0, owed_from=0)
    return violation(trace, text, message=text, source=source, starved=[text], hint=text)


def long_and_wide(steps=1000, width=60):
    initial = {f"idle{number}": f"unchanged{number}" for number in range(width)} | {"x": 0}
    return violation(Trace(initial, [Step("tick", {}, {"x": number + 1}) for number in range(steps)]))


def everything():
    small = [commit(), election(), lost_update(), lasso(), crash(), at_start()]
    return [*small, saying(AWKWARD), saying(CONTROL), saying("")]
