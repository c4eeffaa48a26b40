"""`python -m rgdask.run CONFIG`, the same as `rgdask run CONFIG`."""

import sys

from rgdask.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
