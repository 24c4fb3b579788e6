"""Calls from inside JAX's compiled loops."""

from mpjpy_launch.bench.compiled import suite

SUITE = suite(
    "jax",
    "mpi4jax",
    "inside a compiled loop, against mpi4jax",
    {f"halo-{side}x{side}-{n}f8": ("halo", side, n) for side in (16, 64) for n in (3, 6)}
    | {f"{call}-{n}": (call, n) for call in ("allreduce", "sendrecv") for n in (1, 1000)},
)
