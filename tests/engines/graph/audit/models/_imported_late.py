"""Only steps import this module."""

import time

STARTED = time.time()
ITEMS = []
