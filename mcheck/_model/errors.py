"""The ways a run can be refused."""

from mcheck._model.stored import stored_as


@stored_as("mcheck._model.errors:ModelError")
class ModelError(Exception):
    """The protocol cannot be checked as it is written. The message names the place and the way out."""

    __module__ = "mcheck"


class UsageError(ModelError, ValueError):
    """The call is wrong: an unknown parameter, a missing file, an unreadable trace."""
