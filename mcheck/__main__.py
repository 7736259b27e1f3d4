"""`python -m mcheck`."""

import os
import sys

if __name__ == "__main__":
    # Python puts the working directory first, where a protocol called queue.py would hide the real module.
    if sys.path and sys.path[0] == os.getcwd():
        sys.path.append(sys.path.pop(0))

    from mcheck._cli import main

    main()
