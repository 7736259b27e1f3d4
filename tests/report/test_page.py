import dataclasses
import re

import pytest
import samples

from mcheck import Protocol, action, state_graph
from mcheck._report.export.graphs import export
from mcheck._report.export.render import render
from mcheck._report.export.save import save
from mcheck._results.data import MapData, ObjectData
from mcheck._results.result import Event, Source, Step, Trace


def test_the_keyboard_steps_through_state_and_source(visit, tmp_path):
    file = tmp_path / "commit.py"
    file.write_text(
        "class P:\n    def consistent(self):\n        seen = 1\n        assert seen\n\n    x = 1\n"
    )
    page = visit(dataclasses.replace(samples.commit(), source=Source(str(file), 4, "assert seen")))
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#step h3") == "1. prepare(r=rm1)"
    assert page.locator("#changes ins").all_inner_texts() == ["'prepared'", "{('prepared', rm1)}"]
    assert page.inner_text("#source .here") == "def prepare(self, r):"
    assert page.locator(".alarm").count() == 0
    page.keyboard.press("End")
    assert "rm1 committed but rm2 aborted" in page.inner_text(".alarm")
    assert page.locator(".broken div").all_inner_texts() == [
        "def consistent(self):",
        "    seen = 1",
        "    assert seen",
    ]
    page.keyboard.press("ArrowLeft")
    assert page.inner_text("#position") == "step 2 of 3"
    assert "log" not in page.inner_text("#state")


def test_a_click_in_the_diagram_goes_to_that_step_in_either_view(visit):
    page = visit(samples.election())
    page.click("text=crash, restart")
    page.keyboard.press("v")
    assert page.inner_text("#position") == "step 4 of 8"
    assert page.text_content("#tabs [aria-pressed=true]") == "states"
    cursor, pane = page.locator(".cursor").bounding_box(), page.locator("#diagram").bounding_box()
    assert pane["y"] <= cursor["y"] <= pane["y"] + pane["height"] - cursor["height"]


def test_the_page_and_its_diagram_follow_the_colour_scheme(visit):
    page = visit(samples.commit())
    colours = "[getComputedStyle(document.body).backgroundColor, getComputedStyle(graph0.children[0]).fill]"
    assert page.evaluate(colours) == ["rgb(255, 255, 255)"] * 2
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(colours) == ["rgb(13, 17, 23)"] * 2
    page.keyboard.press("t")
    assert page.evaluate(colours) == ["rgb(255, 255, 255)"] * 2


def test_users_text_stays_text_on_the_page(visit):
    text = "</script><!--<i>x</i>{{data}}&lt;"
    page = visit(samples.saying(text))
    page.keyboard.press("End")
    assert page.inner_text("#failure") == f"{text} is violated: {text}"
    assert page.locator("#changes ins").first.inner_text() == text
    assert page.locator("i").count() == 0


def test_the_address_holds_the_step_in_view(visit):
    page = visit(samples.election())
    page.keyboard.press("End")
    page.click("#previous")
    page.reload()
    assert page.url.endswith("#7") and page.inner_text("#position") == "step 7 of 8"
    page.goto(page.url.replace("#7", "#99"))
    page.wait_for_selector("#position:text('step 8 of 8')")


def many_threads(lanes=12, steps=40):
    """Each step is an event of a kind that no diagram knows, on the next lane, and changes the last agent."""

    def agents(number):
        fields = [[("role", "idle"), ("term", number * (lane == lanes - 1))] for lane in range(lanes)]
        return MapData((lane, ObjectData("Agent", held)) for lane, held in enumerate(fields))

    taken = [
        Step(
            "run",
            {},
            {"agents": agents(n)},
            events=[Event("acquires", f"thread{n % lanes}", text=f"lock{n}")],
        )
        for n in range(1, steps + 1)
    ]
    return samples.violation(Trace({"agents": agents(0)}, taken))


@pytest.mark.parametrize("width", [1366, 390])
def test_the_step_its_lane_its_changes_and_the_controls_stay_in_sight(visit, in_sight, width):
    page = visit(many_threads(), width)
    for key, number in [("End", 40), *(("ArrowLeft", number) for number in range(39, 34, -1))]:
        page.keyboard.press(key)
        assert in_sight(page.locator(f"#diagram text:text-is('acquires lock{number}')"))
        assert in_sight(page.locator(f"#lanes text:text-is('thread{number % 12}')"))
    assert page.locator("#changes th").all_inner_texts() == ["agents[11]", ".term"]
    assert in_sight(page.locator("#changes ins"))
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert all(map(in_sight, page.locator("h2 button").all()))
    page.locator("#source").scroll_into_view_if_needed()
    assert all(map(in_sight, page.locator("nav > *").all()))


