"""The benchmark of calls inside numba, which checks every method's values before it times them."""

import json

import pytest

from jobs import run_job

pytest.importorskip("numba")
pytestmark = [pytest.mark.job, pytest.mark.heavy, pytest.mark.timeout(400)]


def test_mpjpy_and_numba_mpi_give_the_right_values_in_each_kind_of_case(tmp_path):
    cases = ["numba-halo-16x16-3f8", "numba-allreduce-30", "numba-heat-16x16"]
    words = ["bench", "numba", "--quick", "--json=bench.json", *(f"--case={c}" for c in cases)]
    job = run_job(2, "-m", "mpjpy_launch", *words, cwd=tmp_path, timeout=360)
    assert job.returncode == 0, job.stderr
    document = json.loads((tmp_path / "bench.json").read_text())
    assert list(document["suites"]["numba"]["cases"]) == cases
