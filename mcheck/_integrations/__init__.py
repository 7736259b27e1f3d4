"""Support for particular libraries, built on what `_runtime` exports."""
