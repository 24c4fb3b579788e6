"""Sums into a destination neither wrap nor round early: accumulate, reverse and Indexed."""

import signal
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from conformance.ring import left, right
from mpjpy import Exchange, Grid, Indexed
from optional import ML_TYPES, ml_types

pytestmark = pytest.mark.threads(up_to=3)
LARGEST = {
    np.dtype(code): np.iinfo(code).max
    for code in ["i1", "u1", ">i2", "<u2", "<i4", ">u4", "i8", ">i8", "u8"]
}
LARGEST |= {np.dtype("m8[ns]"): 2**63 - 1} | {np.dtype(t): 7 for t in ml_types("int4")}
# Above these, a short float has only even numbers.
SHORT = {np.dtype("<f2"): 2048, np.dtype(">f2"): 2048}
SHORT |= {np.dtype(t): 256 for t in ml_types("bfloat16")}
SHORT |= {np.dtype(t): 16 for t in ml_types("float8_e4m3fn")}
SHORT |= {np.dtype(ML_TYPES[name]): 2048 for name in ML_TYPES.keys() & {"complex32"}}


def by_own_halos(comm):
    grid = Grid(comm, (comm.size, 1), dims=(comm.size, 1), periodic=True, halo=(0, 1))
    return lambda *fields: grid.accumulate(*(field[None] for field in fields))


def by_neighbours(comm):
    return Grid(comm, comm.size, periodic=True, halo=1).accumulate


def by_repeated_rows(comm):
    return Exchange(comm, {right(comm): [1, 1]}, {left(comm): [0, 2]}).reverse


def by_indexed(comm):
    def add(*fields):
        out = [Indexed(field, [1], op="sum") for field in fields * 2]
        halos = [field[:1] for field in fields] + [field[2:] for field in fields]
        comm.sendrecv(halos, right(comm), left(comm), out=out)

    return add


@pytest.fixture(params=[by_own_halos, by_neighbours, by_repeated_rows, by_indexed])
def way(request):
    """Makes a call that adds rows 0 and 2 of each field, from this rank or another, to row 1."""
    return request.param


def test_an_integer_that_overflows_raises_and_changes_no_field(comm, way):
    add = way(comm)
    for dtype, most in LARGEST.items():
        for shape in (3,), (3, 40):
            floats, fits, field = np.ones(3), np.ones(3, "i2"), np.zeros(shape, dtype)
            field.reshape(3, -1)[:, -1] = np.array([1, most - 1, 1], dtype)
            before = field.copy()
            for _ in "cold", "warm":
                with pytest.raises(OverflowError, match=r"does not fit in .*use a wider dtype"):
                    add(fits, field, *[floats] * (way is not by_indexed))
            assert_array_equal(field, before)
            assert floats.tolist() == fits.tolist() == [1, 1, 1]
            field[0] = 0
            add(fits, field, floats)
            assert (int(field[1].astype("u8").max()), fits[1], floats[1]) == (most, 3, 3)


@pytest.mark.parametrize("dtype", ["i1", ">i2", "i8"])
def test_only_the_total_must_fit(comm, way, dtype):
    add, limits = way(comm), np.iinfo(dtype)
    for edge, step in (limits.max, 5), (limits.max, -5), (limits.min, 5), (limits.min, -5):
        field, floats = np.array([step, edge, -step], dtype), np.ones(3)
        add(floats, field)
        assert (field[1], floats[1]) == (edge, 3)
    with pytest.raises(OverflowError):
        add(np.array([0, limits.min, -1], dtype))


def test_short_floats_are_rounded_once(comm, way):
    add = way(comm)
    for dtype, start in SHORT.items():
        for _ in "cold", "warm":
            field = np.array([1, start, 1], "f4").astype(dtype)
            add(field)
            assert field.astype("c8").tolist() == [1, start + 2, 1]


def test_booleans_and_missing_times_add_as_in_numpy(comm, way):
    flags, times = np.ones(3, bool), np.array(["NaT", 2**62, 2**62], "m8[s]")
    way(comm)(flags, times)
    assert flags[1]
    assert np.isnat(times[1])


