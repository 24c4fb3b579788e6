"""Reductions whose op takes whole payloads, against Python's own arithmetic and mpi4py."""

import dataclasses
import functools
import itertools
import operator
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

import mpjpy
from conformance.ring import assert_same

pytestmark = pytest.mark.threads(up_to=7)


def running_mean(lower, higher):
    count = lower[1] + higher[1]
    return (lower[0] * lower[1] + higher[0] * higher[1]) / count, count


def merged_in_place(lower, higher):
    lower["seen"] += higher.pop("seen")
    return lower


CASES = {
    "sets": (lambda r: {r}, operator.or_),
    "text": (lambda r: "ab"[: r % 3] + str(r), operator.add),
    "fractions": (lambda r: Fraction(1, r + 2), operator.sub),
    "least pair": (lambda r: (abs(r - 1) / 2, 7 - r), min),
    "running mean": (lambda r: (r / 3, r + 1), running_mean),
    "ragged arrays": (lambda r: np.arange(r * 3000), lambda a, b: np.concatenate([a, b])),
    "other dtypes": (lambda r: np.ones(2, "f4" if r % 2 else "i8"), operator.add),
    "other types": (lambda r: [None, np.float32(r), "x"][r % 3], lambda a, b: [a, b]),
    "in place": (lambda r: {"seen": [np.full(2, r)]}, merged_in_place),
}


@pytest.mark.parametrize("case", CASES)
def test_a_function_gets_whole_payloads_in_rank_order(comm, case):
    make, op = CASES[case]

    def over(ranks):
        return functools.reduce(op, map(make, range(ranks))) if ranks else None

    mine = make(comm.rank)
    assert_same(comm.allreduce(mine, op), over(comm.size))
    assert_same(comm.reduce(mine, op, 1), over(comm.size * (comm.rank == 1)))
    assert_same(comm.scan(mine, op), over(comm.rank + 1))
    assert_same(comm.exscan(mine, op), over(comm.rank))
    assert_same(mine, make(comm.rank))


def test_a_function_keeps_a_dtype_that_holds_its_result(comm):
    for mine in np.ones(2, ">i2"), np.array(1, "i2"), np.int16(1):
        native = mine.astype("i2")
        assert_same(comm.allreduce(mine, lambda a, b: a == b), native)
    assert_same(comm.allreduce(np.float32(-1) if comm.rank else 0, max), np.float32(0))
    assert_same(comm.allreduce(1.5, lambda a, b: np.maximum(a, b)), 1.5)


def test_reduce_scatter_cuts_each_array_of_the_result_or_else_the_sequence(comm):
    share = np.array_split(np.arange(2 * comm.size + 1), comm.size)[comm.rank]
    ramp = np.arange(2 * comm.size + 1)
    got = comm.reduce_scatter({"u": [ramp]}, lambda a, b: {"u": [a["u"][0] + b["u"][0]]})
    assert_same(got, {"u": [share * comm.size]})
    assert comm.reduce_scatter([comm.rank] * 2, operator.add) == [comm.rank] * 2
    with pytest.raises(ValueError, match="use allreduce"):
        comm.reduce_scatter({comm.rank}, operator.or_)


def test_out_takes_the_result_whole_or_not_at_all(comm):
    def add(lower, higher):
        return {key: lower[key] + higher[key] for key in lower}

    weights, n = np.ones(3), comm.size
    step = {"w": weights, "count": 1, "log": "x"}
    assert comm.allreduce(step, add, out=step) is step
    assert step["w"] is weights
    assert_same(step, {"w": np.full(3, float(n)), "count": n, "log": "x" * n})
    out = {"w": np.zeros(3), "count": np.zeros((), "f4"), "log": None}
    with pytest.raises(mpjpy.TypeMismatchError, match="count") as caught:
        comm.allreduce(step, add, out=out)
    assert not out["w"].any()
    assert caught.value.payload["count"] == n * n
    out["count"] = np.zeros((), int)
    assert comm.allreduce(step, add, out=out)["log"] == "x" * n * n
    assert (out["w"][0], out["count"], out["log"]) == (n * n, n * n, None)
    assert comm.allreduce(0.5, operator.add, out=np.zeros(())) == n / 2
    with pytest.raises(mpjpy.CollectiveMismatchError if comm.rank else ValueError):
        comm.allreduce([1], max, out=None if comm.rank else [np.broadcast_to(0, 2)])


