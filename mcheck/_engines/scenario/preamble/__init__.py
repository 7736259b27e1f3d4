"""What ran before a scenario began, its imports and fixtures, may have followed PYTHONHASHSEED.

`ORDER = list({"a", "b"})` is done once, in the caller, and no execution can do it over. So `repeating` runs
that code again in confined processes, under other orders, and `comparing` finds the names whose values then
differ. `system/inherited_orders.py` has what an execution does when it reads one of them.
"""
