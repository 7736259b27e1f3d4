"""A test that someone already has runs as it is under `@scenario`."""

import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

SUITE = Path(__file__).with_name("suites") / "with_pytest.py"


def outcome(case):
    problems = [(part.tag, part.get("type"), part.text or "") for part in case]
    match problems:
        case []:
            return "passed"
        case [("skipped", kind, _)]:
            return "xfailed" if kind == "pytest.xfail" else "skipped"
        case [("failure", _, text), *_] if "violated: no_exceptions" in text:
            return "failed"
        case [("failure", _, text)] if "incomplete: " in text:
            return "incomplete" if "--max-seconds 12" in text or "30,000 steps" in text else text
        case [("failure", _, text)] if re.search(
            "give its absolute path|in separate ones|hard link|a task from", text
        ):
            return "refused"
    return problems


def test_each_has_the_outcome_in_its_name(python):
    shutil.copy(SUITE, "test_suite.py")
    Path("home/.app").mkdir(parents=True)
    environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "APP_HOME": str(Path("home").resolve())}
    options = ["-p", "mcheck._pytest_plugin", "--junitxml=report.xml", "-o", "mcheck_max_seconds=12"]
    done = python("-m", "pytest", *options, env=environment, timeout=180)
    cases = list(ElementTree.parse("report.xml").iter("testcase"))
    assert {case.get("name").partition("[")[0] for case in cases} == set(
        re.findall(r"def (test_\w+)", SUITE.read_text())
    )
    # After a failure, the teardown that runs in pytest's own process may fail too, which is listed apart.
    firsts = {case.get("name"): outcome(case) for case in reversed(cases)}
    assert firsts == {name: name.split("_")[1] for name in firsts}
    assert len(cases) - len(firsts) <= 2, done.stdout
    assert "A teardown runs only once" in done.stdout
    assert not list(Path().glob("tmp*")) and Path("home/.app").exists()
