"""Checks that MPI can join the ranks that the launcher has started. This starts no MPI."""

import os
import sys

import mpjpy_system
from mpjpy import settings
from mpjpy.errors import LaunchError
from mpjpy_mpi.children import descends_from_rank
from mpjpy_mpi.initializing import library_version

# Each launcher's variable, and its value in a job of one rank. A launcher that can run inside
# another comes first, since its ranks inherit the outer launcher's variables.
_LAUNCHERS = {
    "OMPI_COMM_WORLD_SIZE": ("Open MPI's launcher", 1),
    "MV2_COMM_WORLD_SIZE": ("MVAPICH's launcher", 1),
    "FLUX_JOB_SIZE": ("flux", 1),
    "PMI_SIZE": ("MPICH's launcher", 1),
    "JSM_NAMESPACE_SIZE": ("jsrun", 1),
    "PALS_RANKID": ("Cray's mpiexec", 0),
    "ALPS_APP_PE": ("aprun", 0),
    "SLURM_STEP_NUM_TASKS": ("srun", 1),
    "PMIX_RANK": ("a PMIx launcher", 0),
}


def check_before_start() -> None:
    """Raise LaunchError where MPI itself would abort: an MPICH without PMIx, under PMIx.

    Under srun, also set what `mpjpy run` would have, unless the user has.
    """
    if "SLURM_STEP_ID" in os.environ and "mpi4py.MPI" not in sys.modules:
        _prepare_for_srun()
    under_pmix = "PMIX_RANK" in os.environ or "OMPI_COMM_WORLD_SIZE" in os.environ
    if under_pmix and "PMI_FD" not in os.environ and "mpi4py.MPI" not in sys.modules:
        version = library_version().lower()
        if version.startswith("mpich") and "pmix" not in version:
            check_lone_rank("MPICH")


def _prepare_for_srun() -> None:
    # Slurm's PMIx offers munge first, and a library that lacks it prints an error on every rank.
    offered = os.environ.get("PMIX_SECURITY_MODE", "").split(",")
    if os.environ.get("PMIX_NAMESPACE", "").startswith("slurm.") and "native" in offered:
        os.environ.setdefault("PMIX_MCA_psec", "native")
    if "PMI_JOBID" in os.environ and os.environ.get("SLURM_STEP_NUM_NODES", "1") != "1":
        os.environ.update(mpjpy_system.network_settings(library_version()))


def check_lone_rank(vendor: str) -> None:
    """Raise LaunchError if a launcher started several ranks, which `vendor` cannot join."""
    if started := _launcher_of_several():
        launcher, count = started
        raise LaunchError(
            f"{launcher} started {count} ranks, but mpi4py has loaded {vendor}, which cannot join "
            f"them; {_cure(launcher, vendor)}"
        )


def missing_mpi(cause: Exception) -> Exception:
    """Return the error for an mpi4py that does not load: ImportError if this can run alone."""
    reason = str(cause).partition("\n")[0]
    if not (settings.under_launcher() or _launcher_of_several()):
        return ImportError(f"mpi4py cannot start MPI: {reason}", name="mpi4py")
    return LaunchError(
        f"a launcher started this process, but mpi4py cannot start MPI ({reason}); load your "
        "cluster's MPI module on every node, or `pip install mpich`. `mpjpy doctor` says more"
    )


def _launcher_of_several() -> tuple[str, str] | None:
    """Return the launcher that started this process among others, and their number in words."""
    if descends_from_rank() or _in_slurm_terminal():
        return None
    for variable, (launcher, alone) in _LAUNCHERS.items():
        value = os.environ.get(variable, "")
        # srun --mpi=pmi2 sets PMI_SIZE as MPICH's launcher does, and PMI_JOBID too.
        by_srun = variable == "PMI_SIZE" and {"PMI_JOBID", "SLURM_STEP_ID"} <= os.environ.keys()
        if value.isdecimal() and not by_srun:
            return (launcher, value if alone else "several") if int(value) > alone else None
    return None


def _in_slurm_terminal() -> bool:
    """Tell whether this was started from the one shell of `srun -n 4 --pty bash`."""
    return "SLURM_PTY_PORT" in os.environ and os.environ.get("SLURM_TASK_PID") != str(os.getpid())


def _cure(launcher: str, vendor: str) -> str:
    pmix = vendor == "Open MPI"
    if launcher == "srun":
        return (
            f"use `srun --mpi={'pmix' if pmix else 'pmi2'}`, or `mpjpy run` in place of srun. For "
            "tasks that are meant to run alone, put `env -u SLURM_STEP_NUM_TASKS` before python"
        )
    if launcher == "flux":
        return f"use `flux run -o pmi={'pmix' if pmix else 'simple'}`"
    return f"use the mpiexec that belongs to {vendor}, which `mpjpy run` finds by itself"
