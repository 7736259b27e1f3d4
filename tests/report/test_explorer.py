import http.client
import json
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import pairwise

import pytest
from reference import load_source

from mcheck._real.interactive import InteractiveSession
from mcheck._real.model import as_written
from mcheck._report.web.explorer import Explorer

DOOR = """\
from mcheck import Protocol, action, choose, eventually, invariant, require, sometimes


class Door(Protocol):
    def __init__(self):
        self.label = choose(["<i>front</i>", "back"], "door")
        self.open = self.broken = False

    @action
    def swing(self):
        self.open = not self.open

    @action
    def kick(self):
        require(not self.open)
        self.broken = True

    @action
    def climb(self):
        require(self.broken)
        raise ValueError("splinters")

    @invariant
    def whole(self):
        assert not self.broken, "it is in pieces"

    @sometimes
    def opens(self):
        return self.open

    @eventually
    def breaks(self):
        return self.broken
"""


DIAL = """\
from mcheck import Protocol, action


class Dial(Protocol):
    def __init__(self, name=""):
        self.at = -1

    @action(to=range(60))
    def turn(self, to):
        self.at = to
"""


@contextmanager
def serving(*arguments):
    with subprocess.Popen([sys.executable, "-m", *arguments], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield int(re.search(r"http://127\.0\.0\.1:(\d+)/", server.stdout.readline())[1])
            server.send_signal(signal.SIGINT)
            assert server.wait(20) == 0
        finally:
            server.kill()


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    (file := tmp_path_factory.mktemp("door") / "door.py").write_text(DOOR)
    with serving("mcheck", "explore", str(file)) as port:
        yield port


def get(port, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request("GET", path, headers={name.replace("_", "-"): text for name, text in headers.items()})
    response = connection.getresponse()
    return response.status, response.read().decode()


def verdicts(port, path):
    frame = json.loads(get(port, f"/path?{path}")[1])["frames"][-1]
    return {found["name"]: found["words"] for found in frame["properties"]}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.invalid"},
        {"Host": "localhost.example.invalid"},
        {"Origin": "http://example.invalid"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
    ],
)
def test_a_request_from_another_site_is_refused(port, headers):
    assert get(port, "/path?0", Origin=f"http://127.0.0.1:{port}")[0] == 200
    assert get(port, "/path?0", **headers)[0] == 403


def test_a_path_that_does_not_exist_gets_a_message(port):
    assert [get(port, path)[0] for path in ("/path?2", "/path?0.9", "/path?x", "/door.py")] == [
        422,
        422,
        404,
        404,
    ]


def test_properties_follow_the_path(port):
    assert verdicts(port, "0") == {
        "whole": "holds so far",
        "opens": "not reached yet",
        "breaks": "owed since the start",
        "no_exceptions": "holds so far",
    }
    swung_twice = verdicts(port, "0.0.0")
    assert (swung_twice["opens"], swung_twice["breaks"]) == ("reached at step 1", "violated at step 2")
    climbed = verdicts(port, "0.1.1")
    assert (climbed["whole"], climbed["no_exceptions"]) == ("violated at step 1", "violated at step 2")


def test_clicking_takes_a_step_and_going_back_offers_the_others(browser, port):
    page, problems = browser.new_page(), []
    page.on("pageerror", problems.append)
    page.goto(f"http://127.0.0.1:{port}/")
    page.click("#enabled a:has-text('kick')")
    page.wait_for_selector("#failure:has-text('it is in pieces')")
    page.keyboard.press("ArrowLeft")
    assert page.locator("#enabled b").all_inner_texts() == ["swing", "kick"]
    assert "<i>front</i>" in page.inner_text("#starts") and page.locator("i").count() == 0
    page.click("#enabled a:has-text('swing')")
    page.wait_for_selector("#properties:has-text('reached at step 1')")
    page.go_back()
    page.wait_for_selector("#enabled [aria-current]:has-text('kick')")
    page.close()
    assert problems == []


def test_the_address_holds_the_step_in_view_and_the_marked_step_goes_on(browser, port):
    page = browser.new_page()
    page.goto(f"http://127.0.0.1:{port}/#0.0.0.1")
    page.wait_for_selector("#position:text('step 3 of 3')")
    page.keyboard.press("ArrowLeft")
    page.click("#enabled [aria-current]")
    page.wait_for_selector("#position:text('step 3 of 3')")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    page.reload()
    assert page.inner_text("#position:text('step')") == "step 1 of 3"
    page.click("#enabled [aria-current]")
    page.wait_for_selector("#position:text('step 2 of 3')")
    page.close()


def test_a_stopped_server_is_reported_in_sight_with_a_command_that_brings_it_back(browser, write, in_sight):
    write("my dial.py", DIAL)
    page = browser.new_page(viewport={"width": 390, "height": 700})
    with serving("mcheck", "explore", "my dial.py", "--set", "name=a b") as port:
        page.goto(f"http://127.0.0.1:{port}/")
        page.wait_for_selector("#enabled a")
    page.click("text=turn(to=59)")
    command = page.inner_text("#problem code")
    assert in_sight(page.locator("#problem code"))
    with serving(*shlex.split(command)):
        page.click("text=turn(to=59)")
        page.wait_for_selector("#step h3:text('turn(to=59)')")
    assert "name='a b'" in page.inner_text("#title") and page.is_hidden("#problem")
    page.close()


def test_a_double_click_takes_one_step(browser, port):
    page = browser.new_page()
    page.goto(f"http://127.0.0.1:{port}/")
    page.hover("#enabled a:has-text('swing')")
    for count in (1, 2):  # the first step has been drawn by the time of the second click
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        page.wait_for_selector("#position:text('step 1 of 1')")
    with page.expect_request("**/path?*") as asked:
        page.evaluate("location.hash = '#1'")
    assert asked.value.url.endswith("?1")
    page.wait_for_selector("#position:text('step 0 of 0')")
    page.go_back()
    assert page.url.endswith("#0.0")
    page.close()


def test_the_history_outlives_the_server(browser, write):
    write("dial.py", DIAL)
    page = browser.new_page()
    with serving("mcheck", "explore", "dial.py") as port:
        page.goto(f"http://127.0.0.1:{port}/#0.1")
        addresses = {1: page.url}
        for number in (2, 3, 4):
            page.click(f"#enabled :text-is('turn(to={number})')")
            page.wait_for_selector(f"#position:text('step {number} of {number}')")
            addresses[number] = page.url
            if number == 2:
                page.reload()  # which forgets the first path, so that going back to it can show nothing new
    page.click("text=turn(to=9)")
    page.wait_for_selector("#problem code")
    for at, to in pairwise([4, 3, 2, 1, 2, 3, 4]):
        (page.go_back if to < at else page.go_forward)()
        page.wait_for_selector(f"#position:text('step {max(to, 2)} of')")
        assert page.url == addresses[to] and page.is_visible("#problem code")
    page.close()


def test_a_violation_keeps_its_step_when_the_path_goes_on(browser, port):
    page = browser.new_page()
    page.goto(f"http://127.0.0.1:{port}/#0.1.0.1")  # kick, swing, climb
    page.wait_for_selector("#failure:has-text('splinters')")
    assert page.inner_text("#file") == "door.py"
    assert page.locator("#diagram text:has-text('is violated in')").all_text_contents() == [
        "whole is violated in 1 step",
        "no_exceptions is violated in 3 steps",
    ]
    assert "it is in pieces" in page.text_content("#diagram .node.step1")
    page.keyboard.press("ArrowLeft")
    assert "it is in pieces" in page.inner_text("#failure") and page.locator("#alarms .alarm").count() == 0
    page.click("#shortcuts :text('whole is violated at step 1')")
    assert "it is in pieces" in page.inner_text("#alarms")
    page.close()


CLOCK = """\
from mcheck import *
from mcheck import ltl

class Clock(Protocol):
    def __init__(self):
        self.hour = 0

    @action
    def tick(self):
        self.hour = (self.hour + 1) % 5

    {}
"""


@pytest.mark.parametrize(
    ("claim", "step"),
    [
        ("@invariant\n    def claim(self): return self.hour != 2", 2),
        ("@invariant\n    def claim(self): return self.hour < 2", 2),
        ("@invariant\n    def claim(self): return self.hour != 0", 0),
        ("@eventually(within=1)\n    def claim(self): return self.hour == 3", 2),
        ("@eventually\n    def claim(self): return self.hour == 9", 5),
        ("claim = ltl.always(lambda self: self.hour != 2)", 2),
    ],
)
def test_each_kind_of_property_fails_at_one_step_however_far_the_path_goes(tmp_path, claim, step):
    with as_written(load_source(CLOCK.format(claim), tmp_path).Clock, {}) as model:
        explorer = Explorer(InteractiveSession(model))
        for length in (8, step + 1, step):
            view = explorer.view([0] * (length + 1))
            assert [failure["step"] for failure in view["failures"]] == [step]
            assert len(view["frames"]) == length + 1
