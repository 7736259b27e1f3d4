"""A protocol with one tool, for tests to add processes to."""

from mcheck import Protocol, tool


class Cell:
    def __init__(self, value=0):
        self.value = value

    def get(self):
        return self.value

    def put(self, value):
        self.value = value

    async def fetch(self):
        return self.value

    def __enter__(self):
        return self

    def __exit__(self, *error):
        return False


class WithCell(Protocol):
    def __init__(self):
        self.cell = tool(Cell())
        self.flag = False
