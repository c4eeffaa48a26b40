"""`python -m rgdask`, the same as `rgdask`."""

import sys

from rgdask.cli import main

if __name__ == "__main__":
    sys.exit(main())
