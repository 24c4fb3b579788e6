import numpy as np
import pytest

from mpjpy.app.verification import count_mismatches


def smoothed(field, steps):
    for _ in range(steps):
        for axis in range(field.ndim):
            field = np.roll(field, 1, axis) + field + np.roll(field, -1, axis)
        field = field / 3**field.ndim
    return field


@pytest.mark.parametrize("steps", [0, 1, 11])
@pytest.mark.parametrize(
    ("shape", "room"),
    [((5000,), 256), ((70, 90), 900), ((2, 900), 300), ((25, 3, 40), 999), ((9, 10, 11, 12), 4000)],
    ids=str,
)
@pytest.mark.quick("*-0", "*-1", "(70*-11")
def test_slabs_and_passes_find_exactly_the_cells_that_differ(tmp_path, shape, room, steps):
    field = np.random.default_rng(0).normal(size=shape).astype("f4")
    result = smoothed(field.astype("f8"), steps)
    assert count_mismatches(field, result, steps, room, tmp_path) == 0
    assert count_mismatches(field, np.nextafter(result, 9), steps, room, tmp_path) == field.size
    assert not list(tmp_path.iterdir())
