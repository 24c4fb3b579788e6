"""Finds the launcher of the MPI that mpi4py loads, and gives it the options that it needs."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from mpjpy import settings
from mpjpy_launch.library import Library, SetupError

# Debian installs both MPIs side by side, under the longer names.
_NAMES = ("mpiexec", "mpiexec.mpich", "mpiexec.openmpi", "mpiexec.hydra", "mpirun")
_SECONDS = 20
# What describes this host or this login, and what Open MPI sends or sets by itself.
_STAYS_HERE = re.compile(
    r"_|HOME|HOST|HOSTNAME|USER|LOGNAME|MAIL|SHELL|SHLVL|PWD|OLDPWD|TMP|TEMP|TMPDIR|DISPLAY"
    r"|XAUTHORITY|LS_COLORS|PS\d|(SSH|XDG|DBUS|KRB5|SLURM|PBS|LSB|OMPI|PMIX|PRTE).*"
)


@dataclass(frozen=True)
class Launcher:
    path: str
    vendor: str
    version: str

    @classmethod
    def at(cls, path: str) -> "Launcher":
        """Ask the program what it is. The vendor is empty if it does not run."""
        try:
            answer = subprocess.run(
                [path, "--version"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired):
            return cls(path, "", "")
        text = answer.stdout
        if re.search(r"Open MPI|OpenRTE", text):
            vendor = "Open MPI"
        elif "HYDRA" in text:
            vendor = "MPICH"
        else:
            vendor = "Intel MPI" if "Intel" in text else "another MPI"
        number = re.search(r"\d+\.\d+(\.\d+)?", text)
        return cls(path, "" if answer.returncode else vendor, number[0] if number else "")

    @property
    def open_mpi(self) -> bool:
        return self.vendor == "Open MPI"

    def fits(self, library: Library) -> bool:
        """MPICH's relatives share a launch protocol; Open MPI's changes with its major version."""
        if library.open_mpi:
            return self.open_mpi and self.version.split(".")[0] == library.version.split(".")[0]
        if library.vendor == "MPICH" and self.vendor == "another MPI":
            return "CRAY" in library.description.upper()
        return bool(self.vendor) and not self.open_mpi

    def __str__(self) -> str:
        return f"{self.path} ({f'{self.vendor} {self.version}'.strip() or 'does not run'})"


def _candidates(library: Library, python: str) -> Iterator[str]:
    beside = [folder / "bin" for folder in Path(library.path).parents[1:3]]
    for folder in map(str, [*beside, Path(python).parent, *os.get_exec_path()]):
        for name in _NAMES:
            if path := shutil.which(name, path=folder):
                yield os.path.abspath(path)


def find_launcher(library: Library, python: str, chosen: str | None = None) -> Launcher:
    """Return the launcher of `library`, of the same version if there is one, or check `chosen`."""
    if chosen is not None:
        if not (path := shutil.which(chosen)):
            raise SetupError(f"found no launcher {chosen!r}", "give the path of an mpiexec")
        if not (launcher := Launcher.at(os.path.abspath(path))).fits(library):
            raise SetupError(
                f"{launcher} cannot start {library}, which mpi4py loads", "leave out --launcher"
            )
        return launcher
    seen: dict[str, Launcher] = {}
    for path in _candidates(library, python):
        if (real := os.path.realpath(path)) not in seen:
            seen[real] = launcher = Launcher.at(path)
            if launcher.fits(library) and launcher.version == library.version:
                return launcher
    for launcher in seen.values():
        if launcher.fits(library):
            return launcher
    others = f", only {', '.join(map(str, seen.values()))}" if seen else ""
    package = "openmpi-bin" if library.open_mpi else "mpich"
    raise SetupError(
        f"found no mpiexec of {library} beside its library or on the PATH{others}",
        f"add its bin folder to the PATH, or install it (`apt install {package}`)",
    )


def cores() -> int:
    """Return how many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def launcher_words(
    launcher: Launcher,
    ranks: int,
    placed: Mapping[str, int],
    *,
    sharing: bool,
    environment: Mapping[str, str],
    extra: Sequence[str],
) -> list[str]:
    """Return the words before the program. `sharing` says that ranks may have to share cores."""
    words = [launcher.path]
    hosts = ",".join(f"{name}:{count}" for name, count in placed.items())
    if launcher.open_mpi:
        given = " ".join([*extra, *(name for name in environment if "_MCA_" in name)])
        if os.geteuid() == 0:
            words += ["--allow-run-as-root"]
        if "oversubscribe" not in given.lower():
            words += ["--oversubscribe"]
        # Jobs or containers on one machine would each bind to its first cores.
        if sharing and not re.search(r"-bind-to|binding_policy|rankfile|(?i:pe=)", given):
            words += ["--bind-to", "none"]
        if sharing and "mpi_yield_when_idle" not in given:
            words += ["--mca", "mpi_yield_when_idle", "1"]
        if hosts:
            words += ["--host", hosts]
            # MPICH sends the environment to other hosts unasked.
            for name in sorted(environment):
                if name.isidentifier() and not _STAYS_HERE.fullmatch(name):
                    words += ["-x", name]
    elif hosts:
        words += ["-hosts", hosts]
    return [*words, *extra, "-n", str(ranks)]


def library_settings(library: Library, hosts: int) -> dict[str, str]:
    """Return the variables that the library needs, unless the user has set them."""
    # MPICH's default, UCX, can hang over TCP in a receive from any source.
    has_both = re.search(r"Device:\s*ch4:ucx\W+ofi", library.description)
    over_tcp = hosts > 1 and not any(Path("/sys/class/infiniband").glob("*"))
    if has_both and over_tcp and "MPIR_CVAR_CH4_NETMOD" not in os.environ:
        return {"MPIR_CVAR_CH4_NETMOD": "ofi"}
    return {}


def started_alone() -> bool:
    """Tell whether this process was started without a launcher."""
    mpi = sys.modules.get("mpi4py.MPI")
    alone = mpi is None or not mpi.Is_initialized() or mpi.COMM_WORLD.size == 1
    return alone and not settings.under_launcher()


def relaunch(ranks: int, argv: Sequence[str]) -> NoReturn:
    """Replace this process by `mpjpy *argv` on `ranks` ranks."""
    if (mpi := sys.modules.get("mpi4py.MPI")) and mpi.Is_initialized():
        mpi.Finalize()
    tool = ["-m", "mpjpy_launch"]
    # os.environ, unlike the C environment, lacks what MPI_Init added for this one-rank job.
    os.execve(
        sys.executable, [sys.executable, *tool, "run", "-n", str(ranks), *tool, *argv], os.environ
    )
