"""The plugin under `mpiexec pytest --with-mpi`."""

import sys
from xml.etree import ElementTree

import pytest

import waits
from jobs import launcher

pytestmark = pytest.mark.job
PREAMBLE = f"import os, signal, time, warnings\nimport numpy as np, pytest, mpjpy\n{waits.IMPORT}\n"

OUTCOMES = """
def test_fails(comm):
    print("printed by", comm.rank)
    assert comm.rank != 2, "two is wrong"
    comm.barrier()

def test_fails_alike(comm):
    raise KeyError("same")

def test_fails_alike_in_two_places(comm):
    if comm.rank % 2:
        raise KeyError("twice")  # odd
    raise KeyError("twice")  # even

def test_fails_inside_a_dup(comm):
    with comm.dup() as inner:
        if comm.rank == 3:
            raise KeyError("inside")
        inner.recv(3)

def test_fails_and_leaves_a_failed_request(comm):
    comm.irecv(comm.rank, out=np.zeros(2))
    comm.isend(np.zeros(3), comm.rank)
    raise KeyError("left")

def test_fails_under_a_large_send(comm):
    if comm.rank == 1:
        raise KeyError("large")
    comm.send(np.zeros(1 << 20)[::2], 1, sync=True)

def test_fails_while_others_poll_the_world(comm):
    assert comm.rank
    while not mpjpy.world().iprobe():
        pass

def test_skips(comm):
    if comm.rank == 1:
        pytest.skip("no such luck")
    comm.recv()

@pytest.mark.skipif(mpjpy.world().rank == 3, reason="not on three")
def test_skips_by_marker(comm):
    comm.barrier()

def test_a_skip_hides_no_failure(comm):
    if comm.rank == 0:
        pytest.skip("never mind")
    assert comm.rank != 3

def test_times_out(comm):  # with pytest-timeout's alarm brought forward
    if comm.rank == 3:
        signal.setitimer(signal.ITIMER_REAL, 0.1); time.sleep(1000)  # the cause
    if comm.rank:
        waits.with_signal_pending(signal.SIGALRM, comm.recv, 3)

def test_waits_for_a_rank_that_has_passed(comm):
    if comm.rank == 1:
        comm.recv(0)

@pytest.fixture
def synchronised(comm):
    yield
    comm.barrier()

@pytest.fixture
def broken(synchronised, comm):
    assert comm.rank != 1
    comm.barrier()

def test_setup_fails(broken):
    pass

def test_fails_before_a_collective_teardown(comm, synchronised):
    assert comm.rank != 1
    comm.barrier()

@pytest.mark.xfail(strict=True)
def test_is_expected_to_fail(comm):
    assert comm.rank != 2

def test_fails_in_a_subtest(comm, subtests):
    with subtests.test():
        assert comm.rank != 2

@pytest.mark.ranks(2, 5)
def test_takes_the_first_ranks(comm, synchronised):
    assert comm.allgather(mpjpy.world().rank) == [0, 1]

@pytest.fixture
def counted(request):
    return mpjpy.world().mpi.bcast(request.node.name)

@pytest.mark.ranks(2)
def test_shares_paths_among_some(comm, mpi_tmp_path, mpi_tmpdir, counted, request):
    name = request.getfixturevalue("mpi_file_name")
    assert len(set(comm.allgather(f"{mpi_tmp_path} {mpi_tmpdir} {name}"))) == 1

@pytest.mark.skipif(mpjpy.world().rank == 3, reason="not on three")
def test_skips_before_the_paths(mpi_tmp_path, mpi_tmpdir, mpi_file_name):
    pass

def test_shares_paths_among_all(comm, mpi_tmp_path, mpi_tmpdir, mpi_file_name, counted, tmp_path):
    own = comm.bcast(str(tmp_path))
    assert str(mpi_tmp_path) == mpi_tmpdir.strpath == os.path.dirname(mpi_file_name) == own
    assert counted == "test_shares_paths_among_all"

def test_leaves_a_message(comm):
    if comm.rank == 0:
        comm.send(1, 2, 5)

def test_starts_fresh(comm):
    assert comm.iprobe() is None
    assert comm.allreduce(1) == comm.mpi.allreduce(1) == 4
"""
EXPECTED = {
    "test_fails": ("failure", "rank 2: AssertionError: two is wrong"),
    "test_fails_alike": ("failure", "ranks 0-3: KeyError: 'same'"),
    "test_fails_alike_in_two_places": ("failure", "KeyError: 'twice'"),
    "test_fails_inside_a_dup": ("failure", "rank 3: KeyError: 'inside'"),
    "test_fails_and_leaves_a_failed_request": ("failure", "ranks 0-3: KeyError: 'left'"),
    "test_fails_under_a_large_send": ("failure", "rank 1: KeyError: 'large'"),
    "test_fails_while_others_poll_the_world": ("failure", "rank 0: assert 0"),
    "test_skips": ("skipped", "no such luck (on rank 1)"),
    "test_skips_by_marker": ("skipped", "not on three (on rank 3)"),
    "test_a_skip_hides_no_failure": ("failure", "rank 3: assert 3 != 3"),
    "test_times_out": ("failure", "rank 3: Failed: Timeout"),
    "test_waits_for_a_rank_that_has_passed": ("failure", "rank 1: mpjpy.errors.DeadlockError"),
    "test_setup_fails": ("error", "rank 1: assert 1 != 1"),
    "test_fails_before_a_collective_teardown": ("failure", "rank 1: assert 1 != 1"),
    "test_is_expected_to_fail": ("skipped", ""),
    "test_fails_in_a_subtest": ("failure", "rank 2: assert 2 != 2"),
    "test_takes_the_first_ranks[ranks2]": None,
    "test_takes_the_first_ranks[ranks5]": ("skipped", "needs 5 ranks, and the job has 4"),
    "test_shares_paths_among_some[ranks2]": None,
    "test_skips_before_the_paths": ("skipped", "not on three (on rank 3)"),
    "test_shares_paths_among_all": None,
    "test_leaves_a_message": None,
    "test_starts_fresh": None,
}


