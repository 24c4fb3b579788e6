import sys

from mpjpy_launch.cli import main

if __name__ == "__main__":
    sys.exit(main())
