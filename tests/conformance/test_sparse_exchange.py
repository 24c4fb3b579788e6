"""`Comm.exchange`, in which no rank says from whom it expects anything."""

import numpy as np
import pytest
from numpy.testing import assert_equal

import mpjpy
from conformance.ring import left, right

pytestmark = pytest.mark.threads(up_to=64)


def payload(seed, source, dest):
    values = np.arange(np.random.default_rng([seed, source, dest]).choice([0, 5, 900, 40_000]))
    kinds = values.astype(">f4")[::2], {"to": dest, "ids": values}, values.tolist(), None, "ice"
    return kinds[(seed + source + dest) % 5]


def test_each_rank_gets_what_was_sent_to_it_in_rank_order(comm):
    comm.byteorder = (None, "big")[comm.rank % 2]
    for seed, partners in enumerate([0, 1, 3, 1, 8, 2, 0.3, 2]):
        talks = np.random.default_rng(seed).random((comm.size,) * 2) < partners / comm.size
        dests = np.flatnonzero(talks[comm.rank])[::-1]
        received = comm.exchange({dest: payload(seed, comm.rank, int(dest)) for dest in dests})
        assert list(received) == np.flatnonzero(talks[:, comm.rank]).tolist()
        for source, value in received.items():
            assert_equal(value, payload(seed, source, comm.rank))


def test_a_rank_gets_a_copy_of_its_own_payload_and_proc_null_nothing(comm):
    values = np.arange(50_000.0)
    chosen = mpjpy.Indexed(values, values % 2 == 1)
    received = comm.exchange({comm.rank: [values, chosen], mpjpy.PROC_NULL: 1})
    assert_equal(received, {comm.rank: [values, values[1::2]]})
    assert not np.shares_memory(received[comm.rank][0], values)


@pytest.mark.parametrize(
    ("payloads", "cause"),
    [
        ([1], "must map ranks to payloads"),
        ({1000: 1}, "names 1000"),
        ({"0": 1}, "names '0'"),
        ({0: object()}, "object"),
    ],
)
def test_one_ranks_bad_argument_is_named_on_every_rank(comm, payloads, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        comm.exchange(payloads if comm.rank == 1 else {right(comm): np.ones(30_000)})
    assert comm.exchange({right(comm): comm.rank}) == {left(comm): left(comm)}


def test_an_error_of_one_payload_keeps_the_others(comm):
    comm.pickle = comm.rank == 1
    payloads = {0: object() if comm.rank == 1 else comm.rank}
    if comm.rank:
        assert comm.exchange(payloads) == {}
        return
    with pytest.raises(mpjpy.UnsupportedTypeError, match="pickle") as caught:
        comm.exchange(payloads)
    assert all(caught.value.payload[rank] == rank for rank in range(comm.size) if rank != 1)