def run(pytester, source, *arguments, ranks=2, mpi="--with-mpi"):
    pytester.makepyfile(test_it=source)
    command = [*launcher(), "-n", str(ranks), sys.executable, "-m", "pytest", mpi, *arguments]
    return pytester.run(*command, timeout=100)


def test_every_outcome_is_reported_once_and_the_next_test_runs(pytester, monkeypatch):
    monkeypatch.setenv("MPJPY_DEADLOCK_AFTER", "0.3")
    if not hasattr(pytest, "Subtests"):
        pytest.skip("needs pytest 9")
    result = run(
        pytester,
        PREAMBLE + OUTCOMES,
        "--junitxml=report.xml",
        "--tb=short",
        "--timeout=90",
        # Each rank makes a folder. Past pytest's 3, all would remove the oldest at once, and warn.
        "--override-ini=tmp_path_retention_count=4",
        ranks=4,
    )
    cases = ElementTree.parse(pytester.path / "report.xml").findall(".//testcase")
    assert [case.get("name") for case in cases] == list(EXPECTED)
    for case, expected in zip(cases, EXPECTED.values(), strict=True):
        assert [child.tag for child in case] == ([expected[0]] if expected else []), case.attrib
        assert not expected or expected[1] in case[0].get("message"), case.attrib
    output = result.stdout.str()
    assert result.ret == 1
    assert output.count("test session starts") == output.count("5 passed") == 1
    for line in 'raise KeyError("same")', "# odd", "# even", "# the cause":
        assert output.count(line) == 1, line
    assert "printed by 2" in output and "printed by 0" not in output
    assert "1 from rank 0 with tag 5 (on rank 2)" in output and " 1 warning," in output


