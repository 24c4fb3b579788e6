"""PETSc's DMDA and star forest as peers, where petsc4py is installed."""

import importlib
import importlib.util
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from mpjpy import Grid
from mpjpy_launch.bench.subarrays import Box
from mpjpy_launch.bench.trials import Method, method_of_step

INSTALLED = importlib.util.find_spec("petsc4py") is not None


def dmda(
    mpi: MPI.Intracomm,
    grid: Grid,
    expected: Sequence[NDArray[Any]],
    edges: Sequence[Box],
    resources: ExitStack,
) -> Method:
    """Fill the halos in place, with the fields as the components of one vector."""
    petsc = importlib.import_module("petsc4py.PETSc")
    array = petsc.DMDA().create(
        sizes=grid.shape[::-1],
        proc_sizes=grid.dims[::-1],
        boundary_type=["periodic" if wraps else "ghosted" for wraps in grid.periodic[::-1]],
        dof=len(expected),
        stencil_type="box",
        stencil_width=grid.halo[0],
        comm=mpi,
    )
    local = array.createLocalVec()
    resources.callback(array.destroy)
    resources.callback(local.destroy)
    wanted = np.stack(expected, -1)
    values = local.array.reshape(wanted.shape)

    def reset() -> None:
        values.fill(0)
        values[grid.interior] = wanted[grid.interior]

    return method_of_step(
        lambda: array.localToLocal(local, local),
        reset,
        lambda: np.array_equal(values, wanted),
        [(values, edge) for edge in edges],
    )


class StarForest:
    """A PETSc star forest that maps the ghost rows at a field's end to `rows` of rank `owner`."""

    def __init__(
        self, mpi: MPI.Intracomm, owned: int, owner: int, rows: NDArray[Any], resources: ExitStack
    ) -> None:
        petsc = importlib.import_module("petsc4py.PETSc")
        self.forest, self.owned, self.resources = petsc.SF().create(mpi), owned, resources
        remote = np.stack([np.full_like(rows, owner), rows], -1).astype(petsc.IntType)
        self.forest.setGraph(owned, None, remote)
        self.forest.setUp()
        resources.callback(self.forest.destroy)

    def step(self, fields: Sequence[NDArray[Any]], reverse: bool) -> Any:
        """Return a function that fills the ghosts, or sums them back."""
        forest, scalar = self.forest, MPI.DOUBLE if fields[0].itemsize == 8 else MPI.FLOAT
        row = scalar
        if fields[0].ndim > 1:
            row = scalar.Create_contiguous(fields[0].shape[1]).Commit()
            self.resources.callback(row.Free)
        ends = [(field[: self.owned], field[self.owned :]) for field in fields]
        if reverse:
            begin, end = forest.reduceBegin, forest.reduceEnd
            calls = [(row, leaves, roots, MPI.SUM) for roots, leaves in ends]
        else:
            begin, end = forest.bcastBegin, forest.bcastEnd
            calls = [(row, roots, leaves, MPI.REPLACE) for roots, leaves in ends]

        def step() -> None:
            for arguments in calls:
                begin(*arguments)
            for arguments in calls:
                end(*arguments)

        return step
