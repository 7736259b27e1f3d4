"""Shared test settings. Having this file here also makes `import reference` work in every test.

MCHECK_EXAMPLES=50 runs fifty times as many generated examples, and MCHECK_RANDOM=1 draws new ones.
"""

import os

from hypothesis import HealthCheck, settings

settings.register_profile(
    "mcheck",
    derandomize=not os.environ.get("MCHECK_RANDOM"),
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("mcheck")
