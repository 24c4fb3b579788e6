"""Calls from inside numba's compiled loops."""

from mpjpy_launch.bench.compiled import suite

SUITE = suite(
    "numba",
    "numba_mpi",
    "inside a compiled loop, against numba-mpi; heat is a whole time step",
    {f"halo-{side}x{side}-{n}f8": ("halo", side, n) for side in (16, 64, 128) for n in (1, 3)}
    | {f"allreduce-{length}": ("allreduce", length) for length in (1, 30, 1000)}
    | {f"heat-{side}x{side}": ("heat", side) for side in (16, 32, 128)},
)
