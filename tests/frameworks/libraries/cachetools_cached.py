"""A cache of cachetools, which is not watched."""

import cachetools

from mcheck import Scenario, at_end, process


@cachetools.cached(cachetools.TTLCache(maxsize=1, ttl=60))
def lookup(key):
    return key * 2


class CachedWithoutALock(Scenario, violates="no_exceptions"):
    """When two threads evict at once, one can raise KeyError."""

    @process(me=(1, 2))
    def request(self, me):
        lookup(me)

    @at_end
    def bounded(self):
        return len(lookup.cache) <= 1