@pytest.mark.heavy
def test_all_ranks_stop_at_the_first_failure_if_asked(pytester):
    source = "def test_a(comm): assert comm.rank == 0\ndef test_b(comm): comm.barrier()"
    result = run(pytester, source, "-x", mpi="--only-mpi")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*stopping after 1 failures*", "*= 1 failed in *"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "lines"),
    [
        pytest.param(
            "assert comm.rank == 0; comm.mpi.Barrier()",
            ["on rank 1 of 2:", "E *assert 1 == 0"],
            id="rank 0",
            marks=pytest.mark.heavy,
        ),
        pytest.param("comm.mpi.recv()", ["*timeout has passed.", "*comm.mpi.recv()"], id="all"),
    ],
)
def test_ranks_blocked_in_mpi4py_end_the_job_with_every_result_saved(pytester, body, lines):
    source = f"""
        import pytest
        def test_passes(comm): pass
        def test_fails(): raise KeyError("earlier")
        @pytest.mark.timeout(1, func_only=True)
        def test_it(comm): {body}
    """
    for seconds in 1.5, 15:  # it holds for the earlier tests too, so a slow machine needs more
        result = run(pytester, source, "-o", f"mpjpy_patience={seconds}", "--junitxml=report.xml")
        if "::test_it" in result.stderr.str():
            break
    assert result.ret != 0
    result.stderr.fnmatch_lines(["E *'earlier'", "FAILED *::test_it", *lines, "rank 0 did not*"])
    cases = ElementTree.parse(pytester.path / "report.xml").findall(".//testcase")
    found = {case.get("name"): [child.tag for child in case] for case in cases}
    assert found == {"test_passes": [], "test_fails": ["failure"], "test_it": ["failure"]}


@pytest.mark.heavy
def test_under_mpjpy_run_a_failure_waits_for_a_slow_report(pytester):
    pytester.makeconftest("""
        import time, mpjpy
        def pytest_terminal_summary():
            time.sleep(0 if mpjpy.world().rank else 2)
    """)
    pytester.makepyfile("def test_it(comm): assert not comm.rank")
    command = ["-m", "mpjpy_launch", "run", "-n", "2", "-m", "pytest", "--with-mpi"]
    result = pytester.run(sys.executable, *command, timeout=100)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*= 1 failed in *"])


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        pytest.param(
            "@pytest.mark.parametrize('n', [mpjpy.world().rank])\ndef test_a(comm, n): pass",
            (),
            "rank 1 has test_it.py::test_a[1] where rank 0 has test_it.py::test_a[0]",
            id="other tests",
        ),
        pytest.param(
            "assert mpjpy.world().rank == 0, 'not here'\ndef test_a(comm): pass",
            (),
            "AssertionError: not here",
            id="collection error",
            marks=pytest.mark.heavy,
        ),
        pytest.param(
            "rank = os.environ.get('PMI_RANK') or os.environ['PMIX_RANK']\n"
            "def test_a(): time.sleep(60)\nif rank == '0':\n    def test_b(comm): pass",
            ("-o", "mpjpy_patience=1"),
            "not all ranks have done so within 1 s",
            id="comm on one rank",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "def test_a(comm):\n    if comm.rank: pytest.exit('enough')\n    comm.barrier()",
            (),
            "rank 1 has stopped: Exit('enough')",
            id="exit",
            marks=pytest.mark.heavy,
        ),
        pytest.param(
            "def test_a(comm): pass",
            ("-o", "mpjpy_patience=soon"),
            "mpjpy_patience must be seconds",
            id="bad option",
            marks=pytest.mark.heavy,
        ),
    ],
)
def test_a_session_that_cannot_go_on_says_why(pytester, source, options, cause):
    result = run(pytester, PREAMBLE + source, *options)
    assert result.ret != 0
    assert cause in result.stdout.str() + result.stderr.str()


@pytest.mark.heavy
def test_a_forgotten_option_is_an_error_and_not_a_pass_on_one_rank(pytester):
    result = run(pytester, "def test_it(comm): pass", mpi="-q")
    assert result.ret != 0
    assert "give it --with-mpi" in result.stdout.str()
