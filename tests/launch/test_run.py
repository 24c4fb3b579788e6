import ast
import contextlib
import os
import pty
import random
import signal
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from jobs import launcher, run_command

pytestmark = [pytest.mark.job, pytest.mark.timeout(60)]

RUN = [sys.executable, "-m", "mpjpy_launch", "run"]
AWKWARD = ["a b", "", ":", "-n", "7", "--mca", "x", "y", "-h", "--version", "--", "--label", "'\""]
AWKWARD += ["\udcff", "é", "$HOME", "`id`;*", "+a", "%41", "two\nlines", "\\", "-=", "--job", ":"]
RANK = "import os, sys, time; rank = int(os.getenv('PMI_RANK') or os.getenv('PMIX_RANK') or 0)\n"
# It prints its arguments, a variable and the checksum of its input.
ECHO = """
import os, sys, time, zlib
time.sleep(0.3)
try:
    checksum = zlib.crc32(sys.stdin.buffer.read())
except OSError:
    checksum = None
print(ascii([sys.argv[1:], os.environ["GREETING"], checksum]))
"""
GREETING = "a b;c='d',$e"
LISTENER = """
import os, signal, sys, time
def hear(number, _):
    os.write(1, signal.Signals(number).name.encode() + b"\\n")
    if number not in (signal.SIGUSR1, signal.SIGUSR2):
        sys.exit(0)
for name in sys.argv[1:]:
    signal.signal(getattr(signal, name), hear)
os.write(1, b"%d\\n" % os.getpid())
while True:
    time.sleep(0.01)
"""


def run(*words, **options):
    return run_command([*RUN, *words], **options)


