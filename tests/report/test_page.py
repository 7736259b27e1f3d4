import dataclasses

import pytest
import samples

from mcheck._report.export.render import render
from mcheck._results.result import Source


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page offline, and fails the test if it logs an error or asks for anything else."""
    context = browser.new_context(offline=True, viewport={"width": 1600, "height": 700})
    page, problems, file = context.new_page(), [], tmp_path / "page.html"
    page.on("pageerror", problems.append)
    page.on("console", problems.append)
    page.on("request", lambda request: request.url == file.as_uri() or problems.append(request.url))

    def open_page(shown):
        file.write_bytes(shown if isinstance(shown, bytes) else render(samples.example(shown), "html"))
        page.goto(file.as_uri())
        return page

    yield open_page
    context.close()
    assert problems == []


def test_the_keyboard_steps_through_state_and_source(visit, tmp_path):
    file = tmp_path / "commit.py"
    file.write_text(
        "class P:\n    def consistent(self):\n        seen = 1\n        assert seen\n\n    x = 1\n"
    )
    page = visit(dataclasses.replace(samples.commit(), source=Source(str(file), 4, "assert seen")))
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#step h3") == "1. prepare(r=rm1)"
    assert page.locator("#state ins").all_inner_texts() == ["'prepared'", "{('prepared', rm1)}"]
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
    assert page.locator("#state ins").first.inner_text() == text
    assert page.locator("i").count() == 0
