"""Each adjoint A* satisfies <A x, y> = <x, A* y>, summed over the ranks, on generated grids."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from grid_models import models, recuts
from mpjpy import run_threads
from mpjpy.plans import adjoints


def integers(grid, seed):
    return np.random.default_rng([grid.comm.rank, seed]).integers(1, 99, (*grid.local_shape, 2))


def assert_adjoint(comm, x, forward, y, backward):
    assert comm.allreduce(np.vdot(forward, y)) == comm.allreduce(np.vdot(x, backward))


@given(models(), st.sampled_from(["exchange", "accumulate"]))
def test_the_steps_in_place(model, step):
    def rank(comm):
        grid = model.grid(comm)
        x, y, forward, backward = (integers(grid, seed) for seed in (0, 1, 0, 1))
        getattr(grid, step)(forward)
        getattr(adjoints, f"{step}_adjoint")(grid, [backward])
        assert_adjoint(comm, x, forward, y, backward)

    run_threads(rank, model.size)


@given(models().flatmap(lambda model: st.tuples(st.just(model), recuts(model))))
def test_redistribute(pair):
    def rank(comm):
        grid, to = (model.grid(comm) for model in pair)
        x, y, backward = integers(grid, 0), integers(to, 1), integers(grid, 2)
        adjoints.redistribute_adjoint(grid, to, y, backward)
        assert_adjoint(comm, x, grid.redistribute(x, to), y, backward)

    run_threads(rank, pair[0].size)
