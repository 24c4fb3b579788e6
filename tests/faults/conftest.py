"""Runs the programs of these tests. Their own assertions are the checks."""

import textwrap

import pytest

import waits
from jobs import run_job

PRELUDE = f"""
{waits.IMPORT}
import contextlib, os, signal, sys, time, types, warnings
import numpy as np
from mpi4py import MPI
import mpjpy

rank, barrier = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.Barrier

@contextlib.contextmanager
def raises(kind, *phrases):
    caught = types.SimpleNamespace()
    try:
        yield caught
    except kind as error:
        assert all(phrase in str(error) for phrase in phrases), (phrases, str(error))
        caught.error = error
    else:
        raise AssertionError(f"no {{kind.__name__}} saying {{phrases}}")
"""


@pytest.fixture
def launch(tmp_path):
    """Return a function that runs a program, with MPJPY_ settings as keywords."""

    def launch(ranks, source, *, python=(), env=None, timeout=60, **settings):
        program = tmp_path / "program.py"
        program.write_text(PRELUDE + textwrap.dedent(source))
        named = {f"MPJPY_{name}": str(value) for name, value in settings.items()}
        return run_job(ranks, *python, program, env=named | (env or {}), timeout=timeout)

    return launch


@pytest.fixture
def succeeds(launch):
    """Return a function that tells whether a program ran to its end, quietly, on every rank."""

    def succeeds(ranks, source, **settings):
        job = launch(ranks, textwrap.dedent(source) + "\nprint('done')", **settings)
        assert (job.returncode, job.stderr) == (0, ""), job.stderr
        return job.stdout.count("done") == ranks

    return succeeds
