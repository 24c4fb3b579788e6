"""`exact_sum` gives every rank math.fsum's answer, or every rank an error."""

import math

import numpy as np
import pytest

import mpjpy

pytestmark = pytest.mark.threads(up_to=16)


@pytest.mark.parametrize("count", [2, 100, 30_000])
def test_any_cut_gives_fsums_bits(comm, count):
    rng = np.random.default_rng(count)
    large = np.ldexp(rng.standard_normal(count), rng.integers(-1000, 1000, count, "i4"))
    whole = rng.permutation(np.concatenate([large, -large, rng.standard_normal(count)]))
    expected = math.fsum(whole)
    for cuts in comm.size, np.sort(rng.integers(0, len(whole), comm.size - 1)):
        mine = np.array_split(whole, cuts)[comm.rank]
        assert comm.exact_sum(mine.astype("<>"[comm.rank % 2] + "f8")[::-1]) == expected
        assert comm.exact_sum(mine * (1 - 2j)) == complex(expected, -2 * expected)


def test_integers_do_not_overflow(comm):
    mine = np.full((comm.rank, 2), 2**64 - 1, "u8")
    assert comm.exact_sum(mine) == comm.size * (comm.size - 1) * (2**64 - 1)
    assert comm.exact_sum(-(10**40) - comm.rank) == -(10**40) * comm.size - sum(range(comm.size))


def test_the_widest_total_travels(comm):
    limits = np.finfo(np.longdouble)
    weight = 1 if comm.rank == 0 else -1 if comm.rank == comm.size - 1 else 0
    mine = np.array([weight * limits.max, limits.smallest_subnormal, 1], "g") * (1 + 1j)
    assert comm.exact_sum(mine) == complex(comm.size, comm.size)


def test_infinities_of_two_ranks_meet(comm):
    assert comm.exact_sum(-math.inf if comm.rank == 1 else 1e308) == -math.inf
    assert math.isnan(comm.exact_sum(np.full(3, -np.inf if comm.rank else np.inf)))


@pytest.mark.parametrize(
    ("odd", "usual", "words"),
    [
        (np.ones(2, "f4"), np.ones(2), r"exact_sum\(float64\); rank 1 called exact_sum\(float32\)"),
        (np.ones(2, "u8"), np.int64(1), r"exact_sum\(int64\); rank 1 called exact_sum\(uint64\)"),
        (0.5, np.ones(2, "i4"), r"\(int32\); rank 1 called exact_sum\(a Python float\)"),
        (1j, np.ones(2), r"\(float64\); rank 1 called exact_sum\(a Python complex\)"),
    ],
)
def test_dtypes_that_differ_are_an_error_on_every_rank(comm, odd, usual, words):
    with pytest.raises(mpjpy.CollectiveMismatchError, match=words):
        comm.exact_sum(odd if comm.rank == 1 else usual)
    assert comm.exact_sum(1) == comm.size


@pytest.mark.parametrize(
    ("bad", "error", "words"),
    [
        (np.array(["1"]), ValueError, "integer and boolean dtypes, not .U1"),
        (np.zeros(0, "m8[s]"), ValueError, "not timedelta64"),
        (np.array([1.0], object), ValueError, "not object"),
        (None, mpjpy.UnsupportedTypeError, "NoneType"),
        (np.ma.array([1.0], mask=True), mpjpy.UnsupportedTypeError, "mask"),
        (1 << 20_000, OverflowError, "up to 16384 bits, not 20001"),
    ],
    ids=["text", "times", "objects", "None", "masked", "vast"],
)
def test_one_ranks_bad_argument_is_named_on_every_rank(comm, bad, error, words):
    with pytest.raises(error if comm.rank == 1 else mpjpy.CollectiveMismatchError, match=words):
        comm.exact_sum(bad if comm.rank == 1 else np.ones(3))
    assert comm.exact_sum(1) == comm.size


def test_it_is_not_mistaken_for_another_collective(comm):
    with pytest.raises(mpjpy.CollectiveMismatchError, match="rank 0 called exact_sum"):
        (comm.allreduce if comm.rank else comm.exact_sum)(1.0)


def test_it_sends_as_many_messages_as_a_barrier(comm):
    def sent_by(call):
        before = sum(peer.messages_sent for peer in comm.stats().values())
        call()
        return sum(peer.messages_sent for peer in comm.stats().values()) - before

    assert sent_by(lambda: comm.exact_sum(np.ones(50_000))) == sent_by(comm.barrier) > 0


def test_a_container_is_summed_leaf_by_leaf_in_the_messages_of_one_call(comm):
    mine = np.array([1e100, 0.1 * comm.rank, -1e100])
    floats = math.fsum(0.1 * rank for rank in range(comm.size))
    items = [("a", mine), ("b", (2**70, [np.ones(comm.rank, "i1"), 1j])), ("c", [])]
    given = dict(items[:: 1 if comm.rank % 2 else -1])
    expected = {
        "a": floats,
        "b": (2**70 * comm.size, [sum(range(comm.size)), 1j * comm.size]),
        "c": [],
    }
    assert comm.exact_sum(given) == expected
    assert list(comm.iexact_sum(given).wait().items()) == [(key, expected[key]) for key in given]

    def messages_of(payload):
        before = sum(peer.messages_sent for peer in comm.stats().values())
        comm.exact_sum(payload)
        return sum(peer.messages_sent for peer in comm.stats().values()) - before

    assert messages_of([mine] * 50) == messages_of(mine)


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        ({"a": 1.0, "c": 1.0}, r"nothing at \['b'\]"),
        ({"a": 1.0, "b": np.ones(2, "f4")}, r"float32 at \['b'\]"),
        (1.0, "a container"),
    ],
)
def test_containers_that_differ_are_an_error_on_every_rank(comm, odd, words):
    if comm.size == 1:
        pytest.skip("one rank cannot differ")
    with pytest.raises(mpjpy.CollectiveMismatchError, match=words):
        comm.exact_sum(odd if comm.rank == 1 else {"a": 1.0, "b": np.ones(comm.rank + 1)})
    assert comm.exact_sum([1]) == [comm.size]


def test_a_bad_leaf_is_named(comm):
    with pytest.raises(ValueError, match=r"\[1\]"):
        comm.exact_sum([1.0, np.array(["text"])])
