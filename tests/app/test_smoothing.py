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
