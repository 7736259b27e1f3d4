import json
import os
import re
import resource
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

CONTROL = """
class Control(Counter, violates="small"):
    def __init__(self, top=9):
        super().__init__(top)
"""
BROKEN = "\n\nclass Broken(Counter):\n    def __init__(self):\n        raise KeyError('no such thing')\n"
LABELLED = ("top=2):", "top=2, label=None):")


def results(run):
    return json.loads(run.stdout)["results"]


@pytest.mark.parametrize(
    ("args", "status"),
    [
        ("p.py", 0),
        ("p.py::Counter --set top=4", 1),
        ("p.py::Control --set top=3", 1),
        ("p.py::Counter --max-states 2", 3),
        ("p.py::Counter --max-depth 1", 3),
        ("p.py::Counter p.py::Control --max-states 5 --set top=3", 1),
        ("p.py --keep-going --no-symmetry --threads 2 --max-seconds 60 --max-memory 64G", 0),
    ],
)
def test_the_exit_status_says_what_happened(mcheck, write, args, status):
    write(after=CONTROL)
    assert mcheck("verify", *args.split()).exit_code == status


def test_a_pass_writes_nothing(mcheck, write):
    write()
    assert mcheck("verify", "p.py").stdout.startswith("Counter(top=2)  holds\n  3 states")
    assert os.listdir() == ["p.py"]


def test_a_counterexample_is_printed_saved_and_can_be_rendered(mcheck, write):
    write()
    text = mcheck("verify", "p.py", "--set", "top=4", "--out", "my traces").stdout
    assert "x: 3 -> 4" in text and "x reached 4" in text and "\x1b" not in text
    assert {path.suffix for path in Path("my traces").iterdir()} == {".json", ".dot", ".svg", ".html"}
    [_, _, trace] = shlex.split(re.search("mcheck replay .*", text)[0])
    assert "x: 3 -> 4" in mcheck("render", trace).stdout
    assert mcheck("render", trace, "-o", "new/t.mmd", "-o", "t.itf.json").exit_code == 0
    assert Path("new/t.mmd").read_text().startswith("flowchart")
    assert len(json.loads(Path("t.itf.json").read_text())["states"]) == 5


def test_a_model_error_outranks_a_violation_and_the_rest_still_run(mcheck, write):
    write(after=BROKEN + CONTROL)
    run = mcheck("verify", "p.py", "--set", "top=4", "--json")
    assert run.exit_code == 2 and "no such thing" in run.stderr
    assert [result["protocol"] for result in results(run)] == ["Counter", "Control"]


@pytest.mark.parametrize(
    ("text", "value"), [("5", 5), ("'5'", "5"), ("a=b c", "a=b c"), ("(1, None)", [1, None]), ("", "")]
)
def test_a_parameter_is_a_literal_or_else_text(mcheck, write, text, value):
    write(replace=LABELLED, after=CONTROL)
    counter, control = results(mcheck("verify", "p.py", "--json", "--set", f"label={text}"))
    assert (counter["params"], control["params"]) == ({"top": 2, "label": value}, {"top": 9})


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("verify p.py --set safe=false", "Write True or False"),
        ("verify p.py --sweep safe=True,no", "Write True or False"),
        ("verify p.py --set top=1..3", "--sweep top=1..3"),
        ("verify p.py --set top=null", "Write None"),
        ("verify p", "Did you mean p.py?"),
        ("verify trace.json", "mcheck replay trace.json"),
        ("replay p.py", "one of the .json files"),
        ("check p.py", "mcheck verify FILE"),
    ],
)
def test_a_slip_on_the_command_line_is_refused_with_the_way_out(mcheck, write, arguments, advice):
    write(replace=("top=2):", "top=2, safe=True):"))
    run = mcheck(*arguments.split())
    assert run.exit_code == 2 and advice in run.stderr


@pytest.mark.parametrize(("decorator", "warning"), [("@action", "no step"), ("@invariant", "it has no prop")])
def test_a_pass_with_a_forgotten_decorator_is_warned_of(mcheck, write, decorator, warning):
    assert "warning" not in mcheck("verify", str(write())).stdout
    assert f"warning: {warning}" in mcheck("verify", str(write(replace=(decorator, "")))).stdout


def test_a_sweep_gives_a_result_for_each_value_and_bands_in_text(mcheck, write):
    write(replace=LABELLED)
    run = mcheck("verify", "p.py", "--sweep", "top=0..5")
    assert run.exit_code == 1
    assert re.findall(r"(?m)^  (top=\S+) +(\w+)", run.stdout) == [
        ("top=0", "holds"),
        ("top=1..3", "holds"),
        ("top=4..5", "violated"),
    ]
    assert len(list(Path("mcheck-out").glob("*.json"))) == 2
    swept = results(mcheck("verify", "p.py", "--json", "--sweep", "label=a,(1,2),'x,y',7..8"))
    assert [result["params"]["label"] for result in swept] == ["a", [1, 2], "x,y", 7, 8]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("verify missing.py", "No such file: missing.py"),
        ("verify p.py:Counter", "two colons"),
        ("verify .", "is a directory"),
        ("verify p.py::Nope", "Its protocols are Counter"),
        ("verify p.py::require", "not a subclass"),
        ("verify p.py --set tpo=1", "known parameters are: top"),
        ("verify p.py --set top", "NAME=VALUE"),
        ("verify p.py --set top=1 --set top=2", "twice"),
        ("verify p.py --set top=1 --sweep top=1,2", "both"),
        ("verify p.py --sweep top=3..1", "empty range"),
        ("verify p.py --sweep top=0.1..0.5", "whole numbers"),
        ("verify p.py --sweep top=0..99999999999", "more than 100,000 runs"),
        ("verify p.py --out p.py/out", "p.py is not a directory"),
        ("verify p.py --max-memory lots", "--max-memory"),
        ("render p.py -o t.svg", "one of the .json files"),
        ("render p.py -o t.gif", "Cannot tell a format"),
        ("p.py", "mcheck verify p.py"),
    ],
)
def test_a_wrong_call_exits_2_with_the_cause(mcheck, write, args, words):
    write()
    run = mcheck(*args.split())
    assert (run.exit_code, run.stdout) == (2, "")
    assert words in run.stderr and "Traceback" not in run.stderr


