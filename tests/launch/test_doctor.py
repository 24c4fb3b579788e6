import os
import platform
import re
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from jobs import launcher, run_command
from mpjpy.kernels import simd_level
from system import require

pytestmark = pytest.mark.job

# Starts a command under a seccomp filter that answers one system call with EPERM.
FORBIDDING = """
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, int(sys.argv[1])), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl, long = ctypes.CDLL(None).prctl, ctypes.c_ulong
assert prctl(38, long(1), long(0), long(0), long(0)) == 0
assert prctl(22, long(2), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""


def doctor(*words, python=sys.executable, prefix=(), **options):
    job = run_command([*prefix, python, "-m", "mpjpy_launch", "doctor", *words], **options)
    assert "Traceback" not in job.stderr, job.stderr
    findings = re.findall(r"^(\w+) {2,}(.{14}) (.*(?:\n .*)*)", job.stdout, re.MULTILINE)
    return job.returncode, {name.strip(): (verdict, text) for verdict, name, text in findings}


@pytest.fixture
def foreign_launcher(tmp_path):
    """A folder with an mpiexec that introduces itself as the other MPI's."""
    ours_is_mpich = len(launcher()) == 1
    answer = "mpiexec (OpenRTE) 4.1.4" if ours_is_mpich else "HYDRA build details: Version: 4.0.2"
    (tmp_path / "mpiexec").write_text(f"#!/bin/sh\necho '{answer}'\n")
    (tmp_path / "mpiexec").chmod(0o755)
    return tmp_path


@pytest.fixture
def container():
    """The words that start a command without process_vm_readv, as Docker can.

    There are none where that is no trap: only MPICH 5 relies on the call.
    """
    call = {"x86_64": 310, "aarch64": 270}.get(platform.machine())
    version = run_command([launcher()[0], "--version"]).stdout
    if not (sys.platform == "linux" and call and re.search(r"(?s)HYDRA.*Version:\s*5", version)):
        return []
    return [sys.executable, "-c", FORBIDDING, call]


def test_after_an_error_of_mpis_no_call_returns_an_unfilled_array(container, tmp_path):
    if not container:
        pytest.skip("needs MPICH 5, on Linux for x86-64 or ARM64")
    (tmp_path / "job.py").write_text("""
import time, numpy, mpjpy
comm = mpjpy.world()
comm.isend(numpy.ones(1 << 21), 1 - comm.rank, copy=False)
request = comm.irecv(1 - comm.rank)
time.sleep(0.2)
for _ in range(3):
    try:
        print("returned", request.wait(30).sum(), flush=True)
    except Exception as error:
        print(error, flush=True)
""")
    command = [*container, *launcher(), "-n", 2, sys.executable, tmp_path / "job.py"]
    job = run_command(command, env={"MPIR_CVAR_CH4_CMA_ENABLE": "1"})
    assert job.returncode == 1
    assert job.stdout.count("process_vm_readv failed") >= 3
    assert "returned" not in job.stdout


@pytest.mark.heavy
def test_a_job_that_fails_in_process_vm_readv_gets_the_cure(container):
    if not container:
        pytest.skip("needs MPICH 5, on Linux for x86-64 or ARM64")
    status, found = doctor(prefix=container, env={"MPIR_CVAR_CH4_CMA_ENABLE": "1"})
    assert (status, found["2-rank job"][0]) == (1, "FAULT")
    assert "set MPIR_CVAR_CH4_CMA_ENABLE=0" in found["2-rank job"][1]


def test_it_reports_every_subject_and_passes_over_the_wrong_launcher(foreign_launcher, container):
    path = f"{foreign_launcher}:{Path(launcher()[0]).parent}:/usr/bin:/bin"
    env = {"PATH": path, "MPI4PY_RC_THREAD_LEVEL": "multiple"}
    status, found = doctor(prefix=container, env=env, cwd=foreign_launcher)
    assert status == 0, found
    assert ("MPICH" if len(launcher()) == 1 else "Open MPI") in found["MPI library"][1]
    assert launcher()[0] in found["launcher"][1]
    assert found["PATH"][0] == "warning"
    assert str(foreign_launcher) in found["PATH"][1]
    assert found["thread level"] == ("ok", "MPI_THREAD_MULTIPLE")
    assert simd_level() in found["SIMD level"][1]
    assert "MiB free" in found["/dev/shm"][1]
    assert found["2-rank job"][0] == found["checkpoint"][0] == "ok"
    assert [file.name for file in foreign_launcher.iterdir()] == ["mpiexec"]
    if container:
        assert found["large messages"][0] == "warning"
        assert "MPIR_CVAR_CH4_CMA_ENABLE=0" in found["large messages"][1]


