"""Finds a plate's diffusivity from a later temperature field, by differentiating the simulation.

JAX differentiates through the halo exchange of every step.
Run it with `mpjpy run -n 4 examples/differentiable_heat.py`. It needs the extra `jax`.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import mpjpy
import mpjpy.jax

STEPS, TRUE_DIFFUSIVITY = 20, 0.17


def simulate(grid: mpjpy.Grid, block: jax.Array, diffusivity: jax.Array) -> jax.Array:
    """Return this rank's block after STEPS steps of the heat equation."""

    def step(block: jax.Array, _: None) -> tuple[jax.Array, None]:
        u = mpjpy.jax.exchange(grid, jnp.pad(block, 1))
        neighbours = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        return block + diffusivity * (neighbours - 4 * block), None

    return jax.lax.scan(step, block, length=STEPS)[0]


@functools.partial(jax.jit, static_argnums=0)
def misfit_and_gradient(
    grid: mpjpy.Grid, start: jax.Array, observed: jax.Array, diffusivity: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Return the squared error of the whole plate, and its derivative by the diffusivity."""

    def own_misfit(diffusivity: jax.Array) -> jax.Array:
        return jnp.sum((simulate(grid, start, diffusivity) - observed) ** 2)

    # Each rank has a copy of the diffusivity, so the derivatives by all the copies add up.
    misfit, gradient = mpjpy.jax.allreduce(grid.comm, jax.value_and_grad(own_misfit)(diffusivity))
    return misfit, gradient


def main(comm: mpjpy.Comm) -> None:
    whole = np.pad(np.ones((12, 12)), 6)
    grid = mpjpy.Grid(comm, whole.shape, periodic=True, halo=1)
    start = jnp.asarray(whole[grid.slices])
    observed = simulate(grid, start, jnp.asarray(TRUE_DIFFUSIVITY))
    diffusivity = jnp.asarray(0.05)
    for _ in range(8):
        misfit, gradient = misfit_and_gradient(grid, start, observed, diffusivity)
        if misfit < 1e-10:
            break
        diffusivity -= 2 * misfit / gradient  # Newton's step towards a double root
    if comm.rank == 0:
        print(f"the diffusivity is {diffusivity:.5f}")


if __name__ == "__main__":
    main(mpjpy.world())
