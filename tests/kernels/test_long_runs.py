import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mpjpy


@pytest.mark.parametrize("length", [2048, 5003])
def test_a_long_run_is_copied_whole_at_any_distance_within_a_page(length):
    values = np.random.default_rng(0).integers(1, 256, length, np.uint8)
    frame, memory = mpjpy.dumps(values), np.zeros(4096 + length, np.uint8)
    for start in range(0, 4096, 7):
        memory.fill(0)
        mpjpy.loads(frame, out=memory[start : start + length])
        assert_array_equal(memory[start : start + length], values)
        assert np.count_nonzero(memory) == length
