"""An array cut into one block for each rank, with halos."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike

from mpjpy.comm import Comm, collective, is_closed, numba_type
from mpjpy.decomposition.fields import check_comm
from mpjpy.decomposition.geometry import Box, Decomposition
from mpjpy.decomposition.grid_arguments import checked_index
from mpjpy.engine import recorded
from mpjpy.files.collective_dump import CollectiveDump
from mpjpy.files.collective_load import CollectiveLoad
from mpjpy.files.datasets import read_block
from mpjpy.plans.balancing import balanced_decomposition
from mpjpy.plans.grid_plan import GridPlan
from mpjpy.plans.subdomains import Subdomain, block_of, staggered_subdomain, subdomain_for


class Grid(GridPlan):
    """A global array of `shape`, cut into one block for each rank of `comm`. Collective.

    `dims` has for each axis the number of blocks, cut as `np.array_split` cuts, or a list of their
    lengths. The ranks spread evenly over the axes that have None, which by default all have. They
    fill `dims` in `order`. `periodic` and `halo`, the ghost cells on each side of a block, take one
    value or one for each axis, where a halo may be a (low, high) pair. With `ranks=k`, only the
    first k ranks hold cells. The others have empty blocks and no neighbours.
    """

    shape: tuple[int, ...]
    """The shape of the global array."""
    dims: tuple[int, ...]
    """The number of blocks along each axis."""
    periodic: tuple[bool, ...]
    """Whether each axis wraps around."""
    halo: tuple[Any, ...]
    """For each axis the ghost cells on either side of a block; (low, high) if those differ."""
    coords: tuple[int, ...]
    """The position of this rank's block in `dims`; all -1 on a rank past `ranks`."""
    neighbors: tuple[tuple[int, int], ...]
    """The (low, high) ranks beside this one for each axis; PROC_NULL past a non-periodic edge."""
    slices: Box
    """This rank's block of the global array."""
    local_shape: tuple[int, ...]
    """The shape of the block with its halos."""
    interior: Box
    """The slices of a local array that leave out the halos."""

    @recorded("Grid()")
    def __init__(
        self,
        comm: Comm,
        shape: int | Sequence[int],
        *,
        dims: Sequence[int | Sequence[int] | None] | None = None,
        periodic: bool | Sequence[bool] = False,
        halo: int | Sequence[int | tuple[int, int]] = 0,
        order: Literal["C", "F"] = "C",
        ranks: int | None = None,
        timeout: float | None = None,
    ) -> None:
        check_comm(comm)
        with collective(comm, "Grid", timeout) as call:
            arguments = shape, dims, periodic, halo, order, ranks, comm.size
            subdomain = subdomain_for(arguments, comm.rank)
            call.agree((subdomain.signature,))
        self._set_up(comm, subdomain)

    def _set_up(self, comm: Comm, subdomain: Subdomain) -> None:
        self._open(comm, subdomain.local_shape)
        self._comm, self._subdomain, self._decomposition = comm, subdomain, subdomain.decomposition
        self.shape, self.dims, self.periodic = subdomain.shape, subdomain.dims, subdomain.periodic
        self.halo, self.coords = subdomain.halo, subdomain.coords
        self.neighbors, self.slices = subdomain.neighbors, subdomain.slices
        self.local_shape, self.interior = subdomain.local_shape, subdomain.interior
        self._lines: dict[int, Comm] = {}
        self._staggered: dict[tuple[int, ...], Grid] = {}

    @property
    def comm(self) -> Comm:
        """The communicator that the grid was made on."""
        return self._comm

    @property
    def cuts(self) -> tuple[tuple[int, ...], ...]:
        """The blocks' lengths in cells along each axis, in the form that `dims` takes."""
        return self._subdomain.cuts

    def slices_of(self, rank: int) -> Box:
        """Return that rank's block of the global array."""
        return block_of(self._subdomain, checked_index("rank", rank, self._comm.size))

    def owner(self, indexes: ArrayLike) -> Any:
        """Return the rank that holds each global cell. The coordinates lie along the last axis.

        They wrap on a periodic axis. One cell gives an int.
        """
        return self._subdomain.owners.find(indexes)

    @recorded("Grid.along")
    def along(self, axis: int, *, timeout: float | None = None) -> Comm:
        """Return a Comm of this rank's line along `axis`, in order. Collective the first time."""
        try:
            line = self._lines.get(self._axis(axis))
        except (TypeError, ValueError):
            line = None
        if line is None or is_closed(line):
            with collective(self._comm, "Grid.along", timeout) as call:
                axis = self._axis(axis)
                call.agree((f"{self._subdomain.signature}, axis={axis}",))
            first = self._comm.rank - self.coords[axis] * self._subdomain.strides[axis]
            line = self._comm.split(first, self.coords[axis], timeout=timeout)
            assert line is not None
            self._lines[axis] = line
        return line

    @recorded("Grid.staggered")
    def staggered(self, *axes: int, timeout: float | None = None) -> "Grid":
        """Return the Grid of the points on the faces across `axes`. Collective the first time.

        Each block is one longer on those axes, and shares its last point with the next block,
        which owns it. A periodic axis has n points in all, and any other n + 1.
        """
        try:
            grid = self._staggered.get(axes := tuple(sorted(map(self._axis, axes))))
        except (TypeError, ValueError):
            grid = None
        if grid is not None:
            return grid
        with collective(self._comm, "Grid.staggered", timeout) as call:
            subdomain, signature = staggered_subdomain(
                self._subdomain, tuple(map(self._axis, axes))
            )
            call.agree((signature,))
        self._staggered[axes] = grid = Grid.__new__(Grid)
        grid._set_up(self._comm, subdomain)
        return grid

    @recorded("Grid.balanced")
    def balanced(self, weights: ArrayLike, *, timeout: float | None = None) -> "Grid":
        """Return a Grid like this one, whose cuts even out the cost along each axis. Collective.

        `weights` has the cost of each cell of this rank's block, without halos. `dims` stay the
        same, and every block keeps at least one cell along an axis that has enough.
        """
        with collective(self._comm, "Grid.balanced", timeout) as call:
            decomposition = balanced_decomposition(call, self._subdomain, weights)
        grid = Grid.__new__(Grid)
        grid._set_up(self._comm, Subdomain(decomposition, self._comm.rank))
        return grid

    @recorded("Grid.dump")
    def dump(
        self,
        path: str | os.PathLike[str],
        fields: Any,
        *,
        shared: Mapping[Any, Any] | None = None,
        rows: Mapping[Any, Any] | None = None,
        grids: Mapping[Any, "Grid"] | None = None,
        axes: Sequence[str] | None = None,
        attrs: Mapping[Any, Mapping[str, Any]] | None = None,
        byteorder: str | None = None,
        root: int | None = None,
        timeout: float | None = None,
    ) -> None:
        """Replace the file at `path` with the global arrays, all or nothing. Collective.

        `fields` is a local array or a dict of them, and `grids` names those that lie on another
        Grid of this Comm. `rows` has arrays whose first axis differs between ranks, which the file
        holds joined in rank order. `shared` has other values, taken from rank 0. The other ranks
        leave those out or pass None; arrays that differ from rank 0's are refused.

        `axes` names the grid's axes, and a 1-D array in `shared` with such a name is that
        coordinate. `attrs` has rank 0's attributes of each entry, and under "" those of the file.

        The ending chooses the format: .h5 or .hdf5 for HDF5, .nc for netCDF-4, and .npy for one
        array in NumPy's. That of another well-known format is a ValueError, and any other name
        gets a frame. With `root`, only that rank touches the file.
        """
        with CollectiveDump(self._comm, self._decomposition, "Grid.dump", timeout) as dump:
            others = {"rows": rows, "shared": shared, "axes": axes, "attrs": attrs}
            dump.run(path, fields, lambda: self._decompositions(grids), byteorder, root, **others)

    @recorded("Grid.load")
    def load(
        self,
        path: str | os.PathLike[str],
        *,
        out: Any = None,
        names: Iterable[Any] | None = None,
        grids: Mapping[Any, "Grid"] | None = None,
        root: int | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Return what a frame, or an HDF5, netCDF or .npy file holds, perhaps in `out`. Collective.

        Arrays whose shape starts with the grid's, or with that of their Grid in `grids`, arrive as
        local arrays, unless they were dumped as `shared`. `rows` are cut as by `np.array_split`,
        and all else arrives whole. A new local array has zeroed halos, and `out` keeps its own.
        `names` loads only those entries. With `root`, only that rank touches the file.
        """
        with CollectiveLoad(self._comm, self._decomposition, "Grid.load", timeout) as load:
            return load.run(path, out, names, lambda: self._decompositions(grids), root)

    def read(self, dataset: Any, *, out: Any = None) -> Any:
        """Return this rank's block of anything that has a `shape` and can be sliced.

        That may be a dataset of h5py, netCDF4, Zarr or xarray, or a memmap. It sends nothing. A new
        result has zeroed halos, and `out` keeps its own. Masked cells become NaN, and are an error
        in a dtype that has none.
        """
        return read_block(self._decomposition, self._comm.rank, dataset, out)

    def _decompositions(self, grids: Any) -> dict[Any, Decomposition]:
        if grids is not None and not isinstance(grids, Mapping):
            raise TypeError(f"grids must be a dict of Grids, not {type(grids).__name__}")
        for key, grid in (grids or {}).items():
            if not isinstance(grid, Grid) or grid._context is not self._context:
                raise ValueError(f"grids[{key!r}] must be a Grid of the same Comm, not {grid!r}")
        return {key: grid._decomposition for key, grid in (grids or {}).items()}

    @property
    def _numba_type_(self) -> Any:
        return numba_type("Grid")

    def _axis(self, axis: Any) -> int:
        return checked_index("axis", axis, len(self.shape), -len(self.shape))

    def __repr__(self) -> str:
        return f"<Grid {self.shape}: block {self.coords} of {self.dims}, halo {self.halo}>"