def test_fields_of_all_kinds_in_one_call_get_the_rounded_sums_of_float64(comm):
    grid = Grid(comm, (2 * comm.size, 1, 3), dims=(comm.size, 1, 1), periodic=True, halo=2)
    noise = np.random.default_rng(comm.rank).integers(-2000, 2000, (*grid.local_shape, 2))
    for order in "CCF":
        fields = [noise.astype(dtype, order) for dtype in ("f2", "i4", ">f2", "f8", "f2")]
        expected = noise.astype("f8")
        grid.accumulate(expected)
        grid.accumulate(*fields)
        for field in fields:
            assert_array_equal(field, expected.astype(field.dtype))


def test_ctrl_c_while_the_totals_are_found_leaves_a_request_that_adds_once(comm):
    def interrupt(frame, event, _):
        if frame.f_globals["__name__"] == "mpjpy.selections.accumulation" and event == "return":
            raise KeyboardInterrupt

    add, field = by_neighbours(comm), np.zeros(3, "i1")
    add(field)
    for halos in (20, -30), (-30, 20):  # in one of these, each rank wraps on the way
        field[:] = halos[0], 117, halos[1]
        sys.setprofile(interrupt)
        try:
            add(field)
        except KeyboardInterrupt as error:
            error.request.wait()
        finally:
            sys.setprofile(None)
        assert field[1] == 107


@pytest.mark.parametrize("dtype", [np.longdouble, *ml_types("bfloat16")])
def test_ctrl_c_at_any_moment_of_a_sum_by_numpy_leaves_a_request_that_adds_once(comm, dtype):
    def interrupt(frame, *_):
        if frame.f_globals["__name__"] == "mpjpy.selections.accumulation":
            events.append(frame.f_lineno)
            if len(events) == moment:
                signal.default_int_handler(signal.SIGINT, frame)

    add, moment, events = by_neighbours(comm), 0, []
    while comm.allreduce(len(events) >= moment, "lor"):
        fields = [np.array([1, 8 * n, 2], dtype) for n in (1, 2)]
        moment, events = moment + 1, []
        sys.setprofile(interrupt)
        try:
            add(*fields)
        except KeyboardInterrupt as error:
            error.request.wait()
        finally:
            sys.setprofile(None)
        assert [field[1] for field in fields] == [11, 19], events
    assert moment > 2


def test_a_corner_gets_one_total_from_all_its_halos(comm):
    grid = Grid(comm, (2 * comm.size, 2), dims=(comm.size, 1), periodic=True, halo=1)
    field = np.ones(grid.local_shape, "f2", "F")
    field[1:-1, 1:-1] = 4096
    grid.accumulate(field)
    assert (field[1:-1, 1:-1] == np.float16(4099)).all()


@pytest.mark.parametrize("axis", [0, None])
def test_the_parts_of_all_ranks_are_added_at_once(comm, axis):
    def gather(part, total):
        rows = Indexed(total, [0] * (1 if axis is None else comm.size), op="sum")
        comm.allgather(part, axis=axis, out=[rows] * comm.size if axis is None else rows)

    total = np.array([2048], "f2")
    gather(np.ones(1, "f2"), total)
    assert total == np.float16(2048 + comm.size)
    total = np.array([128 - comm.size], "i1")
    with pytest.raises(OverflowError) as caught:
        gather(np.ones(1, "i1"), total)
    assert total == 128 - comm.size
    assert np.sum(caught.value.payload) == comm.size


@pytest.mark.parametrize("length", [1, 9000])
def test_reductions_check_times_and_short_integers_too(comm, length):
    for dtype in ["m8[ns]", *ml_types("int4")]:
        most = LARGEST[np.dtype(dtype)]
        for wrap in np.copy, lambda array: [array]:
            with pytest.raises(OverflowError, match=np.dtype(dtype).name[:4]):
                comm.allreduce(wrap(np.full(length, 1 if comm.rank else most, dtype)))
        assert (
            comm.allreduce(np.full(length, 0 if comm.rank else most, dtype)).astype("i8")[0] == most
        )
