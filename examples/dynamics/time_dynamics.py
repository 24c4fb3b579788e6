"""Times a whole step of the mpi4py and the mpjpy form, alternately in one job.

Run it with `mpiexec -n 2 python examples/dynamics/time_dynamics.py --side 8 --steps 50`. Each round
takes `--steps` steps, with their rebuilds, and balances at the last.
"""

import time

import dynamics_mpi4py
import dynamics_mpjpy
import lennard_jones as lj
import numpy as np
from mpi4py import MPI

import mpjpy

ROUNDS = 15


def main() -> None:
    comm, options = mpjpy.world(), lj.parse_options()
    seconds = np.empty((ROUNDS, 2))
    for turn, form in np.ndindex(seconds.shape):
        atoms = (
            dynamics_mpjpy.Atoms(comm, options.side)
            if form
            else dynamics_mpi4py.Atoms(MPI.COMM_WORLD, options.side)
        )
        comm.barrier()
        start = time.perf_counter()
        for step in range(1, options.steps + 1):
            atoms.step(balances=step == options.steps)
        seconds[turn, form] = (time.perf_counter() - start) / options.steps
    if comm.rank == 0:
        theirs, ours = 1e6 * np.median(seconds, axis=0)
        print(f"step: mpi4py {theirs:.0f} microseconds, mpjpy {ours:.0f}")


if __name__ == "__main__":
    main()
