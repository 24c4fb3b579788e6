import json
import math

import pytest

from jobs import run_job, run_script

pytestmark = pytest.mark.job


def bench(ranks, *args, timeout=100, **options):
    words = "-m", "mpjpy_launch", "bench", "--quick", *args
    return run_job(ranks, *words, timeout=timeout, **options)


def results(ranks, *args, cwd, **options):
    job = bench(ranks, *args, "--json", "bench.json", cwd=cwd, **options)
    assert job.returncode == 0, job.stderr
    return job.stdout, json.loads((cwd / "bench.json").read_text())


@pytest.mark.slow
def test_started_alone_it_launches_two_ranks_and_reports_and_draws(tmp_path):
    table, document = results(None, "ladder", "-k", "native-8B", "--plot=bench.png", cwd=tmp_path)
    assert (document["ranks"], list(document["suites"]["ladder"]["cases"])) == (2, ["native-8B"])
    assert "native-8B" in table
    assert (tmp_path / "bench.png").read_bytes().startswith(b"\x89PNG")
    ladder = document["suites"]["ladder"]
    assert (document["thread_level"], document["setting"]) == ("multiple", "shared memory")
    assert (ladder["thread_levels"], ladder["lowest_case"]) == (["multiple", "single"], "native-8B")


@pytest.mark.slow
def test_the_lower_speed_up_of_two_thread_levels_counts(tmp_path, monkeypatch):
    cases = "collectives", "-k", "bcast-8B", "-k", "bcast-100KB"
    with monkeypatch.context() as patch:
        patch.setenv("MPI4PY_RC_THREAD_LEVEL", "single")
        _, single = results(2, *cases, cwd=tmp_path)
    for name, speedup in ("bcast-8B", 1e-9), ("bcast-100KB", 1e9):
        case = single["suites"]["collectives"]["cases"][name]
        case["speedup"] = case["speedups"]["single"] = speedup
    (tmp_path / "single.json").write_text(json.dumps(single))

    _, document = results(2, *cases, "--combine=single.json", cwd=tmp_path)
    suite = document["suites"]["collectives"]
    times = suite["cases"]["bcast-100KB"]["microseconds"]
    own = times["mpi4py"] / times["mpjpy"]
    assert [case["speedup"] for case in suite["cases"].values()] == [1e-9, own]
    assert suite["geometric_mean"] == pytest.approx(math.sqrt(1e-9 * own))
    assert suite["lowest_case"] == "bcast-8B"

    same_level = bench(2, *cases, "--combine=bench.json", cwd=tmp_path)
    assert 'from the thread level "multiple" too' in same_level.stderr
    monkeypatch.setenv("MPJPY_WINDOW", "0")
    other_setting = bench(2, *cases, "--combine=single.json", cwd=tmp_path)
    assert "has the setting 'shared memory'" in other_setting.stderr
    assert same_level.returncode != 0 != other_setting.returncode


@pytest.mark.slow
def test_open_mpi_without_the_shared_segment_is_named_a_fast_network(tmp_path, monkeypatch):
    monkeypatch.setenv("MPJPY_WINDOW", "0")
    table, document = results(2, "small", "-k", "into-out", cwd=tmp_path)
    is_open_mpi = document["versions"]["mpi"].startswith("Open MPI")
    assert document["setting"] == ("fast network" if is_open_mpi else "no shared segment")
    assert f"setting: {document['setting']}" in table
    assert "see --combine" in table


@pytest.mark.slow
def test_the_ranks_suite_counts_the_messages_of_a_call(tmp_path):
    table, document = results(None, "ranks", "-k", "barrier*", cwd=tmp_path)
    counts = document["suites"]["ranks"]["cases"]["barrier"]
    assert {ranks: count["messages"] for ranks, count in counts.items()} == {"4": 8, "16": 64}
    assert "barrier" in table


@pytest.mark.slow
def test_every_ordinary_call_has_the_outcome_of_its_peer_on_a_small_input(tmp_path):
    _, document = results(2, "wide", "-k", "*-10", "-k", "*-4", "-k", "*[!0-9]", cwd=tmp_path)
    cases = document["suites"]["wide"]["cases"]
    assert cases.keys() >= {"NIO.gather-10", "bcast-tuples-4", "dup+"}


