"""The memory of a rank's direct routes. Ranks that are threads take it from the counted arena."""

import gc

import numpy as np
import pytest

import mpjpy
from mpjpy.memory import total_bytes

pytestmark = pytest.mark.timeout(120)

# Half of a rank's default shared segment. Ranks that are threads have the same limit.
ROUTE_BYTES = 16 << 20


@pytest.mark.parametrize(("size", "count", "width"), [(2, 100, 40_000), (128, 10, 3000)])
@pytest.mark.quick("2-*")
def test_the_routes_of_a_rank_with_many_plans_stay_within_a_limit(size, count, width):
    def counted(comm):
        comm.barrier()
        if comm.rank == 0:
            gc.collect()
        nbytes = total_bytes()
        comm.barrier()
        return nbytes

    def program(comm):
        """Only rank 0 sends, to all the others, so all routes of the plans are its own."""
        rows = ({rank: [0] for rank in range(1, size)}, {}) if comm.rank == 0 else ({}, {0: [0]})
        mpjpy.Exchange(comm, *rows)  # the collectives open their routes here
        field, before, grown = np.zeros((1, width)), counted(comm), []
        for _ in range(2):
            plans = [mpjpy.Exchange(comm, *rows) for _ in range(count)]
            for step, plan in enumerate(plans * 2):
                field[:] = step * (comm.rank == 0)
                plan.run(field)
                assert (field == step).all()
            grown.append(counted(comm) - before)
            del plans, plan
            comm.barrier()
        return grown

    assert (size - 1) * count * width * 8 > 1.8 * ROUTE_BYTES  # one message for each channel
    for nbytes in mpjpy.run_threads(program, size)[0]:
        assert ROUTE_BYTES / 2 < nbytes < 1.1 * ROUTE_BYTES
