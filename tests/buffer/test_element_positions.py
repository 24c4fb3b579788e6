import tracemalloc

import numpy as np
import pytest

from mpjpy import Buffer, BufferOverflowError, LimitError, NIOBuffer, Type
from mpjpy.kernels._kernels import simd_level, use_simd

LAYOUTS = {
    "flat": lambda: np.zeros(12, "i4"),
    "swapped": lambda: np.zeros(12, np.dtype("i4").newbyteorder()),
    "reversed": lambda: np.zeros((3, 8), "i4")[::-1, ::-2],
    "fortran": lambda: np.zeros((3, 4), "i4", order="F"),
    "sliced": lambda: np.zeros((4, 5, 6), ">i4")[::-2, 1:3, :3],
    "unaligned": lambda: np.zeros(12, "i1,i4")["f1"],
}
TABLE = [
    (5, (), (), [5]),
    (999, (0,), (1,), []),
    (4, (3,), (0,), [4, 4, 4]),
    (11, (4,), (-3,), [11, 8, 5, 2]),
    (0, (4, 3), (1, 4), [0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11]),
    (1, (3, 3), (1, 2), [1, 3, 5, 2, 4, 6, 3, 5, 7]),
    (3, (1,) * 99 + (2,), (10**30,) * 99 + (2,), [3, 5]),
]
REGIONS = [
    *[("str_gather", "str_scatter", row[:3], row[3]) for row in TABLE],
    ("write", "read", (), list(range(12))),
    ("write", "read", (3, 7), list(range(3, 10))),
    ("write", "read", (12,), []),
    ("gather", "scatter", (np.array([11, 0, 7, 0], ">u2"),), [11, 0, 7, 0]),
    ("gather", "scatter", ([],), []),
]


def opened(type=Type.INT, capacity=None):
    buffer = Buffer(capacity, byteorder="big")
    buffer.put_section_header(type)
    return buffer


def holding(values, type=Type.INT):
    buffer = opened(type)
    buffer.write(values)
    buffer.commit()
    buffer.get_section_header()
    return buffer


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("store", "load", "arguments", "positions"), REGIONS)
def test_regions_count_in_logical_order_and_the_last_write_wins(
    layout, store, load, arguments, positions
):
    array = LAYOUTS[layout]()
    array.flat = range(12)
    buffer = opened()
    getattr(buffer, store)(array, *arguments)
    buffer.commit()
    assert buffer.get().tolist() == positions

    values = np.arange(100, 100 + len(positions), dtype="i4")
    getattr(holding(values), load)(array, *arguments)
    written = dict(zip(positions, values.tolist(), strict=True))
    assert array.ravel().tolist() == [written.get(at, at) for at in range(12)]


@pytest.mark.parametrize(("store", "load", "arguments", "positions"), REGIONS)
def test_regions_select_from_lists_too(store, load, arguments, positions):
    items = [str(at) for at in range(12)]
    buffer = opened(Type.OBJECT)
    getattr(buffer, store)(items, *arguments)
    buffer.commit()
    assert buffer.get() == [str(at) for at in positions]

    getattr(holding(list(range(len(positions))), Type.OBJECT), load)(items, *arguments)
    written = {at: number for number, at in enumerate(positions)}
    assert items == [written.get(at, str(at)) for at in range(12)]


@pytest.mark.parametrize(
    ("load", "arguments"),
    [
        ("scatter", ([0, 1, 12],)),
        ("scatter", ([0, 1, -1],)),
        ("scatter", (np.array([0, 2**64 - 1], "u8"),)),
        ("str_scatter", (0, (3,), (6,))),
        ("str_scatter", (3, (3,), (-2,))),
        ("str_scatter", (0, (2,), (2**64,))),
        ("read", (10, 3)),
        ("read", (-1, 1)),
    ],
)
def test_a_bad_index_is_found_before_anything_moves(load, arguments):
    buffer, dest = holding(np.ones(3, "i4")), np.zeros(12, "i4")
    with pytest.raises(IndexError, match="out of bounds"):
        getattr(buffer, load)(dest, *arguments)
    assert (dest.any(), buffer.remaining) == (False, 3)


@pytest.mark.parametrize(("capacity", "error"), [(64, BufferOverflowError), (None, LimitError)])
@pytest.mark.parametrize("extent", [2**16, 2**32])
def test_a_volume_does_not_wrap(capacity, error, extent):
    buffer = opened(capacity=capacity)
    with pytest.raises(error):
        buffer.str_gather(np.zeros(1, "i4"), 0, (extent, extent), (0, 0))
    assert buffer.size == 8


