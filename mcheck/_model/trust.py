"""The libraries that mcheck's own integrations vouch for."""

# Top-level packages whose own use of the clock, of `random` and of `uuid` never reaches a state, or is
# under an integration's control. The user's code that they call is audited as usual.
trusted_packages: set[str] = set()