@dataclasses.dataclass
class Tally:
    count: int

    def __add__(self, other):
        return Tally(self.count + other.count)


def test_what_needs_pickle_fails_on_every_rank_until_all_allow_it(comm):
    for name in "allreduce", "scan":
        with pytest.raises(mpjpy.Error, match="Tally"):
            getattr(comm, name)(1, lambda a, b: Tally(a))
    with comm.dup() as other:
        other.pickle = other.rank != 1
        with pytest.raises(mpjpy.Error, match="pickle"):
            other.allreduce(Tally(1) if other.pickle else 1, operator.add)
        other.pickle = True
        assert other.allreduce(Tally(1), operator.add) == Tally(comm.size)


def test_a_function_and_a_ufunc_of_one_name_are_a_mismatch(comm):
    with pytest.raises(mpjpy.CollectiveMismatchError, match="whole payloads"):
        comm.allreduce(1, np.add if comm.rank else operator.add)


PAIRS = "MINLOC MAXLOC MIN MAX SUM REPLACE NO_OP"
LIKE_MPI4PY = [
    (lambda r: ([5.0, 9.0, 1.0][r % 3], r), PAIRS),
    (lambda r: [r % 2, -r], PAIRS + " LAND LOR LXOR"),
    (lambda r: {r, 1}, "BAND BOR BXOR"),
    (lambda r: Counter({"all": 1, r: 2}), "SUM BAND BOR"),
    (lambda r: "ba"[r % 2 :], "SUM MIN MAX"),
    (lambda r: bytes([r]), "SUM"),
    (lambda r: Fraction(1, r + 2), "SUM PROD MIN"),
]


@pytest.mark.mpi(min_size=2)
def test_mpi4pys_ops_on_objects_give_what_mpi4py_gives(comm):
    from mpi4py import MPI

    for make, names in LIKE_MPI4PY:
        for name, call in itertools.product(
            names.split(), ("allreduce", "reduce", "scan", "exscan")
        ):
            mine, op = make(comm.rank), getattr(MPI, name)
            assert_same(getattr(comm, call)(mine, op), getattr(comm.mpi, call)(mine, op))
    debts = Counter(n=[1, 1, 1, -5][comm.rank % 4])  # whose sum depends on the grouping
    assert comm.allreduce(debts, MPI.SUM) == comm.mpi.allreduce(debts)
    assert_same(comm.allreduce({"a": [1, 2]}, MPI.SUM), {"a": [comm.size, 2 * comm.size]})
    with pytest.raises((TypeError, mpjpy.CollectiveMismatchError), match="unsupported operand"):
        comm.allreduce({1}, MPI.SUM)


@pytest.mark.mpi(min_size=2)
def test_an_op_that_the_user_made_for_mpi_is_refused_with_the_cure(comm):
    from mpi4py import MPI

    op = MPI.Op.Create(lambda inbuf, inoutbuf, datatype: None)
    try:
        for mine in np.ones(2), 1, [1]:
            with pytest.raises(ValueError, match=r"MPI\.Op\.Create.*pass a function"):
                comm.allreduce(mine, op)
        with pytest.raises(ValueError, match='op must be "sum"'):
            mpjpy.Indexed(np.ones(2), [0], op=op)
    finally:
        op.Free()
    assert comm.allreduce(1) == comm.size


@pytest.mark.parametrize("length", [1, 5000])
def test_a_function_runs_once_for_each_pair_and_all_get_its_result(comm, length):
    calls = []

    def joined(lower, higher):
        calls.append(comm.rank)
        return [*lower, *higher, f"by {comm.rank}"]

    expected = [0] * length
    for rank in range(1, comm.size):
        expected += [rank] * length + [f"by {rank}"]
    assert comm.allreduce([comm.rank] * length, joined) == expected
    assert len(calls) == (comm.rank > 0)
    for root in 0, comm.size - 1:
        mine = [comm.rank] * length
        request = comm.ireduce(mine, joined, root)
        mine.clear()
        assert request.wait() == (expected if comm.rank == root else None)