@contextlib.contextmanager
def started(*words, env=None, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE):
    with subprocess.Popen(
        [*RUN, *map(str, words)],
        stdin=stdin,
        stdout=stdout,
        text=True,
        env={**os.environ, **(env or {})},
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def read_lines(process, count):
    return [process.stdout.readline().strip() for _ in range(count)]


def by_rank(output):
    return {int(line[1]): ast.literal_eval(line[4:]) for line in output.splitlines()}


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def wait_for_end(pids):
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            while state_of(pid) != "Z":
                os.sched_yield()


def echo(tmp_path, data, *options, env):
    """Return the checksum of what rank 0 read."""
    (script := tmp_path / "my script: 1.py").write_text(ECHO)
    (tmp_path / "input").write_bytes(data)
    env = {"GREETING": GREETING, **env}
    with (
        (tmp_path / "input").open() as stdin,
        started("--label", *options, script, *AWKWARD, env=env, stdin=stdin) as job,
    ):
        output = job.communicate()[0]
    assert job.returncode == 0
    checksum = by_rank(output)[0][2]
    assert by_rank(output) == {0: [AWKWARD, GREETING, checksum], 1: [AWKWARD, GREETING, 0]}
    return checksum


def test_arguments_and_variables_reach_every_rank_and_a_large_input_rank_0(tmp_path):
    data = random.Random(1).randbytes(5_000_000)
    assert echo(tmp_path, data, "-n", 2, env={}) == zlib.crc32(data)


def test_they_reach_other_hosts_too(tmp_path, remote):
    data = random.Random(1).randbytes(20_000) + b"\0"
    (hostfile := tmp_path / "machines").write_text("127.0.0.[2-3]\n")
    checksum = echo(tmp_path, data, "--hostfile", hostfile, env=remote)
    lossy = "(Open MPI) 5" in run_command([launcher()[0], "--version"]).stdout
    assert checksum == (None if lossy else zlib.crc32(data))


@pytest.mark.heavy
def test_ranks_fill_the_hostfile_in_order(tmp_path, remote):
    (hostfile := tmp_path / "machines").write_text("127.0.0.3 slots=2\n127.0.0.4\n127.0.0.2:1\n")
    code = "import os; print(repr(os.getenv('THIS_HOST')))"
    job = run("--label", "-n", 5, "--hostfile", hostfile, "-c", code, env=remote)
    assert by_rank(job.stdout) == dict(enumerate([*["127.0.0.3"] * 3, "127.0.0.4", "127.0.0.2"]))


@pytest.mark.heavy
def test_a_host_that_refuses_ends_the_job(remote):
    job = run("--hosts", "127.0.0.2,127.0.0.9", "-c", "import mpjpy; mpjpy.world()", env=remote)
    assert job.returncode != 0
    assert "refused by the stand-in" in job.stderr


def test_a_module_runs_on_more_ranks_than_cores_as_one_mpi_job(tmp_path):
    (tmp_path / "program.py").write_text(
        "import mpjpy, sys\nprint([__name__, sys.argv[1:], mpjpy.world().allreduce(1)])"
    )
    job = run("-n", 3, "--label", "-m", "program", "-n", "1", cwd=tmp_path)
    assert by_rank(job.stdout) == {rank: ["__main__", ["-n", "1"], 3] for rank in range(3)}


def test_a_dry_run_starts_nothing_and_prints_a_command_that_works(tmp_path):
    code = "import os, sys; open(str(os.getpid()), 'w').write(ascii(sys.argv[1:]))"
    extra = "-prepend-rank" if len(launcher()) == 1 else "--bind-to none"
    job = run("--dry-run", "-n", 2, f"--launcher-args={extra}", "-c", code, *AWKWARD, cwd=tmp_path)
    assert launcher()[0] in job.stdout
    assert job.stdout.count(extra) == 1
    assert not list(tmp_path.iterdir())
    assert run_command(["sh", "-c", job.stdout], cwd=tmp_path).returncode == 0
    assert [file.read_text() for file in tmp_path.iterdir()] == [ascii(AWKWARD)] * 2


@pytest.mark.heavy
def test_labels_mark_whole_lines_of_both_streams():
    # Only one rank leaves a line open: if its exit is slow, that is shown as a prompt would be.
    code = RANK + "for n in range(3000): sys.stdout.write(f'{rank} {n}\\n')\n"
    code += "if int(rank): sys.stderr.write('first\\nlast')"
    job = run("-n", 2, "--label", "-c", code)
    expected = [f"[{rank}] {rank} {n}" for rank in range(2) for n in range(3000)]
    assert sorted(job.stdout.splitlines(), key=lambda line: line[:3]) == expected
    assert job.stderr == "[1] first\n[1] last\n"


@pytest.mark.parametrize(
    ("code", "status", "said"),
    [
        pytest.param(
            "import atexit; rank or atexit.register(os.mkdir, 'failed')\n"
            "while rank and not os.path.exists('failed'): time.sleep(0.01)\n"
            "sys.exit(rank + 1)",
            1,
            "",
            marks=pytest.mark.heavy,
        ),
        ("rank and sys.exit(3)\nfrom mpi4py import MPI", 3, ""),
        pytest.param(
            "from mpi4py import MPI\nrank and MPI.COMM_WORLD.Abort(5)\ntime.sleep(99)",
            5,
            "",
            marks=pytest.mark.heavy,
        ),
        ("print('so far'); rank and os.kill(os.getpid(), 9); time.sleep(99)", 137, "rank 1 on"),
    ],
    ids=["the first of two", "before MPI_Init", "abort", "killed"],
)
def test_a_failed_rank_ends_the_job_with_its_status(code, status, said, tmp_path):
    job = run("-n", 2, "-c", RANK + code, timeout=30, cwd=tmp_path)
    assert job.returncode == status
    assert said in job.stderr
    assert ("so far" in job.stdout) == ("so far" in code)


@pytest.mark.heavy
def test_a_rank_that_fails_on_another_host_ends_the_job_with_its_status(remote):
    code = RANK + "rank and sys.exit(3)\ntime.sleep(99)"
    assert run("--hosts", "127.0.0.[2-3]", "-c", code, env=remote, timeout=30).returncode == 3


@pytest.mark.heavy
def test_ranks_of_other_hosts_that_never_start_mpi_fail_only_a_job_that_does(remote):
    hosts = ["--hosts", "127.0.0.[2-3]:2", "-c"]
    assert run(*hosts, RANK + "time.sleep(rank / 4)", env=remote).returncode == 0
    code = RANK + "rank == 3 and sys.exit(0)\ntime.sleep(0.5)\nfrom mpi4py import MPI"
    assert run(*hosts, code, env=remote).returncode != 0


@pytest.mark.parametrize(
    "ending", ["SIGINT", *(pytest.param(s, marks=pytest.mark.heavy) for s in ("SIGHUP", "SIGTERM"))]
)
def test_each_signal_reaches_every_ranks_handler_once(ending):
    names = ["SIGUSR1", "SIGUSR2", ending]
    with started("-n", 2, "-c", LISTENER, *names) as job:
        read_lines(job, 2)
        for name in names:
            job.send_signal(getattr(signal, name))
            assert read_lines(job, 2) == [name, name]
        assert (job.stdout.read(), job.wait()) == ("", 0)


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_signal_without_a_handler_leaves_no_rank(ending, status, tmp_path_factory):
    env = {"TMPDIR": str(tmp_path_factory.mktemp("k"))}
    with started("-n", 2, "-c", LISTENER, env=env) as job:
        pids = read_lines(job, 2)
        job.send_signal(ending)
        assert job.wait() == status
        wait_for_end(pids)


def test_ctrl_z_stops_the_ranks_until_the_job_is_continued():
    with started("-n", 2, "-c", LISTENER, "SIGINT") as job:
        pids = read_lines(job, 2)
        job.send_signal(signal.SIGTSTP)
        for pid in [job.pid, *pids]:
            while state_of(pid) != "T":
                os.sched_yield()
        job.send_signal(signal.SIGCONT)
        job.send_signal(signal.SIGINT)
        assert (read_lines(job, 2), job.wait()) == (["SIGINT"] * 2, 0)


@pytest.mark.heavy
def test_signals_reach_other_hosts(remote):
    with started("--hosts", "127.0.0.[2-3]", "-c", LISTENER, "SIGUSR1", env=remote) as job:
        pids = read_lines(job, 2)
        job.send_signal(signal.SIGUSR1)
        assert read_lines(job, 2) == ["SIGUSR1"] * 2
        job.send_signal(signal.SIGHUP)
        assert job.wait() == 129
        wait_for_end(pids)


@pytest.mark.heavy
def test_a_second_interrupt_ends_ranks_that_ignore_the_first():
    code = LISTENER.replace("sys.exit(0)", "pass")
    with started("-n", 2, "-c", code, "SIGINT", "SIGTERM") as job:
        pids = read_lines(job, 2)
        job.send_signal(signal.SIGINT)
        assert read_lines(job, 2) == ["SIGINT"] * 2
        job.send_signal(signal.SIGINT)
        assert job.wait() == 130
        wait_for_end(pids)


def test_rank_0_prompts_and_reads_from_the_terminal():
    keyboard, terminal = pty.openpty()
    code = "import sys; sys.exit(len(input('name? ')))"
    with started("-n", 1, "-c", code, stdin=terminal, stdout=terminal) as job:
        assert os.read(keyboard, 6) == b"name? "
        os.write(keyboard, b"ada\n")
        assert job.wait() == 3
    os.close(keyboard)
    os.close(terminal)


BRIDGED = """
import os, mpjpy
comm, key = mpjpy.world(), os.environ["MPJPY_BRIDGE_KEY_FILE"]
print([comm.allgather(os.environ["MPJPY_BRIDGE_JOB"]), comm.rank, key])
"""


def test_bridged_jobs_form_one_world_with_a_key_that_lasts_for_the_run():
    job = run("--label", "--job", "-n", 1, "--job", "-n", 2, "-c", BRIDGED)
    assert job.returncode == 0, job.stderr
    key = by_rank(job.stdout)[0][2]
    assert by_rank(job.stdout) == {rank: [["0/2", "1/2", "1/2"], rank, key] for rank in range(3)}
    assert not Path(key).parent.exists()


@pytest.mark.heavy
def test_a_bridged_job_on_another_host_uses_the_given_key(tmp_path, remote):
    run_command([*RUN[:-1], "keygen", key := tmp_path / "key"])
    words = ["--label", "-n", 1, "--job", "--job", "--hosts", "127.0.0.2", "-c", BRIDGED]
    job = run(*words, env={**remote, "MPJPY_BRIDGE_KEY_FILE": "key"}, cwd=tmp_path)
    assert by_rank(job.stdout) == {rank: [["0/2", "1/2"], rank, str(key)] for rank in range(2)}
    assert key.exists()


@pytest.mark.slow
def test_a_bridged_job_that_fails_ends_the_others(tmp_path):
    code = """
import glob, os, sys, time
if os.environ["MPJPY_BRIDGE_JOB"] == "0/2":
    open(str(os.getpid()), "w").close()
    time.sleep(99)
while len(glob.glob("*")) < 2:
    time.sleep(0.01)
sys.exit(7)
"""
    job = run("--job", "-n", 2, "--job", "-n", 1, "-c", code, cwd=tmp_path, timeout=30)
    assert job.returncode == 7
    assert "job 1 failed" in job.stderr
    wait_for_end(os.listdir(tmp_path))
