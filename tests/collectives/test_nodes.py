"""Collectives on thread ranks that are told of nodes. tests/network has them on real hosts."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mpjpy
from mpjpy_threads import run
from simulation import Simulation

LAYOUTS = ["aab", "abbccc", "abab", "abcabca", "aaaabbbb", "aaaaabbbbbbbcccc", "aabbccddeeffg"]
each_layout = pytest.mark.parametrize("nodes", LAYOUTS)
pytestmark = pytest.mark.timeout(120)


def on(nodes, function):
    return run(function, len(nodes), [ord(node) for node in nodes])


@each_layout
@pytest.mark.quick("aab", "abbccc", "abab", "abcabca", "aaaabbbb")
def test_many_mixed_steps_equal_numpy(nodes):
    def program(comm):
        simulation = Simulation(comm, len(nodes))
        for simulation.length in 1, 250, 1100:
            simulation.start_collectives()
            for call in simulation.spread, simulation.collect, simulation.transpose:
                call()
            for _ in range(len(nodes)):
                simulation.reduce()
                simulation.step() if len(nodes) < 8 else simulation.spread()
        simulation.finish()

    on(nodes, program)


@each_layout
def test_a_sum_has_the_same_bits_on_every_rank_and_at_every_size(nodes):
    table = np.random.default_rng(1).standard_normal((len(nodes), 5000)) ** 9

    def program(comm):
        mine = table[comm.rank]
        large = comm.allreduce(mine)
        assert comm.allreduce(mine[:100]).tobytes() == large[:100].tobytes()
        assert comm.allreduce(float(mine[0])) == large[0]
        assert_array_equal(comm.allgather(comm.reduce_scatter(mine), axis=0), large)
        for root in range(comm.size):
            at_root = comm.reduce(mine, root=root)
            assert at_root.tobytes() == large.tobytes() if comm.rank == root else at_root is None
        return large.tobytes()

    (bits,) = set(on(nodes, program))
    np.testing.assert_allclose(np.frombuffer(bits), table.sum(0), atol=1e-8)


def pairwise_sum(terms):
    """Add in the order of release 2: the first few pairs, and then a full binary tree."""
    pairs = len(terms) - 2 ** int(np.log2(len(terms)))
    terms = [terms[2 * i] + terms[2 * i + 1] for i in range(pairs)] + terms[2 * pairs :]
    while len(terms) > 1:
        terms = [lower + higher for lower, higher in zip(terms[::2], terms[1::2], strict=True)]
    return terms[0]


@pytest.mark.parametrize("nodes", ["aaa", "aaaaaa", "aaaaaaaaaaa", *LAYOUTS])
def test_a_sum_has_the_bits_of_release_2(nodes):
    table = np.random.default_rng(2).standard_normal((len(nodes), 20_000)) ** 9
    rows_by_node = [list(table[[n == node for n in nodes]]) for node in dict.fromkeys(nodes)]
    expected = pairwise_sum([pairwise_sum(rows) for rows in rows_by_node])

    def program(comm):
        for length in 200, None:
            assert_array_equal(comm.allreduce(table[comm.rank, :length]), expected[:length])

    on(nodes, program)


@each_layout
def test_ties_orders_and_errors_go_by_rank_and_not_by_node(nodes):
    def program(comm):
        value = float(comm.rank == 0)
        assert comm.allreduce(value, "minloc") == (0, 1)
        for length in 3, 3000:
            assert set(comm.allreduce(np.full(length, value), "minloc")[1]) == {1}
        with comm.split(comm.rank % 2, -comm.rank // 4) as half:
            same = range(comm.rank % 2, comm.size, 2)
            assert half.allgather(comm.rank) == sorted(same, key=lambda rank: -rank // 4)
        with pytest.raises(mpjpy.CollectiveMismatchError, match=f"ranks 1-{comm.size - 1} called"):
            comm.barrier() if comm.rank else comm.allreduce(1)
        with pytest.raises(mpjpy.CollectiveMismatchError, match="rank 1 sends 1 row to rank 0"):
            mpjpy.Exchange(comm, {0: [0]} if comm.rank else {})

    on(nodes, program)


@each_layout
@pytest.mark.parametrize("length", [1000, 100_000])
def test_the_same_bytes_come_to_a_node_once(nodes, length):
    part, hosts = np.ones(length), len(set(nodes))

    def arrived(call):
        def program(comm):
            call(comm)
            outside = [s for rank, s in comm.stats().items() if nodes[rank] != nodes[comm.rank]]
            return sum(stats.bytes_received for stats in outside)

        each = np.array(on(nodes, program)) / part.nbytes
        return {node: each[[n == node for n in nodes]].sum() for node in set(nodes)}

    for root in 0, len(nodes) - 1:
        expected = {node: int(node != nodes[root]) for node in nodes}
        assert arrived(lambda c, r=root: c.bcast(part, r)) == pytest.approx(expected, abs=0.1)
    expected = {node: len(nodes) - nodes.count(node) for node in nodes}
    assert arrived(lambda comm: comm.allgather(part)) == pytest.approx(expected, rel=0.05)
    most = 2 * (hosts - 1) if length > 1024 else hosts * np.log2(hosts)
    assert sum(arrived(lambda comm: comm.allreduce(part)).values()) < 1.05 * most


@pytest.mark.parametrize("nodes", ["aaaaa", "abbccc"])
def test_a_rank_that_relays_passes_on_the_right_values_whatever_its_out(nodes):
    table = np.arange(len(nodes) * 3000.0).reshape(len(nodes), -1)

    def program(comm):
        for odd in range(comm.size):
            scratch, rows = np.empty(3000), np.arange(3000)
            for out in [scratch] * comm.size, [mpjpy.Indexed(scratch, rows, op="sum")] * comm.size:
                got = comm.allgather(table[comm.rank], out=out if comm.rank == odd else None)
                assert comm.rank == odd or np.array_equal(got, table)
        ragged = [{"part": row} if rank % 2 else rank for rank, row in enumerate(table)]
        np.testing.assert_equal(comm.allgather(ragged[comm.rank]), ragged)

    on(nodes, program)
