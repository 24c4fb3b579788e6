"""The kernels against NumPy, over generated layouts, at both SIMD levels."""

import ctypes
import math
import mmap
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mpjpy.settings
from layouts import GUARD, Case, noise
from mpjpy.kernels import Element, Layout, simd_level
from mpjpy.kernels._kernels import use_simd

seeded = settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])


@pytest.fixture(scope="module", params=["portable", "avx2"])
def level(request):
    use_simd(request.param == "avx2")
    if simd_level() != request.param:
        pytest.skip("this processor has no AVX2")
    yield
    use_simd(mpjpy.settings.SIMD)


def layout_of(array, pieces=None, axis=-1, indexes=None):
    shape = list(array.shape)
    if indexes is not None:
        shape[axis] = len(indexes)
    element = Element(pieces or [(0, array.itemsize, 1)])
    return Layout(array, array.ctypes.data, shape, array.strides, element, axis, indexes)


def packed(layout):
    stream = bytearray(layout.nbytes)
    layout.pack(stream)
    return stream


UNITS = [1, 8, 4, 2, 16, 0, 10, 3]
CUTS = st.lists(st.integers(0, 9973).map(lambda n: n / 9973), max_size=3)
SEEDS = st.integers(0, 2**32)


@st.composite
def elements(draw):
    """Return the pieces of a scalar, a run or a padded record, and its size in memory."""
    pieces, size = [], 0
    count = draw(st.sampled_from([1, 1, 1, 2, 4]))
    for _ in range(count):
        unit = draw(st.sampled_from(UNITS))
        length = (unit or 1) * draw(st.sampled_from([1, 1, 1, 2, 3, 4, 8, 9]))
        size += draw(st.sampled_from([0, 0, 0, 3]))
        pieces.append((size, length, unit))
        size += length
    return draw(st.permutations(pieces)), size


@st.composite
def cases(draw, overlapping=False):
    pieces, size = draw(elements())
    shape = []
    for _ in range(draw(st.integers(0, 6))):
        extent = draw(st.sampled_from([2, 3, 5, 1, 9, 17, 40, 70, 150]))
        shape.append(extent if math.prod(shape) * extent * size <= 100_000 else 1)
    strides, pitch = [0] * len(shape), size
    for axis in draw(st.permutations(range(len(shape))[::-1])):
        pitch = pitch * draw(st.sampled_from([1, 1, 1, 2])) + draw(st.sampled_from([0, 0, 0, 5]))
        strides[axis] = pitch * draw(st.sampled_from([1, 1, -1]))
        pitch *= shape[axis]
        if overlapping and draw(st.booleans()):
            strides[axis] = draw(st.integers(-2 * size, 2 * size) | st.just(0))
    case = Case(pieces, shape, strides)
    if shape and draw(st.integers(0, 2)) == 2:
        case.axis = draw(st.integers(0, len(shape) - 1))
        extent = shape[case.axis]
        case.indexes = np.random.default_rng(draw(SEEDS)).integers(0, extent, extent, np.intp)
    return case


