import sys

from mpjpy.app.command_line import main

if __name__ == "__main__":
    sys.exit(main())
