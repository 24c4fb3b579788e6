"""Runs small mpi4py programs under `mpjpy run`. A line that ends in # here must be reported."""

import importlib.util
import runpy
import sys
import textwrap

import pytest

from jobs import run_command

HEAD = """import sys, time, numpy as np
from mpi4py import MPI
comm = MPI.COMM_WORLD; rank, size = comm.rank, comm.size; other = 1 - rank
"""
RUN = [sys.executable, "-m", "mpjpy_launch", "run"]
IMPATIENT = {"MPJPY_DEADLOCK_AFTER": "0.1"}


def _is_supported():

    folder = importlib.util.find_spec("mpjpy_mpi4py").submodule_search_locations[0]
    return not runpy.run_path(f"{folder}/patching.py")["problem"]()


needs_wrappers = pytest.mark.skipif(not _is_supported(), reason="an untested mpi4py or Python")


def written(folder, source, head=HEAD):
    """Return the program's path, and the places of its marked lines."""
    (path := folder / "job.py").write_text(text := head + textwrap.dedent(source).lstrip("\n"))
    lines = enumerate(text.splitlines(), 1)
    return path, [f"job.py:{number}" for number, line in lines if line.endswith("# here")]


def debugged(folder, source, ranks=2, head=HEAD, env=None):
    path, places = written(folder, source, head)
    command = [*RUN, "-n", ranks, "--debug", path]
    return run_command(command, cwd=folder, env=IMPATIENT | (env or {})), places