def test_a_scatter_may_overwrite_its_own_indexes():
    indexes = np.array([1, 0, 2], np.intp)
    holding(np.array([10**9, 5, 6], np.intp), np.intp).scatter(indexes, indexes)
    assert indexes.tolist() == [5, 10**9, 6]


def test_a_transposed_array_is_not_copied():
    array = np.arange(1 << 21, dtype="f8").reshape(1024, -1).T
    buffer = NIOBuffer(array.nbytes)
    tracemalloc.start()
    buffer.write(array, 0, array.size, 0)
    buffer.str_gather(array, array.size - 1, 1, 0, 1, [array.size, -1], 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 3
    assert np.array_equal(np.frombuffer(buffer.get_buffer(), "f8"), array.ravel()[::-1])


INDEX_TYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", ">i4"]


@pytest.fixture(params=[True, False], ids=["simd", "portable"])
def loops(request):
    before = simd_level() == "avx2"
    use_simd(request.param)
    yield
    use_simd(before)


@pytest.mark.usefixtures("loops")
@pytest.mark.parametrize("index_type", INDEX_TYPES)
@pytest.mark.parametrize("length", [100, 2**31 - 1])
def test_a_bad_index_is_found_at_every_place_in_a_list(index_type, length):
    limits = np.iinfo(np.dtype(index_type).type)
    source, buffer = np.broadcast_to(np.int8(1), length), NIOBuffer(50)
    for wrong in (limits.min, -1, length, limits.max):
        if limits.min <= wrong <= limits.max and not 0 <= wrong < length:
            for place in range(50):
                indexes = np.full(50, 99, index_type)
                indexes[place] = wrong
                with pytest.raises(IndexError, match=f"index {wrong} is out"):
                    buffer.gather(source, 50, 0, indexes, 0)
    assert buffer.get_buffer() == bytes(50)
    buffer.gather(source, 50, 0, np.full(50, min(length - 1, limits.max), index_type), 0)
    assert buffer.get_buffer() == b"\1" * 50


@pytest.mark.usefixtures("loops")
@pytest.mark.parametrize("dtype", ["i1", ">f4", "<f8", "c16", "i2,>f8"])
@pytest.mark.parametrize("shape", [(2**17 + 2**10,), (40, 30)])
@pytest.mark.parametrize("kind", ["i4", "i8", "list", "strided"])
def test_long_lists_of_indexes_agree_with_numpy(dtype, shape, kind):
    random = np.random.default_rng(0)
    array = random.integers(0, 100, shape).astype(dtype).T
    at = random.integers(0, array.size, 2500)
    indexes = {"list": at.tolist(), "strided": at.repeat(2)[::2]}.get(kind)
    indexes = at.astype(kind) if indexes is None else indexes
    buffer = NIOBuffer(len(at) * array.itemsize)
    buffer.gather(array, 2490, 7, indexes, 0)
    stored = np.frombuffer(buffer.get_buffer(), array.dtype.newbyteorder("="), 2490)
    assert np.array_equal(stored, array.ravel()[at[7:-3]])

    stored[:] = random.integers(0, 100, 2490).astype(dtype)
    expected = array.flatten()
    last = dict(zip(at[7:-3].tolist(), range(2490), strict=True))
    expected[list(last)] = stored[list(last.values())]
    buffer.scatter(array, 2490, 7, indexes, 0)
    assert np.array_equal(array.ravel(), expected)


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_a_gather_may_overwrite_its_own_indexes(dtype):
    memory = np.arange(3001, dtype=dtype)
    values = -np.arange(3000, dtype=dtype)
    NIOBuffer(memory.nbytes, memory).gather(values, 3000, 0, memory, memory.itemsize)
    assert np.array_equal(memory[1:], values)


@pytest.mark.parametrize("lead", [8, 4096 + 8, -4096 + 8, 3 * 4096 + 8, -3 * 4096 + 8])
def test_a_long_copy_is_right_at_every_distance(lead):
    memory = np.random.default_rng(0).integers(0, 256, 1 << 16, np.uint8)
    expected, buffer = memory.copy(), NIOBuffer(len(memory), memory)
    expected[20_000 + lead :][:10_000] = memory[20_000:30_000]
    buffer.copy(buffer, 20_000, 10_000, 20_000 + lead)
    assert np.array_equal(memory, expected)
