"""An asyncio event loop whose every source of timing is a choice that the search explores."""

from mcheck._runtime.asyncio.atomic import at_once
from mcheck._runtime.asyncio.driver import Loop, drive, running_loop
from mcheck._runtime.asyncio.patches import patches

__all__ = ["Loop", "at_once", "drive", "patches", "running_loop"]
