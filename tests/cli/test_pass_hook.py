"""pytest compiles asserts in another way when its pass hook is on."""

import subprocess
import sys

TEST = """
import mcheck, pytest

class Order(mcheck.Protocol):
    def __init__(self):
        self.x = 0

    @mcheck.action
    def go(self):
        self.x = next(iter({1, 2, self.x} - {0}))
        assert self.x > 0

def test_refused():
    with pytest.raises(mcheck.ModelError, match="order of a set"):
        mcheck.verify(Order)
"""


def test_code_in_a_test_module_is_still_audited(tmp_path):
    (tmp_path / "test_order.py").write_text(TEST)
    command = [sys.executable, "-m", "pytest", "-q", "-o", "enable_assertion_pass_hook=true"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "1 passed" in done.stdout, done.stdout
