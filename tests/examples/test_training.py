"""examples/training.py against one rank, whose gradients are checked by differences."""

import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from jobs import run_job
from mpjpy import run_threads

PROGRAM = Path(__file__).parents[2] / "examples" / "training.py"
training = SimpleNamespace(**runpy.run_path(str(PROGRAM)))
POINTS, LABELS = training.spirals()
pytestmark = pytest.mark.timeout(120)


def flat(model):
    return np.concatenate([array.ravel() for layer in model.values() for array in layer.values()])


def trained(size, **options):
    return run_threads(lambda comm: training.train(comm, POINTS, LABELS, **options), size)


def test_the_gradients_are_the_slopes_of_the_loss():
    model = training.initial_parameters()
    step = training.backward(model, POINTS, LABELS, 0.01)
    for layer, gradients in step["gradients"].items():
        for name, gradient in gradients.items():
            model[layer][name].flat[1] += 1e-7
            change = training.backward(model, POINTS, LABELS, 0.01)["loss"] - step["loss"]
            model[layer][name].flat[1] -= 1e-7
            assert_allclose(change / 1e-7, gradient.flat[1], atol=1e-5)


@pytest.mark.parametrize(("size", "batch"), [(2, 100), (3, 100), (7, 5)])
def test_any_number_of_ranks_learns_what_one_does(size, batch):
    ((alone, loss),) = trained(1, steps=30, batch=batch)
    results = trained(size, steps=30, batch=batch)
    assert len({flat(model).tobytes() for model, _ in results}) == 1
    assert_allclose(flat(results[0][0]), flat(alone), atol=1e-9)
    assert_allclose(results[-1][1], loss)


@pytest.mark.job
def test_the_job_tells_the_spirals_apart():
    ((model, loss),) = trained(1)
    accuracy = np.mean(training.forward(model, POINTS)[1].argmax(1) == LABELS)
    job = run_job(3, PROGRAM)
    assert job.returncode == 0, job.stderr
    printed = [float(number) for number in re.findall(r"\d\.\d+", job.stdout)]
    assert_allclose(printed, [loss, accuracy], atol=1e-4)
    assert accuracy > 0.95
