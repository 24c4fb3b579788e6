"""Tries a job of two ranks, and tells from its output what went wrong."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from mpjpy_launch.doctor.findings import FAULT, OK, WARNING, Finding
from mpjpy_launch.run import slurm
from mpjpy_launch.run.machine import CMA_VARIABLE

_MARK = "mpjpy-doctor:"
_TRIAL = f"""
import json, numpy, mpjpy
from mpi4py import MPI
comm = mpjpy.world()
other = (comm.rank + 1) % comm.size
mine, theirs = (numpy.arange(500_000.0) + rank for rank in (comm.rank, other))
# A large array goes through MPI as it is, and a strided one through the window.
got = [comm.sendrecv(mine[::step], other) for step in (1, 2)]
right = all(comm.allgather(all(map(numpy.array_equal, got, [theirs, theirs[::2]]))))
levels = ["SINGLE", "FUNNELED", "SERIALIZED", "MULTIPLE"]
level = next(name for name in levels if MPI.Query_thread() == getattr(MPI, "THREAD_" + name))
if comm.rank == 0:
    print("{_MARK}", json.dumps(dict(size=comm.size, right=right, level=level)))
"""
# Tried in order on what a failed trial printed.
_CURES = {
    ("process_vm_readv",): (
        f"ranks may not read each other's memory here, as in many containers; set {CMA_VARIABLE}=0"
    ),
    ("gethostbyname", "getaddrinfo", "unable to get host address"): (
        "this machine's own name does not resolve; add it to /etc/hosts"
    ),
    ("no space left", "bus error"): "free or enlarge /dev/shm and the temporary folder",
    ("ucx", "ofi_", "libfabric", "netmod"): (
        "MPI cannot use the network that it chose; correct or unset the variables UCX_*, FI_* and "
        "MPIR_CVAR_CH4_NETMOD, or try UCX_TLS=self,sm,tcp and FI_PROVIDER=tcp"
    ),
}


def try_job(timeout: float) -> Iterator[Finding]:
    """Yield how the job went, and the thread level that it got."""
    return _try("2-rank job", [sys.executable, "-m", "mpjpy_launch", "run", "-n", "2"], timeout)


def try_srun(plugin: str, nodes: Sequence[str], timeout: float) -> Finding:
    """Return how the job went as a step on one or two nodes of this allocation."""
    unset = [f"--unset={name}" for name in slurm.misleading_variables(one_node=False)]
    place = [f"--nodes={len(nodes)}", f"--nodelist={','.join(nodes)}", "--overlap", "--overcommit"]
    srun = ["srun", f"--mpi={plugin}", "--ntasks=2", "--kill-on-bad-exit", *place]
    return next(_try("srun job", ["env", *unset, *srun, sys.executable], timeout))


def _try(subject: str, starter: Sequence[str], timeout: float) -> Iterator[Finding]:
    status, output = _run_trial(starter, timeout)
    reports = [line.partition(_MARK)[2] for line in output.splitlines() if _MARK in line]
    if status != 0 or not reports:
        ending = f"did not end in {timeout:g} s" if status is None else f"had status {status}"
        lines = [line for line in output.splitlines() if line.strip("-= ")]
        shown = lines if len(lines) <= 12 else [*lines[:8], "...", *lines[-3:]]
        yield Finding(FAULT, subject, "\n| ".join([ending, *shown]), _cure(status, output))
        return
    report: dict[str, Any] = json.loads(reports[0])
    if report["size"] != 2:
        cure = "the launcher does not speak this library's protocol; install both from one package"
        yield Finding(FAULT, subject, "each rank ran alone", cure)
    elif not report["right"]:
        cure = "try MPJPY_WINDOW=0, then MPJPY_SIMD=0, and report which of them helps"
        yield Finding(FAULT, subject, "delivered wrong values", cure)
    else:
        yield Finding(OK, subject, "started, exchanged arrays and ended")
    level = f"MPI_THREAD_{report['level']}"
    if report["level"] == "MULTIPLE":
        yield Finding(OK, "thread level", level)
    else:
        yield Finding(
            WARNING,
            "thread level",
            f"{level}: threads cannot call MPI at the same time",
            "unset MPI4PY_RC_THREAD_LEVEL and MPI4PY_RC_THREADS, or use an MPI built with threads",
        )


def _run_trial(starter: Sequence[str], timeout: float) -> tuple[int | None, str]:
    with subprocess.Popen(
        [*starter, "-c", _TRIAL],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        env={name: text for name, text in os.environ.items() if "MPJPY_BRIDGE" not in name},
    ) as trial:
        try:
            output = trial.communicate(timeout=timeout)[0]
            return trial.returncode, output
        except subprocess.TimeoutExpired:
            # The second one forces the end.
            trial.send_signal(signal.SIGTERM)
            try:
                return None, trial.communicate(timeout=2)[0]
            except subprocess.TimeoutExpired:
                trial.send_signal(signal.SIGINT)
                return None, trial.communicate()[0]


def _cure(status: int | None, output: str) -> str:
    for signs, cure in _CURES.items():
        if any(sign in output.lower() for sign in signs):
            return cure
    prefixes = ("OMPI_", "PRTE_", "PMIX_", "HYDRA_", "MPIR_", "MPICH_", "UCX_", "FI_", "MPI4PY_")
    if names := sorted(name for name in os.environ if name.startswith(prefixes)):
        return f"try without these variables, which steer MPI: {', '.join(names)}"
    if status is None:
        return "let a firewall or VPN pass this machine's traffic to itself, or raise --timeout"
    return "reinstall the MPI library and mpi4py, if the lines above name no other cause"
