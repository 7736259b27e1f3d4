"""The benchmarks of Abdulla, Aronis, Jonsson and Sagonas (POPL 2014)."""

import threading

from mcheck import Scenario, process


class Readers(Scenario):
    def __init__(self, n=8):
        self.n, self.cells = n, [0] * (n + 1)

    @process
    def writer(self):
        self.cells[0] = 42

    @process(i=lambda s: range(1, s.n + 1))
    def reader(self, i):
        cells = self.cells
        return cells[i], cells[0]


class LastZero(Scenario):
    def __init__(self, n=5):
        self.n, self.cells = n, [0] * (n + 1)

    @process
    def seeker(self):
        cells, i = self.cells, self.n
        while cells[i] != 0:
            i -= 1

    @process(j=lambda s: range(1, s.n + 1))
    def worker(self, j):
        cells = self.cells
        cells[j] = cells[j - 1] + 1


class Indexer(Scenario):
    def __init__(self, n=12):
        self.n, self.table = n, [threading.Lock() for _ in range(128)]

    @process(me=lambda s: range(s.n))
    def worker(self, me):
        table = self.table
        for message in range(1, 5):
            word = message * 11 + me
            slot = word * 7 % 128
            while not table[slot].acquire(blocking=False):  # a compare and swap
                slot = (slot + 1) % 128


class FileSystem(Scenario):
    def __init__(self, n=19):
        self.n, self.inodes, self.busy = n, [0] * 32, [False] * 26
        self.inode_locks, self.block_locks = ([threading.Lock() for _ in range(size)] for size in (32, 26))

    @process(me=lambda s: range(s.n))
    def worker(self, me):
        with self.inode_locks[me]:
            block = me * 2 % 26
            while not self.inodes[me]:
                with self.block_locks[block]:
                    if not self.busy[block]:
                        self.busy[block], self.inodes[me] = True, block + 1
                block = (block + 1) % 26
