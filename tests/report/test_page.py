import dataclasses

import pytest
import samples

from mcheck import Protocol, action, state_graph
from mcheck._report.export.graphs import export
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
