"""Finds the hosts that `mpiexec` would take from a batch system, or from its own options."""

import os
import re
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from mpjpy import LaunchError
from mpjpy_launch.run import slurm
from mpjpy_launch.run.library import find_library
from mpjpy_launch.run.slurm import Allocation

# The launchers' own default hostfiles, and whether each is Open MPI's.
_DEFAULT_FILES = {
    **dict.fromkeys(["HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"], False),
    **dict.fromkeys(["OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile"], True),
}
_BATCH_FILES = (
    *("PBS_NODEFILE", "LSB_DJOB_HOSTFILE", "PE_HOSTFILE"),
    *("COBALT_NODEFILE", "LOADL_HOSTFILE", "OAR_NODEFILE"),
)
_FILE_OPTION = re.compile(r"--?(f|machine|machinefile|(default-)?hostfile)")
_LIST_OPTION = re.compile(r"--?(H|hosts?|hostlist)")
# The launcher validates these files itself, so only the name and the slots of a line are read:
# "a", "a:4", "user@a slots=4", or Grid Engine's "a 4 queue".
_HOST = re.compile(r"\s*(?:[^\s@#]+@)?([^\s:#]+)(?:(?:\s*:\s*|\s+|[^#]*\sslots\s*=\s*)(\d+))?")


def allocation(python: str = sys.executable) -> Allocation | None:
    """Return the nodes that the environment gives to the launcher of `python`, if it gives any."""
    if found := slurm.allocation():
        return found
    given = filter(os.environ.get, _DEFAULT_FILES)
    own = (name for name in given if _DEFAULT_FILES[name] == find_library(python).open_mpi)
    for variable in (*own, *_BATCH_FILES):
        if path := os.environ.get(variable):
            return Allocation(_read(path, variable), {}, by_slurm=False)
    if tasks := _slots(re.findall(r"\S+\s+\d+", os.environ.get("LSB_MCPU_HOSTS", ""))):
        return Allocation(tasks, {}, by_slurm=False)
    return None


def hosts_in_options(words: Sequence[str]) -> dict[str, int]:
    """Return the slots of each host that these options of `mpiexec` name."""
    listed, filed = Counter[str](), Counter[str]()
    for word, following in zip(words, [*words[1:], ""], strict=False):
        option, _, value = word.partition("=")
        if _LIST_OPTION.fullmatch(option):
            listed.update(_slots((value or following).split(",")))
        elif _FILE_OPTION.fullmatch(option):
            filed.update(_read(value or following, option))
    return dict(listed or filed)  # given both, Open MPI takes the list as a choice from the file


def _read(path: str, source: str) -> dict[str, int]:
    try:
        slots = _slots(Path(path).read_text("utf-8-sig", errors="replace").splitlines())
    except OSError as error:
        raise LaunchError(
            f"cannot read the hostfile {path}, which {source} names: {error.strerror}"
        ) from None
    if not slots:
        raise LaunchError(f"the hostfile {path}, which {source} names, has no host")
    return slots


def _slots(lines: Sequence[str]) -> dict[str, int]:
    slots = Counter[str]()
    for host in filter(None, map(_HOST.match, lines)):
        slots[host[1]] += int(host[2] or 1)
    return dict(+slots)