def test_a_counterexample_that_cannot_be_saved_is_still_printed(mcheck, write):
    write()
    write("mcheck-out", "a file")
    run = mcheck("verify", "p.py", "--set", "top=4")
    assert run.exit_code == 2 and "x reached 4" in run.stdout and "not a directory" in run.stderr


def test_our_own_crash_does_not_exit_like_a_violation(mcheck, write, monkeypatch):
    write()
    monkeypatch.setattr("mcheck._cli.support.batch.status", lambda *args: 1 / 0)
    run = mcheck("verify", "p.py")
    assert run.exit_code == 2 and "mcheck itself failed" in run.stderr


def test_json_is_alone_on_stdout_whatever_the_protocol_prints(python, write):
    noise = "import atexit, os, sys\nos.write(1, b'raw')\natexit.register(print, 'late')\n"
    noise += "sys.__stdout__.write('x')\n"
    write(before=noise, replace=("self.x += 1", "self.x += 1; print('step')"))
    run = python("-m", "mcheck", "verify", "p.py", "--json")
    assert results(run)[0]["states"] == 3
    assert "raw" in run.stderr and "late" in run.stderr


def test_a_piped_pass_and_help_import_nothing_heavy(python, write):
    write()
    heavy = {"rich", "graphviz", "pygraphviz", "numpy", "networkx"}
    for args, unwanted in ((["verify", "p.py"], heavy), (["--help"], heavy | {"mcheck._engines"})):
        run = python("-X", "importtime", "-m", "mcheck", *args)
        imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
        assert run.returncode == 0 and "click" in imported and not imported & unwanted


def test_version_and_shell_completion(mcheck, python):
    assert re.fullmatch(r"mcheck \d+\.\d+\S*\n", mcheck("--version").stdout)
    asking = {"_MCHECK_COMPLETE": "bash_complete", "COMP_WORDS": "mcheck verify --kee", "COMP_CWORD": "2"}
    assert python("-m", "mcheck", env=asking).stdout.strip() == "plain,--keep-going"


def test_a_closed_pipe_ends_quietly(python, write):
    write()
    reader, writer = os.pipe()
    os.close(reader)
    run = python("-m", "mcheck", "verify", "p.py", stdout=writer)
    os.close(writer)
    assert (run.returncode, run.stderr) == (141, "")


def test_text_that_the_terminal_cannot_encode_is_escaped(python, write):
    write(replace=("x reached", "\u4f60 reached"))
    run = python("-m", "mcheck", "verify", "p.py", "--set", "top=4", env={"PYTHONIOENCODING": "ascii"})
    assert run.returncode == 1 and "\\u4f60 reached 4" in run.stdout


def test_a_terminal_shows_progress_and_ctrl_c_prints_what_there_is(write):
    pty = pytest.importorskip("pty", reason="this platform has no pseudo-terminals")
    write(replace=("self.x < 4", "self.x >= 0"), after="\n\nclass Next(Counter): ...\n")
    ours, theirs = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "mcheck",
        "verify",
        "p.py",
        "--set",
        f"top={10**12}",
        "--max-seconds",
        "30",
    ]
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        seen = b""
        while not re.search(rb"states, [\d,]+/s, depth \d+, \d+ MB", seen):
            seen += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        while b"not checked" not in seen:
            seen += os.read(ours, 4096)
    os.close(ours)
    assert process.returncode == 3
    assert b"incomplete: stopped at" in seen and b"Next" not in seen
    assert not re.search(rb"\x1b\[[\d;]*m", seen)


def test_a_full_disk_for_the_output_gives_one_line(tmp_path):
    command = [sys.executable, "-m", "mcheck", "new", "starter"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            command, cwd=tmp_path, stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert (done.returncode, done.stderr) == (2, "error: Cannot write the output: No space left on device.\n")


def test_a_file_that_does_not_fit_is_not_left_half_written(tmp_path):
    def no_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    command = [sys.executable, "-B", "-m", "mcheck", "new", "starter"]
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, preexec_fn=no_room, check=False
    )
    assert (done.returncode, done.stderr.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])


def test_ctrl_c_ends_a_step_that_loops(tmp_path):
    (tmp_path / "spins.py").write_text(
        "import os, signal, mcheck\n"
        "signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "class Spins(mcheck.Protocol):\n"
        "    def __init__(self): signal.setitimer(signal.ITIMER_REAL, 1)\n"
        "    @mcheck.action\n"
        "    def spin(self):\n"
        "        while True: pass\n"
    )
    command = [sys.executable, "-m", "mcheck", "verify", "spins.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 3 and "Ctrl-C" in done.stderr + done.stdout
