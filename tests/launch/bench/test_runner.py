import json
import math

import pytest

from jobs import run_job

pytestmark = pytest.mark.job


def bench(ranks, *args, cwd):
    return run_job(ranks, "-m", "mpjpy_launch", "bench", "--quick", *args, cwd=cwd, timeout=100)


def results(ranks, *args, cwd):
    job = bench(ranks, *args, "--json", "bench.json", cwd=cwd)
    assert job.returncode == 0, job.stderr
    return job.stdout, json.loads((cwd / "bench.json").read_text())


def test_started_alone_it_launches_two_ranks_and_reports_every_suite(tmp_path):
    cases = ["milc", "wrf-x", "lammps", "*-64KiB", "into-out", "allocating", "dict"]
    table, document = results(None, *(f"--case={case}" for case in cases), cwd=tmp_path)

    assert len(document["hardware"]) == 2
    assert document["versions"]["mpi"] in table
    assert list(document["suites"]["ladder"]["cases"]) == ["native-64KiB", "swapped-64KiB"]
    patterns = document["suites"]["patterns"]
    assert patterns["cases"]["lammps"]["nbytes"] == 3062 * 8 * 8
    speedups = []
    for name, case in patterns["cases"].items():
        times = case["microseconds"]
        speedups.append(min(times["datatype"], times["copy"], times["pkl5"]) / times["mpjpy"])
        assert case["speedup"] == pytest.approx(speedups[-1])
        assert name in table
    assert patterns["geometric_mean"] == pytest.approx(math.prod(speedups) ** (1 / 3))


def test_in_a_larger_job_the_other_ranks_stand_by(tmp_path):
    _, document = results(3, "small", "-k", "into-out", cwd=tmp_path)
    assert list(document["suites"]) == ["small"]
    assert len(document["hardware"]) == 2


@pytest.mark.heavy
def test_every_method_of_every_case_delivers_the_right_values(tmp_path):
    _, document = results(2, cwd=tmp_path)
    assert len(document["suites"]["patterns"]["cases"]) == 10


@pytest.mark.parametrize(
    ("ranks", "args", "cause"),
    [
        (None, ["typo"], "no suite 'typo'; the suites are ladder"),
        (2, ["small", "-k", "typo"], "no case matches 'typo'; the cases are into-out"),
        (None, ["--json", "no/bench.json"], "cannot write no/bench.json"),
        (1, [], "needs 2 ranks"),
    ],
)
def test_a_bad_request_gets_one_line_before_any_timing(tmp_path, ranks, args, cause):
    job = bench(ranks, *args, cwd=tmp_path)
    assert job.returncode != 0
    assert job.stderr.count(cause) == 1
    assert "speed-up" not in job.stdout
