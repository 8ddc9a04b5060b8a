"""``python -m boldfold`` is the ``boldfold`` command."""

import sys

from boldfold.cli import main

if __name__ == "__main__":
    sys.exit(main())
