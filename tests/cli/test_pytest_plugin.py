import re
from importlib.metadata import entry_points

import pytest

CONTROLS = """

class Caught(Counter, violates="small"):
    def __init__(self):
        super().__init__(9)


class Missed(Counter, violates="small"): ...


class Wrong(Caught): ...
"""


@pytest.fixture
def run_pytest(python):
    def run(*args):
        options = ["-p", "mcheck._pytest_plugin", "-v", "-rN"]
        output = python("-m", "pytest", *options, *args, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}).stdout
        return output, dict(re.findall(r"::(\w+) (PASSED|FAILED)", output))

    return run


def test_installing_mcheck_registers_the_plugin():
    assert entry_points(group="pytest11")["mcheck"].value == "mcheck._pytest_plugin"


def test_a_named_file_gives_a_test_for_each_class(run_pytest, write):
    write("specs/queue.py", after=CONTROLS)
    output, outcomes = run_pytest("specs/queue.py")
    assert outcomes == {"Counter": "PASSED", "Caught": "PASSED", "Missed": "FAILED", "Wrong": "FAILED"}
    assert "control not caught" in output and "x: 3 -> 4" in output and ".svg" in output
    assert "_api.py" not in output


def test_the_ini_option_collects_files_and_incomplete_fails(run_pytest, write):
    write("pytest.ini", "[pytest]\nmcheck_files = specs/*.py\nmcheck_max_seconds = 0.1\n")
    write("specs/endless.py", replace=("x < 4", "x >= 0"), after="Counter.__init__.__defaults__ = (10**12,)")
    write("specs/helper.py", "LIMIT = 1")
    write("elsewhere.py", after=CONTROLS)
    output, outcomes = run_pytest()
    assert outcomes == {"Counter": "FAILED"} and "incomplete: stopped" in output


def test_unused_the_plugin_imports_no_engine_and_leaves_test_modules_alone(run_pytest, write):
    ours = "{name.rpartition('.')[2] for name in sys.modules if name.startswith('mcheck')}"
    light = {"mcheck", "_pytest_plugin", "_native", "_runtime", "origins", "walks"}
    test = f"def test_light():\n    assert {ours} == {light}\n"
    write("test_light.py", "import sys\nimport mcheck\n" + test)
    assert run_pytest("test_light.py")[1] == {"test_light": "PASSED"}
    write("test_own.py", after=CONTROLS + "\ndef test_own(): ...\n")
    assert run_pytest("test_own.py")[1] == {"test_own": "PASSED"}
