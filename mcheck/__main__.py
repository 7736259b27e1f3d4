"""Where the `mcheck` command and `python -m mcheck` begin."""

import os
import sys


def main() -> None:
    try:
        from mcheck import _cli

        _cli.main()
    except KeyboardInterrupt:  # while modules load
        print("\nincomplete: stopped by Ctrl-C", file=sys.stderr)
        sys.exit(3)


if __name__ == "__main__":
    # Python puts the working directory first, where a protocol called queue.py would hide the real module.
    if sys.path and sys.path[0] == os.getcwd():
        sys.path.append(sys.path.pop(0))
    main()
