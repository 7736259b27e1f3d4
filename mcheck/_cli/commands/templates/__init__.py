"""The protocols that `mcheck new` copies, with `Starter` renamed."""
