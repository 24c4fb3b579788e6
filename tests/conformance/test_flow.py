import numpy as np
import pytest

import mpjpy
from conformance.ring import assert_same, left, meet, right, values


@pytest.mark.parametrize(
    ("messages", "count"), [(1, 125_000), (1, 3_000_000), (8000, 1), (900, 900)]
)
@pytest.mark.parametrize("step", [1, -1])
def test_ranks_that_all_send_first_complete(comm, messages, count, step):
    data = values(comm.rank, count)[::step]
    for tag in range(messages):
        comm.send(data, right(comm), tag)
        data += 1
    expected = values(left(comm), count)[::step]
    for tag in range(messages):
        assert_same(comm.recv(left(comm)), expected + tag)


@pytest.mark.parametrize(("messages", "count"), [(8000, 1), (2000, 500), (1000, 1500)])
@pytest.mark.parametrize("expected", [True, False], ids=["expected", "unexpected"])
def test_thousands_of_pending_sends_are_received_in_reverse(comm, messages, count, expected):
    tags = range(messages - 1, -1, -1)
    receives = [comm.irecv(left(comm), tag) for tag in tags] if expected else []
    sends = [comm.isend(values(tag, count), right(comm), tag) for tag in range(messages)]
    meet(comm)
    got = mpjpy.wait_all(receives) or [comm.recv(left(comm), tag) for tag in tags]
    assert_same(got, [values(tag, count) for tag in tags])
    mpjpy.wait_all(sends)


@pytest.mark.parametrize("seed", range(3))
def test_random_traffic_between_all_ranks_arrives(comm, seed):
    rng = np.random.default_rng(seed)
    plan = (
        np.column_stack(
            [
                *rng.integers(0, comm.size, (2, 200)),
                *rng.integers(0, 3, (4, 200)),
                2 ** rng.uniform(0, 17, 200),
            ]
        )
        .astype(int)
        .tolist()
    )
    sends, receives = [], []
    for n, (source, dest, tag, step, order, target, count) in enumerate(plan):
        data = values(n, 2 * count)[:: (1, -1, 2)[step]]
        if source == comm.rank:
            byteorder = (None, "big", "little")[order]
            sends.append(comm.isend(data, dest, tag, byteorder=byteorder, sync=n % 5 == 0))
        if dest == comm.rank:
            out = (None, np.zeros(data.size), np.zeros(data.size, ">f8")[::-1])[target]
            receives.append((comm.irecv(source, tag, out=out), data))
            receives[n % len(receives)][0].test()
    for receive, data in reversed(receives):
        assert np.array_equal(receive.wait(), data)
    mpjpy.wait_all(sends)
