"""The engine for scenarios: stateless model checking of real code, one forked execution for each schedule."""