def test_the_diagram_is_readable_and_can_be_zoomed_scrolled_and_widened(visit):
    page = visit(many_threads(steps=12))

    def scale():
        return page.evaluate("graph0.getScreenCTM().a")

    assert scale() == pytest.approx(1, abs=0.01)
    page.keyboard.press("Shift+ArrowRight")
    assert page.evaluate("diagram.scrollLeft") > 0 and page.inner_text("#position") == "step 0 of 12"
    page.keyboard.press("+")
    assert scale() == pytest.approx(1.25, abs=0.01)
    page.click("#fit")
    assert page.evaluate("diagram.scrollWidth <= diagram.clientWidth")
    page.hover("#divider")
    page.mouse.down()
    page.mouse.move(1100, 300)
    page.mouse.up()
    assert page.locator("#diagram").bounding_box()["width"] == pytest.approx(1100, abs=15)
    page.press("#divider", "ArrowLeft")
    assert page.locator("#diagram").bounding_box()["width"] == pytest.approx(1060, abs=15)
    assert page.inner_text("#position") == "step 0 of 12"


def test_spaces_are_kept_names_wrap_and_long_values_fold(visit, in_sight):
    key, long = "k" * 300, "the soup was cold " * 200
    before = {"gap": "a b", "cache": {key: "no"}, "note": long + "open " + long}
    after = {"gap": "a    b", "cache": {key: "yes"}, "note": long + "shut " + long}
    page = visit(samples.violation(Trace(before, [Step("edit", {}, after)])), 1000)
    page.keyboard.press("End")
    assert page.locator("#changes ins").all_inner_texts() == ["'a    b'", "'yes'", "shut"]
    assert all(map(in_sight, page.locator("#changes ins").all()))
    page.click("#state td .fold")
    assert page.locator("#state td").last.inner_text() == repr(after["note"])


class Switches(Protocol):
    def __init__(self):
        self.on = [False] * 6

    @action(number=range(6))
    def flip(self, number):
        self.on[number] = True


def test_a_wide_state_graph_opens_whole_and_a_click_enlarges_it(visit):
    page = visit(export(state_graph(Switches), "svg"), name="states.svg")
    small = page.locator(".initial").bounding_box()
    assert small["x"] + small["width"] < 1366 and small["y"] + small["height"] < 700
    page.click(".initial")
    large = page.locator(".initial").bounding_box()
    assert large["width"] > 2 * small["width"] and 0 < large["x"] < 1366


def gossip(agents):
    """A message goes round a ring for ever, and a tick follows each round."""
    names = [f"server{number}" for number in range(1, agents + 1)]
    message = "RequestVote(term=1, last_index=0)"

    def state(voted):
        return MapData((name, ObjectData("Server", [("voted_for", voted.get(name))])) for name in names)

    steps, voted = [], {}
    for sender, name in zip([names[-1], *names], names, strict=False):
        voted[name] = f"after {sender}"
        events = [Event("deliver", sender, name, message), Event("send", name, names[0], "Granted()")]
        steps.append(Step("on_request", {}, {"servers": state(voted)}, actor=name, events=events))
    steps.append(Step("tick", {}, {}))
    return samples.violation(Trace({"servers": state({})}, steps, loop=agents - 1), "elects", "eventually")


def uncovered(texts):
    """For each text, whether a click at either end would reach its own shape."""
    return texts.evaluate_all("""(texts) => texts.map((text) => {
        const { left, right, y, height } = text.getBoundingClientRect();
        const at = (x) => document.elementFromPoint(x, y + height / 2);
        return [left + 2, right - 2].every((x) => text.parentNode.contains(at(x)));
    })""")


@pytest.mark.parametrize("agents", [2, 5, 12])
def test_a_laptop_shows_the_margin_beside_the_step_however_many_lanes_there_are(visit, agents):
    page = visit(gossip(agents), 1280, height=800)
    assert page.evaluate("diagram.scrollWidth <= diagram.clientWidth") == (agents < 12)
    assert page.evaluate("graph0.getScreenCTM().a") >= 0.8
    for number in range(1, agents + 1):
        page.keyboard.press("ArrowRight")
        texts = page.locator(f"#diagram .node.step{number}:not(.aside) text, .margin.step{number} text")
        assert len(seen := uncovered(texts)) >= 4 and all(seen)
    assert uncovered(page.locator("#diagram text:text-is('the loop starts here')")) == [True]


def test_a_step_of_no_agent_is_a_band_across_all_lanes(visit):
    page = visit(gossip(3))
    band = page.locator("#diagram .node:has(text:text-is('tick'))").bounding_box()
    for lane in page.locator(".lane").all():
        box = lane.bounding_box()
        assert band["x"] < box["x"] + box["width"] / 2 < band["x"] + band["width"]