@pytest.mark.usefixtures("level")
class TestCopies:
    @seeded
    @given(cases(), CUTS, SEEDS)
    def test_any_range_of_any_layout_moves_its_bytes_and_no_others(self, case, cuts, seed):
        case.check(cuts, seed)

    @seeded
    @given(cases(overlapping=True), CUTS, SEEDS)
    def test_the_last_in_the_stream_wins_where_elements_overlap(self, case, cuts, seed):
        case.check(cuts, seed)

    @seeded
    @given(
        st.sampled_from("i1 u2 f2 i4 f4 i8 f8 c8 c16 U3 S5 M8[s] g G".split()),  # noqa: SIM905
        st.lists(st.integers(1, 20), min_size=1, max_size=3),
        st.booleans(),
        st.data(),
    )
    def test_views_of_any_dtype_match_numpy_in_both_byte_orders(self, code, shape, swap, data):
        dtype = np.dtype(code)
        unit = {"c": dtype.itemsize // 2, "U": 4, "S": 1}.get(dtype.kind, dtype.itemsize)
        pieces = [(0, dtype.itemsize, unit if swap else 1)]
        key = tuple(data.draw(st.slices(extent)) for extent in shape)
        order = data.draw(st.permutations(range(len(shape))))
        # Void elements, because NumPy need not copy the padding of a long double.
        raw = noise(np.random.default_rng(0), math.prod(shape) * dtype.itemsize)
        source = raw.view(f"V{dtype.itemsize}").reshape(shape)[key].transpose(order)
        expected = source.copy().view(dtype).byteswap(inplace=True) if swap else source
        assert packed(layout_of(source, pieces)) == expected.tobytes()
        target = np.zeros(shape, source.dtype)[key].transpose(order)
        layout_of(target, pieces).unpack(expected.tobytes())
        assert target.tobytes() == source.tobytes()

    @pytest.mark.parametrize("unit", UNITS)
    def test_runs_of_every_width_are_copied_strided_and_indexed(self, unit):
        indexes = np.random.default_rng(unit).integers(0, 19, 19, np.intp)
        for count in [*range(1, 70 // (unit or 1) + 2), 97, 256, 2049]:
            width = count * (unit or 1)
            Case([(0, width, unit)], [19], [width + 3]).check()
            Case([(0, width, unit)], [19], [width], 0, indexes).check()

    @pytest.mark.parametrize("width", [1, 2, 4, 8, 16, 12, 24])
    @pytest.mark.parametrize("sign", [1, -1])
    def test_transposes_and_reversals_cover_whole_and_partial_tiles(self, width, sign):
        long = 512 // width + 21
        for unit in {0, 1, math.gcd(width, 16), math.gcd(width, 8)}:
            pieces = [(0, width, unit)]
            Case(pieces, [long, 37], [sign * width, long * width]).check([0.9])
            Case(pieces, [37, long], [width, sign * 40 * width]).check([0.1])
            Case(
                pieces, [2, 33, 2, 35], [width * 2400, sign * width, width * 33, width * 66]
            ).check()
            Case(pieces, [3, long], [sign * width * 600, -width]).check([0.5])

    @pytest.mark.parametrize(("width", "unit"), [(8, 1), (12, 4), (40, 1), (200, 8), (3000, 1)])
    def test_streams_long_enough_to_be_prefetched_are_exact(self, width, unit):
        count = 530_000 // width
        indexes = np.random.default_rng(0).integers(0, count, count, np.intp)
        Case([(0, width, unit)], [count], [width], 0, indexes).check([0.4])
        Case([(0, width, unit)], [count], [-width - 1]).check([0.4])

    @pytest.mark.parametrize("unit", UNITS)
    def test_long_runs_are_exact_at_every_misalignment(self, unit):
        step = unit or 1
        for shift in range(64):
            width = -(-(2048 + shift * 19) // step) * step
            Case([(0, width, unit)], [2], [width + 1 + shift]).check(seed=shift)
            Case([(0, 3 * width, unit)], [], []).check([0.35 + shift / 256], shift)

    @pytest.mark.parametrize("unit", UNITS)
    def test_stores_that_bypass_the_cache_are_exact_at_every_misalignment(self, unit):
        # Only the layout's size selects those stores, so rows that share memory will do.
        for shift in range(64):
            width = (2048 // (unit or 1) + 1 + shift) * (unit or 1)
            memory = np.full(3 * width + 4 * GUARD, 0xA5, np.uint8)
            first = GUARD + (shift - memory.ctypes.data) % 64
            case = Case([(0, width, unit)], [2**14, 2], [0, width + 3])
            source = noise(np.random.default_rng(shift), 2 * width)
            addresses, _ = Case(case.pieces, [2], [width + 3]).addresses()
            for start, stop in (0, 2 * width), (1, width), (width, 2 * width - 1):
                memory[:] = 0xA5
                expected = memory.copy()
                expected[first + addresses[start:stop]] = (source if unit else source != 0)[
                    start:stop
                ]
                case.layout(memory, first).unpack(source[start:stop], start)
                assert np.array_equal(memory, expected)

    @pytest.mark.parametrize(("unit", "shift", "gap"), [(1, 5, 0), (8, 8, 24), (4, 1, 3)])
    def test_32_mib_are_unpacked_exactly(self, unit, shift, gap):
        rows, width = 8191, 4104
        words = np.arange(rows * width // 8, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        memory = np.zeros((rows + 1) * (width + gap), np.uint8)
        expected = memory.copy()
        selected = expected[shift:][: rows * (width + gap)].reshape(rows, -1)[:, :width]
        selected[:] = words.view(f"u{unit}").byteswap().view(np.uint8).reshape(rows, width)
        layout = Case([(0, width, unit)], [rows], [width + gap]).layout(memory, shift)
        stream = words.view(np.uint8)
        layout.unpack(stream[:1_000_003])
        layout.unpack(stream[1_000_003:], 1_000_003)
        assert np.array_equal(memory, expected)

    def test_a_stream_resumes_at_every_byte(self):
        case = Case([(12, 16, 8), (0, 10, 10), (10, 1, 0)], [2, 3], [32, -64])
        case.check([(i + 0.5) / 162 for i in range(162)])

    def test_all_64_axes_may_be_used(self):
        Case([(0, 2, 2)], [2, 1, 1, 1, 1, 1, 1, 1] * 8, list(range(700, 60, -10))).check([0.3])

    def test_copies_long_enough_to_release_the_gil_match_numpy(self):
        array = np.arange(300 * 301.0).reshape(300, 301).T
        stream = packed(layout_of(array, [(0, 8, 8)]))
        assert stream == array.byteswap().tobytes()
        target = np.zeros_like(array)
        layout_of(target, [(0, 8, 8)]).unpack(stream)
        assert np.array_equal(target, array)

    @pytest.mark.parametrize("unit", [1, 2])
    def test_nothing_is_read_past_either_end_of_a_selection(self, unit):
        page = mmap.PAGESIZE
        memory = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint8)
        inside = memory[page:-page]
        inside[:] = noise(np.random.default_rng(0), page)
        for fence in memory[:page], memory[-page:]:
            address = ctypes.c_void_p(fence.ctypes.data)
            assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
        for width in [*range(unit, 70, unit), 100]:
            side = math.isqrt(page // width)
            for block in inside[: side * side * width], inside[-side * side * width :]:
                square = block.view(f"V{width}").reshape(side, side)
                for view in square, square.T, square[:, ::-1], square[:, 0], square[:, -1]:
                    layout = layout_of(view, [(0, width, unit)])
                    expected = view.copy().view(f"u{unit}").byteswap().tobytes()
                    assert packed(layout) == expected
                    layout.unpack(expected)


def test_empty_layouts_and_elements_have_empty_streams():
    assert packed(layout_of(np.zeros((3, 0, 2)))) == b""
    assert packed(layout_of(np.zeros(3), axis=0, indexes=np.zeros(0, np.intp))) == b""
    assert packed(Layout(None, 0, [5], [8], Element([]))) == b""


def test_a_stream_may_be_longer_than_4_gib():
    row = np.arange(4096, dtype=np.int64)
    layout = Layout(row, row.ctypes.data, [2**18, 4096], [0, 8], Element([(0, 8, 1)]))
    tail = bytearray(20)
    layout.pack(tail, 2**33 - 20)
    assert (layout.nbytes, tail) == (2**33, row.tobytes()[-20:])


def test_only_transposes_ask_for_a_grain_and_it_is_whole_rows():
    array = np.empty((2048, 100))
    assert layout_of(array).grain == layout_of(array[::2, ::3]).grain == 0
    grain = layout_of(array.T).grain
    assert 0 < grain <= 512 * 1024
    assert grain % array.T[0].nbytes == 0


@pytest.mark.parametrize("piece", [(-1, 4, 1), (0, -4, 1), (0, 4, -2), (0, 6, 4)])
def test_a_malformed_piece_is_refused(piece):
    with pytest.raises(ValueError, match="expected a piece"):
        Element([piece])


@pytest.mark.parametrize(
    ("shape", "strides", "axis", "indexes", "cause"),
    [
        ([1] * 65, [1] * 65, -1, None, "at most 64 axes"),
        ([2, 2], [1], -1, None, "2 axes and 1 strides"),
        ([-2], [1], -1, None, "negative extent"),
        ([2], [1], 0, None, "no indexes"),
        ([2], [1], 1, np.zeros(2, np.intp), "got axis 1"),
        ([2], [1], 0, np.zeros(3, np.intp), "expected 2 indexes"),
        ([2**30] * 3, [0] * 3, -1, None, "too many"),
    ],
)
def test_a_malformed_layout_is_refused(shape, strides, axis, indexes, cause):
    with pytest.raises((ValueError, OverflowError), match=cause):
        Layout(None, 0, shape, strides, Element([(0, 1, 1)]), axis, indexes)


@pytest.mark.parametrize(("count", "start"), [(9, 0), (4, 5), (0, 9), (1, -1), (1, 2**64)])
def test_a_range_outside_the_stream_is_refused_untouched(count, start):
    array, other = np.ones(8, np.uint8), bytearray(count)
    for move in layout_of(array).pack, layout_of(array).unpack:
        with pytest.raises(ValueError, match="inside the 8 packed bytes"):
            move(other, start)
    assert array.all()
    assert not any(other)


def test_the_environment_forces_the_portable_loops():
    code = "from mpjpy.kernels import simd_level; print(simd_level())"
    environment = {**os.environ, "MPJPY_SIMD": "0"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output == "portable\n"
