import copy
import tracemalloc

import numpy as np
import pytest

from mpjpy import Indexed, dumps, loads
from optional import ml_types
from payloads import LAYOUTS, NESTED, assert_same, sample


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("dtype", [">i4", NESTED], ids=["int", "record"])
def test_it_gathers_and_scatters_as_numpy_indexes(layout, axis, dtype):
    array = LAYOUTS[layout](sample(dtype))
    mask = np.arange(array.shape[axis]) % 2 == 0
    for indexes in ([1, -1, 0, 1], [], mask, np.array([1, 0], ">u2")):
        key = (slice(None),) * (axis % 3) + (indexes,)
        assert_same(loads(dumps(Indexed(array, indexes, axis))), array[key])
        values = sample(dtype, array[key].shape)
        expected, target = np.zeros_like(array), LAYOUTS[layout](np.zeros(array.shape, dtype))
        expected[key] = values
        out = Indexed(target, indexes, axis)
        assert loads(dumps(np.asfortranarray(values)), out=out) is out
        assert np.array_equal(target, expected)


@pytest.mark.parametrize(("op", "combine"), [("sum", sum), ("min", min), ("max", max)])
@pytest.mark.parametrize("dtype", [">f8", "<f8", ">i2", "u1", *ml_types("bfloat16")])
def test_an_op_combines_every_write(op, combine, dtype):
    target = np.full((1, 3), 4, dtype)
    loads(dumps(np.array([[1, 9, 7]], dtype)), out=Indexed(target, [0, 2, 0], 1, op))
    assert target.tolist() == [[combine([4, 1, 7]), 4, combine([4, 9])]]


def test_later_changes_to_the_indexes_do_not_matter():
    indexes = np.array([2, -3], np.intp)
    selection = Indexed(np.arange(3), indexes)
    assert indexes.tolist() == [2, -3]
    indexes[:] = 99
    assert loads(dumps(selection)).tolist() == [2, 0]


def test_gathering_makes_no_temporary():
    selection = Indexed(np.zeros((10, 10_000)), range(10))
    tracemalloc.start()
    size = len(dumps(selection))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * size


@pytest.mark.parametrize(
    "arguments",
    [
        ([3],), ([-4],), ([2**70],), (np.array([2**64 - 1], "u8"),), ([0.0],), ([[0]],), (0,),
        ([True],), ([0], 1), (np.ma.array([0, 1], mask=[0, 1]),),
    ],
)  # fmt: skip
def test_bad_indexes_are_refused_at_once(arguments):
    with pytest.raises(IndexError):
        Indexed(np.zeros(3), *arguments)


@pytest.mark.parametrize(("dtype", "op"), [("f8", "prod"), ("S3", "sum"), ("c8", "min")])
def test_an_undefined_op_is_refused(dtype, op):
    with pytest.raises(ValueError, match=op):
        Indexed(np.zeros(3, dtype), [0], op=op)


def test_an_overflow_in_an_op_cuts_no_message_short():
    out, rest = np.array([1e308, 1.0]), np.zeros(1)
    with np.errstate(all="raise"):
        loads(dumps([out.copy(), np.ones(1)]), out=[Indexed(out, [0, 1], op="sum"), rest])
    assert (out.tolist(), rest.tolist()) == ([np.inf, 2], [1])


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"])
def test_indexes_of_every_integer_type_count_from_the_end_only_if_signed(dtype):
    indexes = np.arange(-50, 50).astype(dtype)
    if dtype[0] == "u":
        with pytest.raises(IndexError, match=f"index {indexes.max()} is outside"):
            Indexed(np.zeros(50), indexes)
        indexes = indexes[50:]
    assert np.array_equal(Indexed(np.zeros(50), indexes).indexes, np.arange(50)[indexes])
    with pytest.raises(IndexError):
        Indexed(np.zeros(49), indexes)


@pytest.mark.parametrize(
    ("op", "ufunc"), [("sum", np.add), ("min", np.minimum), ("max", np.maximum)]
)
@pytest.mark.parametrize("dtype", ["?", "i2", "u8", "f4", "f8", "c16"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_an_op_gives_the_bits_of_numpys_at(op, ufunc, dtype, axis):
    random = np.random.default_rng(0)
    op, ufunc = ("sum", np.add) if dtype == "c16" else (op, ufunc)
    for count in (0, 1, 40):
        array = (random.random((5, 8, 3)) * 100).round(5 if dtype != "?" else -2).astype(dtype)
        array = array[::-1, ::2]
        key = (slice(None),) * axis + (random.integers(0, 3, count),)
        values = random.permutation(array[key].ravel()).reshape(array[key].shape)
        expected = array.copy()
        ufunc.at(expected, key, values)
        loads(dumps(values), out=Indexed(array, key[-1], axis, op))
        assert np.array_equal(array, expected)


def test_a_sum_that_does_not_fit_adds_into_no_array_of_the_message():
    floats, fitting, full = np.zeros(1), np.zeros(1, "i1"), np.full(1, 100, "i1")
    out = [Indexed(array, [0, 0], op="sum") for array in (floats, fitting, full)]
    with pytest.raises(OverflowError):
        loads(dumps([np.ones(2), np.ones(2, "i1"), np.array([20, 20], "i1")]), out=out)
    assert (floats[0], fitting[0], full[0]) == (0, 0, 100)
    loads(dumps([np.ones(2), np.ones(2, "i1"), np.array([90, -80], "i1")]), out=out)
    assert (floats[0], fitting[0], full[0]) == (2, 2, 110)


def test_a_copy_selects_the_same_elements():
    selection = Indexed(np.arange(6.0).reshape(2, 3), [2, 0], 1, "max")
    for twin in (copy.copy(selection), copy.deepcopy(selection)):
        assert (twin.op, loads(dumps(twin)).tolist()) == ("max", [[2, 0], [5, 3]])
