"""`python -m fxlint`."""

import os
import sys

if __name__ == "__main__":
    # `-m` puts the working folder first, where a checked file named like a library would be imported in its place.
    if sys.path[0] == os.getcwd():
        del sys.path[0]

    from fxlint.cli import main

    main()
