import itertools

import numpy as np
import pytest

from mpjpy.app.smoothing import count_mismatches, smooth_alone


@pytest.mark.parametrize("shape", [(1,), (7,), (2, 5), (4, 1, 3), (3, 4, 2, 5)])
def test_a_step_is_the_mean_of_the_periodic_box(shape):
    field = np.random.default_rng(0).normal(size=shape)
    axes = tuple(range(field.ndim))
    box = [np.roll(field, shift, axes) for shift in itertools.product((-1, 0, 1), repeat=len(axes))]
    np.testing.assert_allclose(smooth_alone(field, 1), np.mean(box, axis=0), atol=1e-14)


@np.errstate(all="ignore")
def by_definition(field):
    def mean(cells):
        for axis in range(cells.ndim):
            cells = np.roll(cells, 1, axis) + cells + np.roll(cells, -1, axis)
        return cells / 3**cells.ndim

    result = np.where(np.isfinite(plain := mean(field)), plain, mean(field / 128) * 128)
    return np.where(np.isnan(result), np.nan, result)


@pytest.mark.parametrize("extremes", [[], [np.nan, -np.nan, np.inf, -np.inf, 1.7e308, 5e-324]])
@pytest.mark.parametrize(
    "shape",
    [
        *[(1,), (2,), (70_001,), (1, 40_000), (40_000, 1), (301, 299), (17, 40_000), (2, 2)],
        *[(3, 150, 170), (150, 3, 170), (150, 170, 2), (17, 190, 200), (18, 19, 20, 21)],
        *[(1, 1, 200, 200), (20, 2, 900, 3), (15, 15, 15, 15)],
    ],
    ids=str,
)
def test_tiles_give_the_bits_of_whole_array_sums(shape, extremes):
    random = np.random.default_rng(0)
    field = random.normal(size=shape)
    for value in extremes:
        field.reshape(-1)[random.integers(field.size) :][:3] = value
    assert smooth_alone(field, 2).tobytes() == by_definition(by_definition(field)).tobytes()


def test_a_nan_spreads_only_to_the_boxes_that_hold_it():
    field = np.ones((8, 9))
    field[0, 4] = np.nan
    expected = np.ones((8, 9))
    expected[[-1, 0, 1], 3:6] = np.nan
    np.testing.assert_array_equal(smooth_alone(field, 1), expected)


def test_huge_values_do_not_overflow():
    field = np.full((3, 3, 3, 3), 1.5e308)
    np.testing.assert_allclose(smooth_alone(field, 1), field, rtol=1e-14)


def test_the_comparison_sees_a_single_bit_and_accepts_equal_nans():
    one = np.array([0.0, 1.0, np.nan])
    other = np.array([-0.0, np.nextafter(1.0, 2.0), np.nan])
    assert count_mismatches(one, other) == 2
