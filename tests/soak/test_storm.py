from pathlib import Path

import pytest

import mpjpy
from jobs import run_job
from soak import storm


@pytest.mark.slow
@pytest.mark.job
@pytest.mark.parametrize("window", ["1", "0"])
def test_a_storm_between_processes_arrives_in_flat_memory(window):
    job = run_job(4, Path(storm.__file__), 1.5, 1, env={"MPJPY_WINDOW": window})
    assert (job.returncode, job.stderr) == (0, ""), job.stdout
    assert job.stdout.startswith("verified")


def test_a_storm_between_threads_arrives_in_flat_memory(capsys):
    mpjpy.run_threads(lambda comm: storm.storm(comm, 1, 2), 4)
    assert capsys.readouterr().out.startswith("verified")
