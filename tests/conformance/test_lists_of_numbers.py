"""Reductions of containers that hold only numbers, against each number alone and against NumPy."""

import numpy as np
import pytest

import mpjpy
from conformance.ring import assert_same

CALLS = "allreduce", "reduce", "scan", "exscan"
pytestmark = pytest.mark.threads(up_to=5)


def bits(number):
    return type(number), np.asarray(number).tobytes()


def messages(comm):
    return sum(peer.messages_sent for peer in comm.stats().values())


def floats(rank):
    random = np.random.default_rng(rank)
    odd = [0.0, -0.0, np.inf, np.nan, -np.nan, 5e-324, 1e308]
    values = [*random.normal(size=6), *random.choice(odd, 12)]
    singles = random.choice([1e-45, 0.1, 3e38, -7.3, np.nan], 6).astype("f4")
    return [*map(float, values), *values, *singles]


def mixed(rank):
    kinds = [True, False, 0, -3, 1, 1.0, -0.0, 0.1, 2**50 + 1]
    picks = np.random.default_rng(rank).integers(0, len(kinds), 30)
    return [*(kinds[pick] for pick in picks), np.int64(rank - 2), np.int64(2**50 + rank)]


@pytest.mark.parametrize("op", ["sum", "mean", "prod", "min", "max", "land", "lor", "lxor"])
def test_each_number_gets_the_type_and_the_bits_that_it_would_get_alone(comm, op):
    for numbers in [floats(comm.rank), *[mixed(comm.rank)] * (op != "prod")]:
        for name in CALLS:
            call = getattr(comm, name)
            together, alone = call(numbers, op), [call(number, op) for number in numbers]
            if alone[0] is None:
                assert together is None
            else:
                assert list(map(bits, together)) == list(map(bits, alone))


def test_a_long_list_takes_the_messages_of_a_barrier(comm):
    table = np.arange(3000.0).reshape(-1, 3)
    start = messages(comm)
    comm.barrier()
    middle = messages(comm)
    assert comm.allreduce(table.tolist()) == (table * comm.size).tolist()
    assert messages(comm) - middle == middle - start


@pytest.mark.parametrize(
    "odd", [2**53 + 1, -(2**70), np.int64(2**60), np.float32(4), np.int8(4), 4j], ids=repr
)
def test_one_rank_may_have_a_number_of_another_sort(comm, odd):
    mine = odd if comm.rank == 1 else 1
    for name in CALLS:
        alone = getattr(comm, name)(mine)
        together = getattr(comm, name)({"x": (mine, 0.0)})
        assert_same(together, None if alone is None else {"x": (alone, 0.0)})
    assert comm.allreduce([mine])[0] == odd + (comm.size - 1)


def test_dicts_pair_by_key_and_keep_their_own_order(comm):
    keys = ["a", "b", 7][:: -1 if comm.rank % 2 else 1]
    values = {"a": 1, "b": 2.0, 7: 3}
    total = comm.allreduce({key: values[key] for key in keys})
    assert list(total.items()) == [(key, values[key] * comm.size) for key in keys]


@pytest.mark.parametrize("odd", [[[1], 2, 3], [1, [2, 3]], [1, [2]], [1, {0: 2}, 3]], ids=str)
def test_the_same_numbers_in_another_structure_are_a_mismatch(comm, odd):
    with pytest.raises(mpjpy.CollectiveMismatchError):
        comm.allreduce(odd if comm.rank == 1 else [1, [2], 3])
    assert comm.allreduce([1]) == [comm.size]


def test_out_keeps_its_lists_and_gets_new_tuples(comm):
    n, row = comm.size, [1, 2.0]
    step = {"twice": (row, row), "pair": (1, True)}
    twice = step["twice"]
    assert comm.allreduce(step, out=step) is step
    assert step["twice"] is twice
    assert_same(step, {"twice": ([n, 2.0 * n],) * 2, "pair": (n, n)})
    out = [0, 0]
    assert comm.allreduce([1, 0.5], out=out if comm.rank else None) == [n, n / 2]
    assert out == ([n, n / 2] if comm.rank else [0, 0])
    with pytest.raises(mpjpy.ShapeMismatchError):
        comm.allreduce([1, 0.5], out=[0])


@pytest.mark.parametrize("odd", [1, 2**70])
def test_a_pending_reduction_keeps_the_numbers_that_it_was_given(comm, odd):
    mine = {"x": [odd if comm.rank else 1, 0.5]}
    request = comm.iallreduce(mine)
    mine["x"].clear()
    mine["y"] = None
    assert request.wait() == {"x": [1 + odd * (comm.size - 1), comm.size / 2]}
