"""One module for each subcommand. `mcheck --help` loads them all, so they import little at the top."""