def test_run_refuses_the_wrong_launcher(foreign_launcher):
    words = ["run", "--launcher", foreign_launcher / "mpiexec", "-c", "0"]
    job = run_command([sys.executable, "-m", "mpjpy_launch", *words])
    assert job.returncode == 1
    assert "cannot start" in job.stderr


def test_without_an_mpi_library_it_says_what_to_install(tmp_path):
    if not list(Path(sysconfig.get_path("platlib")).glob("mpi4py/_mpiabi.py")):
        pytest.skip("this mpi4py is linked to one MPI")
    status, found = doctor(env={"MPI4PY_LIBMPI": str(tmp_path)})
    assert (status, found["MPI library"][0], found["2-rank job"][0]) == (1, "FAULT", "skipped")
    assert "pip install mpich" in found["MPI library"][1]


def test_without_mpi4py_it_says_what_to_install(tmp_path):
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    for entry in Path(sysconfig.get_path("platlib")).iterdir():
        if not entry.name.startswith("mpi4py"):
            (packages / entry.name).symlink_to(entry)
    status, found = doctor(python=tmp_path / "bin/python")
    assert (status, found["MPI library"][0], found["SIMD level"][0]) == (1, "FAULT", "ok")
    assert "pip install mpi4py" in found["MPI library"][1]


@pytest.mark.heavy
def test_a_job_that_hangs_is_ended_and_reported(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys, time\nif sys.orig_argv[1].endswith('rank/__main__.py'): time.sleep(600)"
    )
    search_path = os.pathsep.join(filter(None, [str(tmp_path), os.getenv("PYTHONPATH")]))
    status, found = doctor("--timeout", "1", env={"PYTHONPATH": search_path})
    assert (status, found["2-rank job"][0]) == (1, "FAULT")
    assert re.search(r"(?s)did not end in 1 s.*cure: ", found["2-rank job"][1])


@pytest.mark.heavy
def test_a_low_thread_level_and_portable_loops_are_warnings():
    status, found = doctor(env={"MPI4PY_RC_THREAD_LEVEL": "funneled", "MPJPY_SIMD": "0"})
    assert (status, found["thread level"][0], found["SIMD level"][0]) == (0, "warning", "warning")
    assert "FUNNELED" in found["thread level"][1]


@pytest.mark.heavy
def test_a_tiny_dev_shm_is_a_fault():
    private = ["unshare", "--map-root-user", "--mount"]
    require(run_command([*private, "true"]).returncode == 0, "util-linux, with user namespaces")
    mount = 'mount -t tmpfs -o size=1m tmpfs /dev/shm && exec "$@"'
    status, found = doctor("--timeout", "3", prefix=[*private, "sh", "-c", mount, "sh"])
    assert (status, found["/dev/shm"][0]) == (1, "FAULT")
    assert "--shm-size" in found["/dev/shm"][1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "outcome", "cause"),
    [("size=16k", (1, "FAULT"), "No space left"), ("ro", (0, "warning"), "Read-only file system")],
)
def test_a_folder_that_cannot_take_a_checkpoint_is_named(tmp_path, options, outcome, cause):
    private = ["unshare", "--map-root-user", "--mount"]
    if run_command([*private, "true"]).returncode:
        pytest.skip("needs the right to make namespaces")
    mount = f'mount -t tmpfs -o {options} tmpfs {tmp_path} && cd {tmp_path} && exec "$@"'
    status, found = doctor(prefix=[*private, "sh", "-c", mount, "sh"])
    assert ((status, found["checkpoint"][0]), found["2-rank job"][0]) == (outcome, "ok")
    assert cause in found["checkpoint"][1]
