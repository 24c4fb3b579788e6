"""The options that each MPI needs for a job, unless the user has chosen others."""

import math
import os
import re
from collections.abc import Mapping, Sequence

from mpjpy_launch.run import machine
from mpjpy_launch.run.launcher import Launcher

# Variables that describe this host or login, or that Open MPI forwards or sets by itself.
_NOT_FORWARDED = re.compile(
    r"_|HOME|HOST|HOSTNAME|USER|LOGNAME|MAIL|SHELL|SHLVL|PWD|OLDPWD|TMP|TEMP|TMPDIR|DISPLAY"
    r"|XAUTHORITY|LS_COLORS|PS\d|(SSH|XDG|DBUS|KRB5|SLURM|PBS|LSB|OMPI|PMIX|PRTE).*"
)
_BINDING_OPTION = re.compile(r"-bind-to|binding_policy|rankfile|cpu[-_](set|list)|(?i:pe(-list)?=)")
_HOSTS_OPTION = re.compile(r"--?(H|f|hosts?|hostlist|(default-)?hostfile|machine(file)?)(=.*)?")
_MAPPING_OPTION = re.compile(r"--?(N|rankfile|map-by|ppn|rr|perhost|n?per(node|socket))(=.*)?")
# Under these systems, Open MPI has only the slots that the job has asked for.
_BATCH_VARIABLES = {"SLURM_JOBID", "PBS_JOBID", "LSB_JOBID", "PE_HOSTFILE"}


def _given(extra: Sequence[str], environment: Mapping[str, str]) -> str:
    """Return what the user has told Open MPI, as one text to search."""
    return " ".join([*extra, *(name for name in environment if "_MCA_" in name)])


def user_places(extra: Sequence[str]) -> bool:
    """Tell whether the user's options for the launcher say which host a rank gets."""
    return any(_HOSTS_OPTION.fullmatch(word) or _MAPPING_OPTION.fullmatch(word) for word in extra)


def user_binds(words: Sequence[str], extra: Sequence[str], environment: Mapping[str, str]) -> bool:
    """Tell whether the user's options decide Open MPI's binding. `words` is the whole command."""
    given = _given(extra, environment)
    maps = "-map-by" in given and "oversubscribe" not in " ".join(words).lower()
    return maps or bool(_BINDING_OPTION.search(given))


def launcher_command(
    launcher: Launcher,
    ranks: int,
    placed: Mapping[str, int],
    *,
    names_hosts: bool,
    oversubscribed: bool,
    environment: Mapping[str, str],
    extra: Sequence[str],
) -> list[str]:
    """Return the launcher and its options, which come before the program.

    `names_hosts` says that the job has hosts, in `placed` or else in the user's options.
    `oversubscribed` says that this host has more ranks than cores.
    """
    words = [launcher.path]
    hosts = ",".join(f"{name}:{count}" for name, count in placed.items())
    if launcher.open_mpi:
        given = _given(extra, environment)
        if os.geteuid() == 0:
            words += ["--allow-run-as-root"]
        # Without it, Open MPI refuses more ranks than a host has whole cores or slots.
        has_slots = names_hosts or _BATCH_VARIABLES & environment.keys()
        fits = not has_slots and ranks <= machine.whole_cores()
        if not fits and "oversubscribe" not in given.lower():
            words += ["--oversubscribe"]
        if oversubscribed and not _BINDING_OPTION.search(given):
            words += ["--bind-to", "none"]
        if oversubscribed and "mpi_yield_when_idle" not in given:
            words += ["--mca", "mpi_yield_when_idle", "1"]
        if hosts:
            words += ["--host", hosts]
        if names_hosts:
            # By its own default, Open MPI 5 may put all ranks on the first node of an allocation.
            policies = (text for name, text in environment.items() if "mapping_policy" in name)
            maps = any(_MAPPING_OPTION.fullmatch(w) or "mapping_policy" in w for w in extra)
            if not (maps or any(text.partition(":")[0] for text in policies)):
                words += ["--map-by", "slot"]
            # MPICH sends the environment to other hosts unasked.
            for name in sorted(environment):
                if name.isidentifier() and not _NOT_FORWARDED.fullmatch(name):
                    words += ["-x", name]
    elif hosts and launcher.vendor == "Intel MPI" and not user_places(extra):
        # It ignores the counts in -hosts, and gives each entry the ranks of -ppn.
        each = math.gcd(*placed.values())
        entries = (name for name, count in placed.items() for _ in range(count // each))
        words += ["-hosts", ",".join(entries), "-ppn", str(each)]
    elif hosts:
        words += ["-hosts", hosts]
    return [*words, *extra, "-n", str(ranks)]
