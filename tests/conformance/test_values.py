"""No call strips a value of its meaning. Each refuses it on every rank, and the next one works."""

import numpy as np
import pytest

import mpjpy
from meanings import OF_NUMPY, numbers
from mpjpy import Exchange, Grid, UnsupportedTypeError

pytestmark = pytest.mark.threads(up_to=3)


@pytest.fixture(params=OF_NUMPY)
def value(request):
    return OF_NUMPY[request.param]()


def test_every_call_refuses_it_as_a_payload_and_as_out(comm, value):
    right, left = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
    grid = Grid(comm, (comm.size,), periodic=True, halo=1)
    plan = Exchange(comm, send={right: [0]}, recv={left: [1]})
    comm.allreduce(np.zeros((3, 2), "i8"))  # a plan that an equal dtype with metadata would find
    reductions = comm.allreduce, comm.reduce, comm.reduce_scatter, comm.scan, comm.exscan
    sends = (
        comm.gather,
        comm.allgather,
        lambda value: comm.send(value, right),
        lambda value: comm.alltoall([value] * comm.size),
    )
    is_payload = type(value) is np.ma.MaskedArray
    for call in (
        *reductions,
        *sends * (not is_payload),
        comm.exact_sum,
        grid.exchange,
        grid.gather,
        plan.run,
        plan.reverse,
        lambda value: comm.irecv(left, out=value),
        lambda value: comm.allreduce(value, np.add),
        lambda value: comm.allreduce(numbers(), out=value),
        lambda value: comm.allgather(value, axis=0),
        lambda value: comm.allgather(numbers(), out=value),
        lambda value: comm.bcast(numbers(), out=value),
        lambda value: comm.redistribute(value, 0, 1),
    ):
        with pytest.raises(UnsupportedTypeError):
            call(value)
    for call in *[comm.bcast] * (not is_payload), grid.scatter, lambda v: comm.scatter(v, axis=0):
        refusal = mpjpy.CollectiveMismatchError if comm.rank else UnsupportedTypeError
        with pytest.raises(refusal):
            call(value)
    assert comm.allreduce(1) == comm.size


@pytest.mark.parametrize("given", [np.ones(2), 1.0])
def test_the_result_of_an_op_does_not_lose_its_mask(comm, given):
    with pytest.raises(mpjpy.Error, match="mask would be lost"):
        comm.allreduce(given, lambda lower, higher: np.ma.masked_equal(lower + higher, 2))
