import json
import os
import py_compile

import pytest


def states(run):
    assert run.stdout, run.stderr
    return [result["states"] for result in json.loads(run.stdout)["results"]]


def test_the_public_classes_that_a_file_defines_are_checked_in_order(mcheck, write):
    write("base.py")
    classes = "class Zed(Counter): ...\nclass _Hidden(Counter): ...\nclass Abe(Zed): ...\nAlias = Zed\n"
    write("p.py", "from base import Counter\n" + classes)
    for target, names in (("p.py", ["Zed", "Abe"]), ("p.py::_Hidden", ["_Hidden"])):
        results = json.loads(mcheck("verify", target, "--json").stdout)["results"]
        assert [result["protocol"] for result in results] == names


@pytest.mark.parametrize("name", ["my dir/café-vote v1.2.py", "1st.py", "noending", "pkg/__init__.py"])
def test_odd_paths_a_bom_and_crlf_load(mcheck, write, name):
    write(name, before="\ufeff", replace=("\n", "\r\n"))
    run = mcheck("verify", name, "--set", "top=4")
    assert run.exit_code == 1 and "x reached 4" in run.stdout


def test_a_file_saved_as_utf_16_is_named_as_such(mcheck, write):
    file = write()
    file.write_text(file.read_text(), "utf-16")
    assert "Save it as UTF-8" in mcheck("verify", "p.py").stderr


def test_a_file_that_changes_directory_moves_no_other_path(mcheck, write):
    write("sub/top.txt", "four")
    write("sub/p.py", before="import os\nos.chdir('sub')\n", replace=("=2", "=os.path.getsize('top.txt')"))
    write("q.py")
    assert states(mcheck("verify", "sub/p.py", "q.py", "--json")) == [5, 3]
    assert sorted(os.listdir()) == ["mcheck-out", "q.py", "sub"]


def test_postponed_annotations_work_with_dataclasses(mcheck, write):
    header = "from __future__ import annotations\nimport dataclasses, typing\n"
    write(before=header + "@dataclasses.dataclass\nclass Vote:\n    n: typing.ClassVar[int]\n    v: Vote\n")
    assert states(mcheck("verify", "p.py", "--json")) == [3]


def test_files_and_neighbours_of_the_same_name_stay_apart(mcheck, write):
    for folder, top in (("a", 1), ("b", 3)):
        write(f"{folder}/limits.py", f"TOP = {top}")
        write(f"{folder}/p.py", replace=("self.top = top", "import limits; self.top = limits.TOP"))
    assert states(mcheck("verify", "a/p.py", "b/p.py", "a/p.py", "--json")) == [2, 4, 2]


def test_packages_of_the_same_name_keep_their_relative_imports(mcheck, write):
    for folder, top in (("a", 1), ("b", 3)):
        write(f"{folder}/app/__init__.py", f"TOP = {top}")
        write(f"{folder}/app/specs/__init__.py", "from .p import Counter")
        write(f"{folder}/app/specs/p.py", before="from .. import TOP\n", replace=("top=2", "top=TOP"))
    assert states(mcheck("verify", "a/app/specs/p.py", "b/app/specs/p.py", "--json")) == [2, 4]


def test_a_file_named_like_another_module_hides_nothing(python, write):
    names = ["select", "json", "graphviz", "pytest"]
    for name in names:
        write(f"{name}.py", before=f"import {name}\nassert not hasattr({name}, 'MARK')\nMARK = 1\n")
    files = [f"{name}.py" for name in names]
    run = python("-m", "mcheck", "verify", *files, "--set", "top=4", "--json")
    assert (run.returncode, run.stderr, len(json.loads(run.stdout)["results"])) == (1, "", 4)


def test_an_edit_within_the_same_second_is_what_gets_checked(mcheck, write):
    files = [
        write("limits.py", "TOP = 1"),
        write(before="from limits import TOP\n", replace=("=2", "=TOP+0")),
    ]
    for file in files:
        py_compile.compile(str(file))
        before = file.stat()
        file.write_text(file.read_text().replace("TOP = 1", "TOP = 2").replace("TOP+0", "TOP+1"))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert states(mcheck("verify", "p.py", "--json")) == [4]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "p.py is empty"),
        ("x = 1", "defines no protocol"),
        ("x = 1\ndef f(:", 'p.py", line 2'),
        ("x = '\0'", "null bytes"),
        (
            "import mcheck as m\nclass P(m.Protocol, violates='no_exceptions'): ...\nm.check(P)",
            "runs a check",
        ),
        ("import not_installed", "'not_installed' is not installed"),
        ("import sys\nsys.exit(0)", "calls sys.exit()"),
        ("from . import other", "__init__.py"),
        ("def f():\n    1 / 0\nf()", "line 2, in f"),
    ],
)
def test_a_file_that_cannot_load_exits_2_with_only_the_users_frames(mcheck, write, text, words):
    write("p.py", text)
    run = mcheck("verify", "p.py", "--json")
    assert (run.exit_code, run.stdout) == (2, "")
    assert words in run.stderr
    assert all(
        file.endswith('p.py"') for file in run.stderr.split("File ")[1:] for file in file.split(",")[:1]
    )
