"""The options and variables that each MPI needs for a job, unless the user has chosen others."""

import os
import re
from collections.abc import Mapping, Sequence

from mpjpy_launch.run import machine
from mpjpy_launch.run.launcher import Launcher
from mpjpy_launch.run.library import Library

# What describes this host or this login, and what Open MPI sends or sets by itself.
_STAYS_HERE = re.compile(
    r"_|HOME|HOST|HOSTNAME|USER|LOGNAME|MAIL|SHELL|SHLVL|PWD|OLDPWD|TMP|TEMP|TMPDIR|DISPLAY"
    r"|XAUTHORITY|LS_COLORS|PS\d|(SSH|XDG|DBUS|KRB5|SLURM|PBS|LSB|OMPI|PMIX|PRTE).*"
)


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
    over_tcp = hosts > 1 and not machine.has_infiniband()
    if has_both and over_tcp and "MPIR_CVAR_CH4_NETMOD" not in os.environ:
        return {"MPIR_CVAR_CH4_NETMOD": "ofi"}
    return {}
