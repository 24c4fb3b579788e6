"""These tests need a Slurm, so they run only when named, by `make test-slurm`."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from jobs import launcher, run_command
from system import require

collect_ignore_glob = ["test_*.py"]

ROOT = Path(__file__).parents[2]


class Cluster:
    """The login host of cluster.sh. This Python's `mpjpy` is first on its PATH."""

    def __init__(self, process, folder):
        self.folder = folder
        self.plugin = "pmi2" if len(launcher()) == 1 else "pmix"
        """The `--mpi=` for this Python's MPI."""
        self.entry = [
            *("nsenter", "--target", process, "--net", "--ipc", "--uts", "--mount"),
            *(f"--pid=/proc/{process}/ns/pid_for_children", "env", f"--chdir={ROOT}"),
            *("SLURM_CONF=/run/slurm/slurm.conf", "TMPDIR=/run/tmp"),
            f"PATH={Path(sys.executable).parent}:{os.environ['PATH']}",
        ]

    def run(self, line, *words, env=None):
        """Run `line`, which is split at its spaces, followed by `words`."""
        return run_command([*self.entry, *line.split(), *words], env=env, timeout=90)

    def submit(self, options, *words, env=None):
        """Give sbatch a job, and return its number and the file of its output."""
        pattern = self.folder / "%j.out"
        job = self.run(f"sbatch --parsable {options}", "--output", pattern, *words, env=env)
        assert job.returncode == 0, job.stderr
        return job.stdout.strip(), self.folder / f"{job.stdout.strip()}.out"

    def status(self, number):
        """Wait for a job to end. `sbatch --wait` would look only after 2, 10 and 42 s."""
        while self.run(f"squeue --noheader --jobs {number}").stdout:
            time.sleep(0.3)
        return int(re.search(r" ExitCode=(\d+)", self.run(f"scontrol show job {number}").stdout)[1])

    def batch(self, options, *words, env=None):
        """Return the output of a batch job, which must succeed."""
        number, output = self.submit(options, *words, env=env)
        assert self.status(number) == 0, output.read_text()
        return output.read_text()


@contextlib.contextmanager
def started(folder, **variables):
    # No package can grant this, so even CI skips without it.
    if os.geteuid() or subprocess.run(["unshare", "--net", "true"], timeout=60).returncode:
        pytest.skip("needs root, with the right to make namespaces")
    require(shutil.which("ip"), "iproute2")
    require((ROOT / "build/slurm").is_dir(), "slurm-wlm, as `make build/slurm` unpacks it")
    with subprocess.Popen(
        [ROOT / "tests/slurm/cluster.sh", "sh", "-c", "echo ready; exec cat"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, **variables},
    ) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield Cluster(process.pid, folder)
        finally:
            process.kill()


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    with started(tmp_path_factory.mktemp("slurm")) as cluster:
        yield cluster


@pytest.fixture
def slurm(shared_cluster):
    """Two nodes of 4 CPUs, whose tasks may use any core of this machine."""
    yield shared_cluster
    shared_cluster.run("scancel --me")


@pytest.fixture
def confining_slurm(tmp_path):
    """Two nodes with the CPUs of this machine, which bind each step to those that it was given."""
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs 2 cores")
    with started(tmp_path, CONFINE="1") as cluster:
        yield cluster
