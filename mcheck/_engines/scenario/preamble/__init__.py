"""What ran before a scenario began, its imports, fixtures and caller, may have followed PYTHONHASHSEED.

`ORDER = list({"a", "b"})` is done once, in the caller, and no execution can do it over. So `repeating` runs
that code again in confined processes, under other orders, and `comparing` finds the names whose values then
differ. Not all code can be run again, so `traces` looks in the real values for the members of the sets that
were really walked. `system/inherited_orders.py` has what an execution does when it reads such a value.
"""
