"""Finds and runs the launcher of the MPI that mpi4py has loaded."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from mpi4py import MPI

from mpjpy import LaunchError, settings

# Debian installs both MPIs side by side, under the longer names.
_NAMES = ("mpiexec", "mpiexec.mpich", "mpiexec.openmpi", "mpirun")


def started_alone() -> bool:
    """Tell whether this process was started without a launcher."""
    return MPI.COMM_WORLD.size == 1 and not settings.under_launcher()


def _folders() -> Iterator[Path | str]:
    with contextlib.suppress(OSError):
        for library in re.findall(r"(/.*)/libmpi(?:ch)?\.so", Path("/proc/self/maps").read_text()):
            yield Path(library).parent / "bin"
    yield Path(sys.prefix, "bin")
    yield from os.get_exec_path()


def _is_open_mpi(launcher: str) -> bool:
    version = subprocess.run([launcher, "--version"], capture_output=True, text=True)
    return bool(re.search(r"Open MPI|OpenRTE", version.stdout))


def launcher_command(ranks: int) -> list[str]:
    """Return the words that start the program after them on `ranks` ranks of this machine."""
    vendor = MPI.get_vendor()[0]
    open_mpi = vendor == "Open MPI"
    flags = ["--allow-run-as-root", "--oversubscribe"] if open_mpi else []
    for folder in _folders():
        for name in _NAMES:
            launcher = shutil.which(name, path=folder)
            if launcher and _is_open_mpi(launcher) == open_mpi:
                return [launcher, *flags, "-n", str(ranks)]
    raise LaunchError(
        f"found no mpiexec of {vendor} beside its library or on the PATH; start this command "
        f"on {ranks} ranks with your own launcher"
    )


def relaunch(ranks: int, argv: Sequence[str]) -> NoReturn:
    """Replace this process by `mpjpy *argv` on `ranks` ranks."""
    command = [*launcher_command(ranks), sys.executable, "-m", "mpjpy_launch", *argv]
    MPI.Finalize()
    # os.environ, unlike the C environment, lacks what MPI_Init added for this one-rank job.
    os.execve(command[0], command, os.environ)
