"""`mpjpy doctor`: what this machine has, what is wrong with it, and the cure."""

import argparse
import importlib.metadata
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpjpy import LaunchError, settings
from mpjpy.kernels import simd_level
from mpjpy_launch.launcher import Launcher, cores, find_launcher
from mpjpy_launch.library import Library, SetupError, find_library

_OK, _WARNING, _FAULT = "ok", "warning", "FAULT"
_MIB = 1 << 20
_SHM_NEEDED, _SHM_AMPLE = 8 * _MIB, 60 * _MIB
_MARK = "mpjpy-doctor:"
_TRIAL = f"""
import json, numpy, mpjpy
from mpi4py import MPI
comm = mpjpy.world()
field = numpy.arange(100_000.0)[::2]
other = (comm.rank + 1) % comm.size
right = all(comm.allgather(bool((comm.sendrecv(field + comm.rank, other) == field + other).all())))
levels = ["SINGLE", "FUNNELED", "SERIALIZED", "MULTIPLE"]
level = next(name for name in levels if MPI.Query_thread() == getattr(MPI, "THREAD_" + name))
if comm.rank == 0:
    print("{_MARK}", json.dumps(dict(size=comm.size, right=right, level=level)))
"""
# Tried in order on what a failed trial printed.
_CURES = {
    ("gethostbyname", "getaddrinfo", "unable to get host address"): (
        "this machine's own name does not resolve; add it to /etc/hosts"
    ),
    ("no space left", "bus error"): "free or enlarge /dev/shm and the temporary folder",
    ("ucx", "ofi_", "libfabric", "netmod"): (
        "MPI cannot use the network that it chose; correct or unset the variables UCX_*, FI_* and "
        "MPIR_CVAR_CH4_NETMOD, or try UCX_TLS=self,sm,tcp and FI_PROVIDER=tcp"
    ),
}


