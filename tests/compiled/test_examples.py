"""The examples that need numba or JAX, against serial NumPy."""

import re
from pathlib import Path

import numpy as np
import pytest

from jobs import run_job

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = [pytest.mark.job, pytest.mark.parametrize("ranks", [None, 4])]


def printed_numbers(name, ranks, **env):
    job = run_job(ranks, EXAMPLES / name, env=env)
    assert job.returncode == 0, job.stderr
    return [float(number) for number in re.findall(r"\d[\d.]*", job.stdout)]


def test_the_compiled_loop_stops_where_numpy_does(ranks, tmp_path):
    pytest.importorskip("numba")
    u, steps, change = np.pad(np.ones((16, 16)), 8), 0, 1
    while np.linalg.norm(change) >= 1e-3:
        change = 0.2 * (sum(np.roll(u, by, axis) for by in (-1, 1) for axis in (0, 1)) - 4 * u)
        u, steps = u + change, steps + 1
    printed = printed_numbers("compiled_heat.py", ranks, NUMBA_CACHE_DIR=str(tmp_path))
    assert printed == pytest.approx([steps, u.max()], rel=1e-10)


def test_the_gradient_leads_to_the_true_diffusivity(ranks):
    pytest.importorskip("jax")
    assert printed_numbers("differentiable_heat.py", ranks) == pytest.approx([0.17], abs=2e-5)
