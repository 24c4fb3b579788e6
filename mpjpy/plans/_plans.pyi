from collections.abc import Sequence
from typing import Any, Literal, Never, TypeAlias, final

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from typing_extensions import disjoint_base

from mpjpy.comm import Comm
from mpjpy.decomposition.boxes import DomainGeometry
from mpjpy.decomposition.fields import Field
from mpjpy.decomposition.geometry import Box
from mpjpy.engine import Request
from mpjpy.plans.step import Step

_Width: TypeAlias = int | Sequence[int | tuple[int, int]] | None

def as_key(value: Any) -> Any: ...
def plain_rows(indexes: Any) -> tuple[NDArray[np.intp], slice | NDArray[np.intp], int] | None: ...
def overlaps_of_rows(sent: list[Any], received: list[Any], length: int) -> tuple[bool, bool]: ...
def distance(array: NDArray[Any], view: NDArray[Any]) -> int: ...
def view_into(
    field: NDArray[Any],
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    offset: int,
) -> NDArray[Any]: ...

@final
class Owners:
    def __init__(self, edges: Sequence[Sequence[int]], axes: Sequence[Sequence[int]]) -> None: ...
    def find(self, cells: Any) -> Any: ...

@final
class StepViews:
    collides: bool
    may_collide: bool
    @property
    def step(self) -> Step: ...
    @property
    def fields(self) -> tuple[Field, ...]: ...
    @property
    def given(self) -> range: ...
    @property
    def taken(self) -> range: ...
    def boxes(self, boxes: list[Box], numbers: Sequence[int]) -> list[Any]: ...
    def rows(self, number: int, rows: slice | NDArray[np.intp]) -> Any: ...
    def noted(self, view: Field, number: int) -> Field: ...
    def copy(self, sources: list[Any], targets: list[Any]) -> None: ...
    def send(self, peer: int, parts: list[Any]) -> None: ...
    def receive(self, peer: int, parts: list[Any]) -> None: ...
    def staged(self, peer: int, parts: list[Any]) -> list[Any]: ...

@disjoint_base
class Plan:
    _leading_shape: tuple[int, ...]
    @property
    def _context(self) -> object: ...
    def _open(self, comm: Comm, leading_shape: tuple[int, ...]) -> None: ...

@disjoint_base
class GridSteps(Plan):
    def empty(self, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        """Return an uninitialised array of `local_shape`."""

    def exchange(
        self, *fields: Any, corners: bool = True, width: _Width = None, timeout: float | None = None
    ) -> None:
        """Fill the halos of `fields`, with one message for each neighbour.

        Each field has `local_shape`, and perhaps trailing axes. Past a non-periodic edge, only the
        cells that lie beside another block are filled, from that block's halo. With
        `corners=False` every cell that is in the halo of two axes is left alone. `width`, written
        like `halo`, fills only that many cells of each halo.

        In every step of a plan, one dict may take the place of the fields. Keys then pair them.
        """

    def start_exchange(self, *fields: Any, corners: bool = True, width: _Width = None) -> Request:
        """Start `exchange` and return at once.

        What the neighbours need is packed already, so the interior is free to read and write.
        The halos must stay untouched until the request completes.
        """

    def accumulate(
        self, *fields: Any, op: Literal["sum", "min", "max"] = "sum", timeout: float | None = None
    ) -> None:
        """Combine every halo cell into the cell that it stands for, in rank order.

        `op` is "sum", "min" or "max". Halos keep their values, and those past a non-periodic edge
        stand for no cell. The shared points of a staggered grid count as halo.

        A sum of short floats is rounded once. If a sum of integers does not fit, the rank that owns
        the cell gets OverflowError, and none of its fields changes.
        """

    def redistribute(
        self, field: Any, to: GridSteps, *, out: Any = None, timeout: float | None = None
    ) -> Any:
        """Return the local array of `field` on the Grid `to`, which has the same shape and Comm.

        Only ranks that share cells talk. The result has zeroed halos, and `out` keeps its own.
        """

    def scatter(
        self,
        array: Any,
        root: int = 0,
        *,
        halo: bool = False,
        out: Any = None,
        timeout: float | None = None,
    ) -> Any:
        """Return this rank's block of the root's `array`. Collective.

        The other ranks pass None. The array may have extra trailing axes. A new result has zeroed
        halos, and `out` keeps its own. With `halo` the array includes the outer halo, and fills
        the halos too.
        """

    def gather(
        self,
        local: Any,
        root: int = 0,
        *,
        halo: bool = False,
        out: Any = None,
        timeout: float | None = None,
    ) -> Any:
        """Return the global array on the root, and None elsewhere. Collective.

        With `halo` it includes the outer halo, from the blocks at the edges.
        """

class ExchangeSteps(Plan):
    def run(self, *fields: Any, timeout: float | None = None) -> None:
        """Fill the `recv` cells of `fields`, with one message for each peer.

        All that is sent is read before anything is written. Where several ranks fill one cell, the
        highest wins.
        """

    def start(self, *fields: Any) -> Request:
        """Start `run` and return at once. Leave the `recv` cells alone until the request ends."""

    def reverse(
        self, *fields: Any, op: Literal["sum", "min", "max"] = "sum", timeout: float | None = None
    ) -> None:
        """Send the `recv` cells back, and combine them into the `send` cells in rank order.

        Sums round and overflow as in `Grid.accumulate`.
        """

@final
class Ghosts(Plan):
    """The plan that `Domain.ghosts` returns. An *extended* array has own rows, then ghost rows.

    The ghosts are in order of their owners' ranks. Only neighbours talk in its steps.
    """

    def __init__(self, *args: Never) -> None: ...
    @property
    def count(self) -> int:
        """The number of ghosts that this rank has."""

    def positions(self, x: Any, *, out: Any = None, timeout: float | None = None) -> NDArray[Any]:
        """Return the extended positions, with each ghost shifted by the periods of its image.

        `x` may have moved since the plan was made. It may be the first rows of `out`.
        """

    def extend(self, q: Any, *, out: Any = None, timeout: float | None = None) -> Any:
        """Return the extended form of any other array, or of each in a dict. Nothing is shifted."""

    def reverse(
        self, f: Any, op: Literal["sum", "min", "max"] = "sum", *, timeout: float | None = None
    ) -> Any:
        """Combine the ghost rows of the extended `f` into their owners' rows, in place.

        Return a view of the own rows. `op` is "sum", "min" or "max", and applies in a fixed order.
        Sums round and overflow as in `Grid.accumulate`. `f` may be a dict of arrays.
        """

@disjoint_base
class DomainCalls:
    def _open(self, grid: GridSteps, geometry: DomainGeometry) -> None: ...
    def owner(self, x: Any) -> Any:
        """Return the rank whose box holds each position, which wraps on a periodic axis.

        One position of shape (ndim,) gives an int.
        """

    def migrate(self, x: Any, *arrays: Any, timeout: float | None = None) -> Any:
        """Send each row of `x` and of the `arrays` to the owner of its position. Collective.

        Return new arrays, or `x` alone if there are no others. The rows that stay come first, in
        their order, and then the others by sender. Periodic coordinates are wrapped into the
        domain. If any rank has a bad argument or no memory, all raise an error.
        """

    def ghosts(self, x: Any, cutoff: ArrayLike, *, timeout: float | None = None) -> Ghosts:
        """Return the plan for the particles around this rank's box. Collective.

        Those are all particles and periodic images outside the box, whose coordinates are at least
        `low - cutoff` and less than `high + cutoff`. `cutoff` is one number or one for each axis,
        and may exceed a block or the period. `x` must lie in this rank's box, as after `migrate`.
        """
