import json
from pathlib import Path

import pytest


@pytest.mark.parametrize("style", ["actions", "agents", "processes"])
def test_each_style_gives_a_protocol_that_holds_and_a_control_that_is_caught(mcheck, style):
    assert "mcheck verify specs/order-desk.py" in mcheck("new", "specs/order-desk", "--style", style).stdout
    run = mcheck("verify", "specs/order-desk.py", "--json")
    good, control = json.loads(run.stdout)["results"]
    assert (run.exit_code, good["protocol"], good["verdict"]) == (0, "OrderDesk", "holds")
    assert control["verdict"] == "violated" and good["never_fired"] == []


@pytest.mark.parametrize("name", ["2pc", "protocol", "none.py"])
def test_any_name_gives_a_file_that_verifies(mcheck, name):
    assert mcheck("new", name).exit_code == 0
    assert mcheck("verify", *map(str, Path().glob("*.py"))).exit_code == 0


def test_an_existing_file_is_never_overwritten(mcheck, write):
    mine = write("mine.py", "precious")
    run = mcheck("new", "mine")
    assert run.exit_code == 2 and "exists already" in run.stderr and mine.read_text() == "precious"
