"""A time zone from an iCalendar file keeps its cache in two lists, with no lock, and gives a wrong offset.

https://github.com/dateutil/dateutil/issues/428
buggy: python-dateutil==2.6.1
fixed: python-dateutil==2.7.0
violates: no_exceptions
"""

import io
from datetime import datetime, timedelta

from dateutil import rrule, tz  # noqa: F401 (tz would import it in every execution)

from mcheck import Scenario, process

ZONE = """BEGIN:VTIMEZONE
TZID:Eastern
BEGIN:STANDARD
DTSTART:20201101T020000
TZOFFSETFROM:-0400
TZOFFSETTO:-0500
END:STANDARD
BEGIN:DAYLIGHT
DTSTART:20210314T020000
TZOFFSETFROM:-0500
TZOFFSETTO:-0400
END:DAYLIGHT
END:VTIMEZONE
"""


class Check(Scenario, watch="dateutil.tz.tz", preemptions=1):
    def __init__(self):
        self.zone = tz.tzical(io.StringIO(ZONE)).get()
        self.zone.utcoffset(
            datetime(2030, 1, 1)
        )  # fills the caches of its rules, which have a deadlock of their own

    @process(month=(1, 7))
    def thread(self, month):
        for _ in range(2):
            assert self.zone.utcoffset(datetime(2021, month, 1)) == timedelta(hours=-5 if month == 1 else -4)
