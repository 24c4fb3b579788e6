"""`mpirun -n 4 python -m mpjpy.debug program.py` is `mpjpy run --debug` under any launcher."""

import importlib
import os
import sys

_USAGE = "usage: python -m mpjpy.debug (SCRIPT | -m MODULE | -c CODE) [ARGUMENT ...]"


def _main(program: list[str]) -> None:
    if program[:1] in (["-h"], ["--help"]):
        print(f"{_USAGE}\n\nRun a program, and end the job if its mpi4py calls have a fault.")
        return
    is_option = program[:1] in (["-m"], ["-c"])
    if len(program) <= is_option or (program[0].startswith("-") and not is_option):
        print(_USAGE, file=sys.stderr)
        sys.exit(2)
    rank = importlib.import_module("mpjpy_launch.run.rank")
    os.environ[importlib.import_module(f"{rank.__name__}.diagnostics").DEBUG_VARIABLE] = "1"
    # In a new interpreter, the program is again the first to import NumPy and mpi4py.
    flags = sys.orig_argv[1 : -len(program) - 1]
    flags = flags[:-1] if flags[-1:] == ["-m"] else flags
    os.execv(sys.executable, [sys.executable, *flags, rank.MAIN_FILE, "-1", *program])


if __name__ == "__main__":
    _main(sys.argv[1:])
