"""What every transport must do. Each test is the program of one rank, for any size from 2."""

import pytest

import mpjpy


@pytest.fixture(params=[pytest.param("mpi", marks=pytest.mark.mpi(min_size=2))])
def comm():
    from mpi4py import MPI

    with mpjpy.Comm.from_mpi(MPI.COMM_WORLD) as comm:
        yield comm
