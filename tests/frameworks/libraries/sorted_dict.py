"""A SortedDict of sortedcontainers, which is not watched."""

from sortedcontainers import SortedDict

from mcheck import Scenario, at_end, process


class OneKeyStoredTwice(Scenario, violates="one_key"):
    """Both threads can find the key missing, and then it is listed twice."""

    def __init__(self):
        self.book = SortedDict()

    @process(me=(1, 2))
    def put(self, me):
        self.book[100] = me

    @at_end
    def one_key(self):
        return list(self.book) == [100]
