"""Confinement with real extension modules, and a real notebook. They need the `frameworks` extra."""

import socket
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not find_spec("fakeredis"), reason="needs the frameworks extra")

# Each is what to import, a line of a process, and what the refusal has to say.
REFUSED = {
    "psycopg2": ("psycopg2", "psycopg2.connect(host='127.0.0.1', port=PORT)", "connects to ('127.0.0.1'"),
    "a parquet file": (
        "pyarrow.parquet",
        "pyarrow.parquet.write_table(pyarrow.table({'a': [1]}), REAL + '/data')",
        "writes to 'real/data'",
    ),
    "a folder": ("pyarrow.fs", "pyarrow.fs.LocalFileSystem().delete_dir(REAL)", "removes 'real/data'"),
    "grpc": (
        "grpc",
        "grpc.insecure_channel(f'127.0.0.1:{PORT}', [('grpc.enable_http_proxy', 0)])"
        ".unary_unary('/a/b')(b'')",
        "inside grpc",
    ),
    "trio": ("trio", "trio.run(trio.sleep, 1)", "inside trio"),
}
PROGRAM = """\
import contextlib, mcheck, {module}
PORT, REAL = {port}, {real!r}
@mcheck.scenario
def careless():
    with contextlib.suppress(Exception):
        {line}
"""


@pytest.mark.parametrize(("module", "line", "message"), REFUSED.values(), ids=REFUSED)
def test_a_library_is_refused_at_the_users_line(module, line, message, write, python):
    data = write("real/data", "precious")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        write("it.py", PROGRAM.format(module=module, port=port, real=str(Path("real").resolve()), line=line))
        done = python("-m", "mcheck", "verify", "it.py")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert done.returncode == 2 and "careless (it.py:6)" in done.stderr and message in done.stderr
    assert data.read_text() == "precious"


CELLS = [
    """
import asyncio, threading, mcheck
class Counter:
    count = 0
    def add(self):
        print("adding")
        self.count += 1
""",
    """
@mcheck.scenario
async def adds_twice():
    counter = Counter()
    await asyncio.gather(asyncio.to_thread(counter.add), asyncio.to_thread(counter.add))
    assert counter.count == 2
print(mcheck.verify(adds_twice)["no_exceptions"].source.text)
""",
]


def test_a_scenario_runs_in_a_notebook(tmp_path):
    from nbclient import NotebookClient
    from nbformat import v4

    notebook = v4.new_notebook(cells=list(map(v4.new_code_cell, CELLS)))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert [output["text"] for output in notebook.cells[1].outputs] == ["assert counter.count == 2\n"]


ORDER_CELLS = [
    'import asyncio, mcheck\n%time order = 0\nawait asyncio.sleep(0)\norder = list({"ann", "bob"})',
    "def first_is(name):\n    assert order[0] == name",
    'for who in ("ann", "bob"):\n    print(mcheck.verify(mcheck.scenario(first_is), {"name": who}).verdict)',
]


def test_an_order_that_an_earlier_cell_took_is_a_choice(tmp_path):
    from nbclient import NotebookClient
    from nbformat import v4

    notebook = v4.new_notebook(cells=list(map(v4.new_code_cell, ORDER_CELLS)))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert "".join(output["text"] for output in notebook.cells[2].outputs).split() == ["violated"] * 2
