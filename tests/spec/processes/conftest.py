import pytest

from mcheck._engines.graph.steps import orders


@pytest.fixture
def few_audits(monkeypatch):
    """An audit replays a process in full, and in so small a search every run would be one."""
    monkeypatch.setattr(orders, "_THOROUGH_STATES", 0)
    monkeypatch.setattr(orders, "is_in_sample", lambda runs: not runs % 256 or not runs & (runs - 1))
