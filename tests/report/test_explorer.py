import http.client
import json
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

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
