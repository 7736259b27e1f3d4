import re
from pathlib import Path

import click
import pytest

from mcheck._cli import cli

REFERENCE = (Path(__file__).parents[2] / "docs" / "cli.md").read_text("utf-8")


@pytest.mark.parametrize("name", cli.commands)
def test_the_reference_has_every_option_of_every_command(name):
    sections = dict(re.findall(r"(?ms)^## ([^\n]+)\n(.*?)(?=^## |\Z)", REFERENCE))
    listed = set(re.findall(r"-[-\w]+", sections["Shared options"] + sections[name]))
    options = [param for param in cli.get_command(None, name).params if isinstance(param, click.Option)]
    assert {spelling for option in options for spelling in option.opts} <= listed
