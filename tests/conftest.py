"""Shared test settings. Having this file here also makes `import reference` work in every test.

MCHECK_EXAMPLES=50 runs fifty times as many generated examples, and MCHECK_RANDOM=1 draws new ones.
"""

import os
import signal

import pytest
from commands import mcheck, python, write  # noqa: F401
from hypothesis import HealthCheck, settings

from mcheck._runtime import masking

# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Hundreds of tests start the command, and each would compile the whole package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile(
    "mcheck",
    derandomize=not os.environ.get("MCHECK_RANDOM"),
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("mcheck")


@pytest.fixture
def no_secrets(monkeypatch):
    """A process never forgets a secret, so a test that makes some up gets a memory of its own."""
    monkeypatch.setattr(masking, "_known", masking._Known())
