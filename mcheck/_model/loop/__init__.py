"""An asyncio event loop whose every source of timing is a choice that the search explores."""

from mcheck._model.loop.atomic import at_once
from mcheck._model.loop.driver import Loop, drive, serving

__all__ = ["Loop", "at_once", "drive", "serving"]