@pytest.mark.heavy
def test_it_reports_and_draws_the_chosen_cases_of_every_suite(tmp_path):
    cases = ["milc", "wrf-x", "lammps", "*-64KiB", "into-out", "allocating", "dict"]
    cases += [
        "*-8B",
        "*-torus-swap",
        "150x*",
        "8-axis-0*",
        "*-dict",
        "reversed-S3-*",
        "fortran-u1-*",
        "requests-*",
    ]
    options = [f"--case={case}" for case in cases]
    table, document = results(None, *options, "--plot=bench.png", cwd=tmp_path)

    assert len(document["hardware"]) == 2
    assert document["versions"]["mpi"] in table
    assert (tmp_path / "bench.png").read_bytes().startswith(b"\x89PNG")
    assert len(document["suites"]["ladder"]["cases"]) == 4
    assert document["suites"]["collectives"]["cases"]["bcast-8B"]["best_peer"] == "mpi4py"
    scaling = document["suites"]["scaling"]
    small, large = (case["peak_bytes"] for case in scaling["cases"].values())
    assert scaling["growth"]["requests"]["memory"] == pytest.approx(large / small)
    patterns = document["suites"]["patterns"]
    assert patterns["cases"]["lammps"]["nbytes"] == 3062 * 8 * 8
    speedups = []
    for name, case in patterns["cases"].items():
        times = case["microseconds"]
        own = min(times["datatype"], times["copy"], times["pkl5"]) / times["mpjpy"]
        speedups.append(min(own, case["speedups"]["single"]))
        assert case["speedup"] == pytest.approx(speedups[-1])
        assert name in table
    assert patterns["geometric_mean"] == pytest.approx(math.prod(speedups) ** (1 / 3))


@pytest.mark.heavy
def test_in_a_larger_job_the_other_ranks_join_only_the_suites_for_all_ranks(tmp_path):
    _, document = results(3, "small", "crowd", "-k", "into-out", "-k", "ring-*", cwd=tmp_path)
    assert list(document["suites"]) == ["small", "crowd"]
    assert document["ranks"] == 3
    assert len(document["hardware"]) == 2


@pytest.mark.heavy
@pytest.mark.timeout(660)
def test_every_method_of_every_case_delivers_the_right_values(tmp_path):
    _, document = results(2, cwd=tmp_path, timeout=600)
    assert len(document["suites"]["patterns"]["cases"]) == 10
    assert len(document["suites"]["sweep"]["cases"]) == 40


@pytest.mark.heavy
@pytest.mark.timeout(400)
def test_the_files_suite_reads_back_what_it_wrote_and_leaves_no_file(tmp_path):
    _, document = results(2, "files", "-k", "*-npy-cut0", cwd=tmp_path, timeout=360)
    assert list(document["suites"]["files"]["cases"]) == ["dump-npy-cut0", "load-npy-cut0"]
    assert [path.name for path in tmp_path.iterdir()] == ["bench.json"]


@pytest.mark.heavy
def test_a_plot_without_matplotlib_is_refused_before_any_timing(tmp_path):
    source = """
        import sys
        from mpjpy_launch.cli import main
        sys.modules["matplotlib"] = None
        sys.exit(main(["bench", "ladder", "--plot", "bench.png"]))
    """
    job = run_script(None, source, cwd=tmp_path)
    assert (job.returncode, job.stdout) == (1, "")
    assert 'pip install "mpjpy[plot]"' in job.stderr


@pytest.mark.parametrize(
    ("ranks", "args", "cause"),
    [
        (None, ["typo"], "no suite 'typo'; the suites are averages, bridge"),
        *(
            pytest.param(*case, marks=pytest.mark.heavy)
            for case in [
                (2, ["small", "-k", "typo"], "no case matches 'typo'; the cases are into-out"),
                (None, ["--json", "no/bench.json"], "cannot write no/bench.json"),
                (None, ["small", "--plot", "bench.png"], "draws the suites ladder and patterns"),
                (2, ["small", "--combine", __file__], "needs a file of `bench --json`"),
                (1, [], "needs 2 ranks"),
            ]
        ),
    ],
)
def test_a_bad_request_gets_one_line_before_any_timing(tmp_path, ranks, args, cause):
    job = bench(ranks, *args, cwd=tmp_path)
    assert job.returncode != 0
    assert job.stderr.count(cause) == 1
    assert "speed-up" not in job.stdout
