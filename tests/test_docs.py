"""Runs every sample in the manual, a page at a time, in a folder of its own.

A Python block that starts with `# name.py` is saved under that name, and the others run in order as one
script. Each `$ command` of a console block is run, and has to print the lines shown, but for figures that
depend on the machine. `...` stands for any lines.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from reference import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NEEDS = {"langgraph.md": "langgraph"}


def has_samples(page):
    return any(language in ("python", "console") for language, _ in BLOCK.findall(page.read_text()))


def execute(arguments, folder):
    # Compiling mcheck again and loading others' plugins would take most of the time.
    unwanted = ("PYTEST", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True, check=False
    )


def steady(line):
    """A line without its times, sizes, hashes and spacing."""
    return " ".join(re.sub(r"[\d.]+ (s|ms|MB)\b|-[0-9a-f]{8}\b|\([\d.]+ to [\d.]+\)", "", line).split())


def check_command(command, shown, folder):
    arguments = shlex.split(command, comments=True)
    done = execute(["-m", *arguments], folder)
    printed = [steady(line) for line in (done.stdout + done.stderr).splitlines()]
    failing = any(word in line for line in shown for word in ("violated", "incomplete", "error"))
    assert done.returncode == 0 or failing, f"{command}\n{done.stdout}{done.stderr}"
    remaining = iter(printed)
    for line in map(steady, shown):
        assert line in ("", "...") or line in remaining, f"{command} did not print: {line}\n{done.stdout}"


@pytest.mark.parametrize("page", list(filter(has_samples, PAGES)), ids=lambda page: page.name)
def test_the_samples_do_what_the_page_says(page, tmp_path):
    if page.name in NEEDS:
        pytest.importorskip(NEEDS[page.name])
    shutil.copytree(ROOT / "protocols", tmp_path / "protocols")
    script = []
    for language, text in BLOCK.findall(page.read_text()):
        if language == "python" and (named := re.match(r"# (\w+\.py)\n", text)):
            (tmp_path / named[1]).write_text(text)
            script.append(f"import {named[1].removesuffix('.py')}")
        elif language == "python":
            script.append(text)
        elif language == "console":
            for entry in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                command, *shown = entry.splitlines()
                check_command(command, shown, tmp_path)
    (tmp_path / "page_samples.py").write_text("\n".join(script))
    done = execute(["page_samples.py"], tmp_path)
    assert done.returncode == 0, done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text()))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = Path(page.parent, file) if file else page
        assert target.exists(), f"{page.name} links to {file}"
        assert not anchor or anchor in anchors(target), f"{page.name} links to {file}#{anchor}"
