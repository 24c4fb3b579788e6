"""Lets a tool that needs several ranks be started without a launcher."""

import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from mpjpy import settings, world


def started_alone() -> bool:
    """Tell whether this process was started without a launcher."""
    mpi = sys.modules.get("mpi4py.MPI")
    alone = mpi is None or not mpi.Is_initialized() or mpi.COMM_WORLD.size == 1
    return alone and not settings.under_launcher()


def relaunch(ranks: int, argv: Sequence[str]) -> NoReturn:
    """Replace this process by `mpjpy *argv` on `ranks` ranks."""
    if os.environ.get("SLURM_STEP_NUM_TASKS", "1") != "1":
        world()  # raises if srun has started several tasks that MPI cannot join
    if (mpi := sys.modules.get("mpi4py.MPI")) and mpi.Is_initialized():
        mpi.Finalize()
    tool = ["-m", "mpjpy_launch"]
    # os.environ, unlike the C environment, lacks what MPI_Init added for this one-rank job.
    os.execve(
        sys.executable, [sys.executable, *tool, "run", "-n", str(ranks), *tool, *argv], os.environ
    )
