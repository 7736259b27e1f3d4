"""Ordinary tests under `@scenario`. The second word of each name is the outcome that pytest should give."""

import asyncio
import fcntl
import functools
import os
import random
import shutil
import sqlite3
import subprocess
import tempfile
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

from mcheck import choose, scenario

LIMIT = 1


def at_the_same_time(work):
    (thread := threading.Thread(target=work)).start()
    work()
    thread.join()


# Fixtures


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "rows.txt").write_text("ok\nbad\n")
    with open(tmp_path / "rows.txt") as file:
        yield file


@scenario
def test_failed_on_a_row_that_an_earlier_execution_has_read(rows):
    mode = choose(["lenient", "strict"])
    assert all(mode == "lenient" or row == "ok\n" for row in rows)


@scenario
def test_passed_with_the_whole_file_each_time(rows):
    choose(range(3))
    assert rows.read() == "ok\nbad\n"


@scenario
def test_passed_changing_a_fixtures_files(rows, tmp_path):
    assert tmp_path.as_uri() and [path.name for path in tmp_path.iterdir()] == ["rows.txt"]
    path = tmp_path / "rows.txt"
    assert path.read_text() == "ok\nbad\n" and not path.stat().st_mode & 0o111
    choose([path.unlink, lambda: path.write_text(""), lambda: path.chmod(0o700), (tmp_path / "new").mkdir])()


@pytest.fixture(params=[":memory:", "DELETE", "WAL"])
def db(request, tmp_path):
    db = sqlite3.connect(":memory:" if request.param == ":memory:" else tmp_path / "app.db")
    db.execute(f"PRAGMA journal_mode = {request.param.strip(':')}")
    db.execute("CREATE TABLE t(a)")
    db.execute("CREATE TEMP TABLE zero AS SELECT 0 AS a")
    db.execute("INSERT INTO t VALUES (0)")  # and is not committed
    yield db
    db.close()


@scenario
def test_passed_with_a_database_of_its_own(db):
    with db:
        db.execute("INSERT INTO t VALUES (?)", [number := choose([1, 2, 3])])
    assert db.execute("SELECT t.a + zero.a FROM t, zero").fetchall() == [(0,), (number,)]


@pytest.fixture
def counter(tmp_path):
    (tmp_path / "count").write_text("0")
    return tmp_path / "count"


@scenario
def test_failed_by_a_race_in_tmp_path(counter):
    at_the_same_time(lambda: counter.write_text(str(int(counter.read_text() or 0) + 1)))
    assert counter.read_text() == "2"


@scenario
def test_passed_capturing_its_output(capfd):
    print(number := choose([1, 2]))
    assert capfd.readouterr().out == f"{number}\n"


@scenario
def test_refused_for_a_path_from_the_projects_folder():
    Path("test_suite.py").read_text()


@scenario
def test_refused_for_finding_no_files_in_a_folder_of_the_project():
    assert all(path.read_text() for path in Path("home").glob("*.json"))


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/file").write_text("text")
    (tmp_path / "folder/file").chmod(0o400)
    (tmp_path / "link").symlink_to("folder")
    return tmp_path


@scenario
def test_passed_whatever_it_does_to_a_tree(tree):
    file = tree / "link/file"
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("text", 0o400) and len(os.listdir(tree)) == 2
    file.chmod(0o600)
    file.write_text("other")
    for _ in range(2):
        if (tree / "folder").is_dir():
            choose([shutil.rmtree, lambda path: path.rename(tempfile.mktemp()), os.listdir])(tree / "folder")
        if not os.path.lexists(tree / "folder"):
            choose([Path.mkdir, Path.touch, lambda path: path.symlink_to("nowhere")])(tree / "folder")


@pytest.fixture
def shared_file(tmp_path):
    os.link(__file__, tmp_path / "mine")
    return tmp_path / "mine"


@scenario
def test_refused_for_writing_through_a_hard_link(shared_file):
    shared_file.write_text("")