@dataclass(frozen=True)
class Finding:
    verdict: str
    subject: str
    text: str
    cure: str = ""

    def __str__(self) -> str:
        indent = " " * 24
        lines = [f"{self.verdict:9}{self.subject:15}" + self.text.replace("\n", f"\n{indent}")]
        if self.cure:
            lines.append(f"{indent}cure: {self.cure}")
        return "\n".join(lines)


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) <= 1e6:
        raise argparse.ArgumentTypeError(f"expected seconds, above 0 and to 1000000, not {text!r}")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `mpjpy doctor`."""
    parser.epilog = textwrap.dedent("""\
        It reports the MPI library, its launcher, whether they match, /dev/shm and the SIMD level,
        and tries a 2-rank job, which gives the thread level. The status is 1 if there is a fault.

        examples:
          mpjpy doctor
          other/bin/python -m mpjpy_launch doctor --timeout 120""")
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=30.0,
        metavar="SECONDS",
        help="how long the trial job may take (default: 30)",
    )


def run(options: argparse.Namespace) -> int:
    """Print each finding as it is made, and return 1 if one is a fault."""
    if settings.under_launcher():
        raise LaunchError("this is a rank already; start `mpjpy doctor` without mpiexec or srun")
    verdicts = []
    for finding in _examine(options.timeout):
        print(finding, flush=True)
        verdicts.append(finding.verdict)
    faults, warnings = verdicts.count(_FAULT), verdicts.count(_WARNING)
    print(f"\nFaults: {faults}. Warnings: {warnings}." if faults or warnings else "\nAll is well.")
    return int(faults > 0)


def _examine(timeout: float) -> Iterator[Finding]:
    version = importlib.metadata.version("mpjpy")
    python = f"Python {platform.python_version()} ({sys.executable})"
    yield Finding(_OK, "mpjpy", f"{version} on {python}, {cores()} cores")
    yield _simd()
    yield _shared_memory(Path("/dev/shm"))
    subject = "MPI library"
    try:
        library = find_library(sys.executable)
        where = f" ({library.path})" if library.path else ""
        yield Finding(_OK, subject, f"{library}{where}, through mpi4py {library.mpi4py}")
        subject = "launcher"
        launcher = find_launcher(library, sys.executable)
    except SetupError as error:
        yield Finding(_FAULT, subject, error.fault, error.cure)
        yield Finding("skipped", "2-rank job", "and the thread level, until that is cured")
        return
    yield _match(library, launcher)
    yield from _path(library, launcher)
    yield from _trial(timeout)


def _simd() -> Finding:
    if not settings.SIMD:
        return Finding(_WARNING, "SIMD level", f"{simd_level()}, by MPJPY_SIMD", "unset MPJPY_SIMD")
    return Finding(_OK, "SIMD level", simd_level())


def _shared_memory(folder: Path) -> Finding:
    subject = str(folder)
    if not folder.is_dir() and sys.platform != "linux":
        return Finding(_OK, subject, "this system has none, and needs none")
    if not os.access(folder, os.W_OK):
        cure = f"mount -t tmpfs -o mode=1777 tmpfs {folder}"
        return Finding(_FAULT, subject, "is missing or cannot be written", cure)
    total, _, free = shutil.disk_usage(folder)
    text = f"{free // _MIB} MiB free of {total // _MIB} MiB"
    cure = f"delete what dead jobs left in {folder}, or enlarge it (`docker run --shm-size=1g`)"
    if total and free < _SHM_NEEDED:
        return Finding(_FAULT, subject, f"{text}: MPI may fail or crash", cure)
    if total and free < _SHM_AMPLE:
        return Finding(_WARNING, subject, f"{text}: too little for more than a few ranks", cure)
    if not settings.WINDOW:
        return Finding(_WARNING, subject, f"{text}, but the window is off", "unset MPJPY_WINDOW")
    return Finding(_OK, subject, text)


def _match(library: Library, launcher: Launcher) -> Finding:
    if launcher.vendor == library.vendor and launcher.version != library.version:
        cure = f"if jobs fail, put the bin folder of {library} on the PATH"
        return Finding(_WARNING, "launcher", f"{launcher} is of another release", cure)
    return Finding(_OK, "launcher", f"{launcher} matches the library")


def _path(library: Library, launcher: Launcher) -> Iterator[Finding]:
    """`mpjpy run` does not need these, but the user's own commands do."""
    for name in "mpiexec", "mpirun":
        if (path := shutil.which(name)) and not (first := Launcher.at(path)).fits(library):
            yield Finding(
                _WARNING,
                "PATH",
                f"`{name}` is {first}, which does not match the library",
                f"use `mpjpy run`, or {launcher.path}, or put its folder first on the PATH",
            )


def _trial(timeout: float) -> Iterator[Finding]:
    subject = "2-rank job"
    status, output = _run_trial(timeout)
    reports = [line.partition(_MARK)[2] for line in output.splitlines() if _MARK in line]
    if status != 0 or not reports:
        ending = f"did not end in {timeout:g} s" if status is None else f"had status {status}"
        lines = [line for line in output.splitlines() if line.strip("-= ")]
        shown = lines if len(lines) <= 12 else [*lines[:8], "...", *lines[-3:]]
        yield Finding(_FAULT, subject, "\n| ".join([ending, *shown]), _cure(status, output))
        return
    report: dict[str, Any] = json.loads(reports[0])
    if report["size"] != 2:
        cure = "the launcher does not speak this library's protocol; install both from one package"
        yield Finding(_FAULT, subject, "each rank ran alone", cure)
    elif not report["right"]:
        cure = "try MPJPY_WINDOW=0, then MPJPY_SIMD=0, and report which of them helps"
        yield Finding(_FAULT, subject, "delivered wrong values", cure)
    else:
        yield Finding(_OK, subject, "started, exchanged arrays and ended")
    level = f"MPI_THREAD_{report['level']}"
    if report["level"] == "MULTIPLE":
        yield Finding(_OK, "thread level", level)
    else:
        yield Finding(
            _WARNING,
            "thread level",
            f"{level}: threads cannot call MPI at the same time",
            "unset MPI4PY_RC_THREAD_LEVEL and MPI4PY_RC_THREADS, or use an MPI built with threads",
        )


def _run_trial(timeout: float) -> tuple[int | None, str]:
    with subprocess.Popen(
        [sys.executable, "-m", "mpjpy_launch", "run", "-n", "2", "-c", _TRIAL],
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