def test_a_long_deadlock_is_whole_and_in_sight_from_the_start_and_names_its_file(visit, in_sight):
    said = (
        "thread {0} waits for locks[{0}], held by another since {1}bank.py:16, at {1}bank.py:17: `with b:`."
    )
    message = "\n".join(said.format(number, "/home/ann/work/app/") for number in range(8))
    found = dataclasses.replace(many_threads(3), name="no_deadlock", message=message)
    example = samples.example(found, protocol="Buggy", file="/home/ann/work/app/bank.py")
    page = visit(render(example, "html"), 1280, height=800)
    wanted = "\n".join(said.format(number, "") for number in range(8))
    assert page.inner_text("#failure") == f"no_deadlock is violated: {wanted}"
    assert in_sight(page.locator("#failure")) and page.inner_text("#file") == "bank.py"
    assert page.title() == "Buggy(n=2) in bank.py: no_deadlock is violated"
    for _ in ("sequence", "states"):
        drawn = " ".join(page.locator("#diagram text").all_text_contents())
        assert " ".join(wanted.split()) in " ".join(drawn.split()) and "/home" not in drawn
        page.keyboard.press("v")
    page.click("text=fails at step 40")
    assert page.inner_text("#position") == "step 40 of 40" and in_sight(page.locator(".alarm"))


@pytest.mark.parametrize("width", [1280, 390])
def test_the_reasons_are_in_sight_at_every_step_and_can_be_put_away(visit, in_sight, width):
    page = visit(samples.lasso(), width)
    hint = page.locator("#reasons p:has-text('make serve fair')")
    for _ in range(4):
        assert in_sight(hint)
        page.keyboard.press("ArrowRight")
    page.click("text=show less")
    assert hint.is_hidden() and in_sight(page.locator("#failure"))


def left_to_right(locator, words):
    """The words, in the order in which they stand on the screen."""
    script = """(root, words) => {
        const places = {};
        const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
        while (walker.nextNode()) {
            for (const word of words) {
                const range = new Range(), at = walker.currentNode.data.indexOf(word);
                if (at < 0) continue;
                range.setStart(walker.currentNode, at);
                range.setEnd(walker.currentNode, at + word.length);
                places[word] ??= range.getBoundingClientRect().x;
            }
        }
        return Object.keys(places).sort((a, b) => places[a] - places[b]);
    }"""
    return locator.evaluate(script, words)


@pytest.mark.parametrize("words", [["אחד", "שתיים", "שלוש"], ["واحد", "اثنان", "ثلاثة"]], ids=["he", "ar"])
def test_right_to_left_values_keep_the_order_of_the_code_around_them(visit, words):
    one, two, three = words
    before = {"word": one, "items": [], "phrase": ""}
    after = {"word": two, "items": [one, two, three], "phrase": f"{one}, {two} {three}"}
    call = Event("call", "a", "store", f"put({one!r}, {two!r})", repr(three))
    page = visit(samples.violation(Trace(before, [Step("edit", {}, after, events=[call])])))
    page.keyboard.press("End")
    assert left_to_right(page.locator("#changes [data-path=word]"), words) == [one, two]
    assert left_to_right(page.locator("#state [data-path=items]"), words) == words
    assert left_to_right(page.locator("#step"), words) == words
    assert left_to_right(page.locator("#diagram text:has-text('put(')"), words) == [one, two]
    # Within one string, the words are still read from the right.
    assert left_to_right(page.locator("#state [data-path=phrase]"), words) == words[::-1]
    assert page.inner_text("#state [data-path=items] td") == repr(words)


@pytest.mark.parametrize("width", [1280, 390])
def test_the_row_that_is_being_watched_stays_where_it_is(visit, width):
    initial = {f"row{number}": 0 for number in range(80)}
    steps = [Step("set", {}, {f"row{number}": most for number in range(most)}) for most in (1, 9, 2)]
    page = visit(samples.violation(Trace(initial, steps)), width)
    row = page.locator("#state [data-path=row50]")
    row.evaluate("(row) => row.scrollIntoView({block: 'center'})")
    place = row.bounding_box()["y"]
    for key in ("ArrowRight", "ArrowRight", "ArrowRight", "Home"):
        page.keyboard.press(key)
        assert row.bounding_box()["y"] == pytest.approx(place, abs=2)


def test_the_racing_pair_is_marked_and_unrelated_steps_are_left_out_of_the_diagram(visit, in_sight, tmp_path):
    save(samples.result(samples.race()), tmp_path)
    [file] = tmp_path.glob("*.html")
    page = visit(file.read_bytes())
    assert "log" not in page.text_content("#diagram")
    for order, number, access in [("first", 1, "get()"), ("second", 5, "writes self.total")]:
        page.click(f"#shortcuts :text('race, {order}')")
        assert page.inner_text("#position") == f"step {number} of 6"
        assert re.fullmatch(rf"race, {order}: .*{re.escape(access)}.*", page.inner_text("#step .race"))
        mark = page.locator(f"#diagram .race.step{number}")
        assert mark.locator("text").all_text_contents() == [f"race, {order}", access] and in_sight(mark)
    page.keyboard.press("ArrowLeft")
    assert "does not bear on the failure" in page.inner_text("#step")
    assert page.text_content("#diagram .step4 text") == "3 unrelated steps not drawn"