@pytest.fixture
def locked(tmp_path):
    with open(tmp_path / "lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file


@scenario
def test_passed_with_a_fixtures_lock(locked):
    with open(locked.name) as rival:
        with pytest.raises(BlockingIOError):
            fcntl.flock(rival, fcntl.LOCK_EX | fcntl.LOCK_NB)
        locked.close()
        fcntl.flock(rival, fcntl.LOCK_EX | fcntl.LOCK_NB)


@pytest.fixture
def issued():
    random.seed(42)
    return time.time(), time.monotonic()


@scenario
def test_passed_going_on_from_a_fixtures_time_and_seed(issued):
    assert 0 <= time.time() - issued[0] < 600 and 0 <= time.monotonic() - issued[1] < 600
    assert random.random() == random.Random(42).random()


@pytest.fixture
def pool():
    with ThreadPoolExecutor(1) as pool:
        yield pool


@scenario
def test_passed_with_a_fixtures_executor(pool):
    pool.submit(bool)


# Skips


@pytest.mark.xfail
@scenario
def test_refused_although_it_is_expected_to_fail():
    Path("test_suite.py").read_text()


@scenario
def test_skipped_for_want_of_a_module():
    pytest.importorskip("no_such_module")


@scenario
def test_failed_although_another_execution_skips():
    if choose([True, False]):
        pytest.skip("not this way")
    raise ValueError


@scenario
def test_incomplete_although_an_execution_skips():
    if choose([True, False]):
        pytest.skip("not this way")
    for _ in range(20_000):
        time.sleep(1)


@scenario
async def test_xfailed_from_inside():
    pytest.xfail("known")


@pytest.mark.xfail(raises=LookupError, strict=True)
@scenario
def test_xfailed_by_the_exception_that_it_names():
    raise KeyError


@pytest.mark.xfail(raises=LookupError)
@scenario
def test_failed_by_another_exception():
    raise ValueError


# Decorators


@mock.patch(f"{__name__}.LIMIT", 2)
@mock.patch("time.sleep")
@scenario
def test_passed_under_patches(sleep, tmp_path):
    time.sleep(LIMIT)
    sleep.assert_called_once_with(2)


class TestInAClass:
    @scenario
    @mock.patch("time.sleep")
    def test_passed_over_a_patch(self, sleep, tmp_path):
        time.sleep(1)
        assert sleep.called and tmp_path.is_absolute()


@mock.patch("threading.Thread")
@scenario
def test_passed_while_threads_are_mocks(thread):
    threading.Thread().start()
    thread().start.assert_called_once()


@mock.patch("builtins.open", mock.mock_open(read_data="text"))
@scenario
def test_passed_while_open_is_a_mock():
    with open("nothing") as file:
        assert file.read() == "text"


def on_a_loop(test):
    @functools.wraps(test)
    def run():
        async def main():
            await test()

        asyncio.run(main())

    return run


@on_a_loop
@scenario
async def test_passed_under_a_decorator_that_awaits():
    await asyncio.sleep(1)


# Teardowns


@pytest.fixture
def opened():
    yield (handles := [])
    assert not handles, "left open"


@scenario
def test_failed_in_a_teardown_that_finds_a_leak(opened):
    opened.extend(choose([[], ["file"]]))


@pytest.fixture
def mailer():
    yield (mailer := mock.Mock())
    mailer.assert_called_once()


@scenario
def test_passed_with_a_teardown_that_needs_the_body(mailer):
    mailer()


@pytest.fixture
def tidied(opened):
    yield (folder := tempfile.mkdtemp(dir="."))
    shutil.rmtree(os.path.join(os.path.dirname(__file__), folder))


@scenario
def test_passed_with_a_teardown_that_removes(tidied):
    pass


@pytest.fixture
def stopped(opened):
    yield
    subprocess.run(["true"], check=True)


@scenario
def test_passed_with_a_teardown_that_no_execution_can_run(stopped):
    pass


@scenario
def test_failed_in_the_teardown_after_such_a_one(stopped, opened):
    opened.append("file")


@scenario
def test_failed_in_a_finalizer_of_its_own(request):
    request.addfinalizer(lambda: 1 / 0)


@pytest.fixture
def reported():
    yield (leaks := [])
    Path(__file__).with_name("leaks.txt").write_text(str(leaks))
    assert not leaks


@scenario
def test_refused_for_a_teardown_that_reaches_out_before_it_checks(reported):
    reported.append("file")


@pytest.fixture
def forgets_the_app(monkeypatch):
    try:
        yield
    finally:
        shutil.rmtree(Path(os.environ["APP_HOME"], ".app"), ignore_errors=True)


@scenario
def test_passed_having_pointed_its_teardown_elsewhere(forgets_the_app, monkeypatch, tmp_path):
    monkeypatch.setenv("APP_HOME", str(tmp_path))


class Case(unittest.TestCase):
    def setUp(self):
        self.left = ["work"]

    def tearDown(self):
        self.assertFalse(self.left)

    @scenario
    def test_passed_having_done_the_work(self):
        self.left.pop()

    @scenario
    def test_failed_leaving_the_work(self):
        pass

    @scenario
    def test_failed_in_a_subtest(self):
        self.left.pop()
        for number in (1, 0):
            with self.subTest(number):
                self.assertTrue(number)


class Unfinished(unittest.TestCase):
    @scenario
    def test_skipped_from_inside(self):
        self.skipTest("no")

    @scenario
    def test_incomplete_at_the_plugins_limit(self):
        sum(range(10**12))


class AsyncCase(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        self.queue, self.loop = asyncio.Queue(), asyncio.get_running_loop()

    async def asyncTearDown(self):
        self.assertEqual(self.queue.get_nowait(), "done")

    @scenario
    async def test_passed_on_a_loop(self):
        assert asyncio.get_running_loop() is self.loop
        await self.queue.put("done")


class Sweeping(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        async def sweep():
            await asyncio.sleep(1000)

        self.task = asyncio.create_task(sweep())

    @scenario
    async def test_refused_beside_a_task_from_its_set_up(self):
        pass
