"""Describes a grid's operations for the compiled code: exchange, accumulate and redistribute."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mpjpy.collectives import in_words
from mpjpy.comm import Comm
from mpjpy.decomposition.fields import Field, checked_fields, checked_transfer
from mpjpy.decomposition.geometry import Axis, Box, Decomposition
from mpjpy.decomposition.grid_arguments import checked_width
from mpjpy.errors import ShapeMismatchError
from mpjpy.plans._plans import GridSteps, StepViews
from mpjpy.plans.step import Step
from mpjpy.plans.subdomains import Subdomain, rounds_of
from mpjpy.selections import check_op

# If the target of `redistribute` is invalid, any rank may be waiting for this one. Notifying more
# ranks than this would delay the error for too long.
_MOST_RANKS_TO_NOTIFY = 1024


class GridPlan(GridSteps):
    """The base of Grid. Compiled code calls its methods for arguments that it has not cached."""

    shape: tuple[int, ...]
    local_shape: tuple[int, ...]
    _comm: Comm
    _subdomain: Subdomain
    _decomposition: Decomposition

    def _narrowed(self, step: Step, width: Any) -> Step:
        """Return an exchange that fills only `width` cells of each halo."""
        return step._replace(width=checked_width(self._decomposition, width))

    def _towards(self, step: Step, to: Any) -> tuple[Step, tuple[int, ...]]:
        """Return the step of `redistribute`, and the shape of its result."""
        if not isinstance(to, GridPlan):
            raise TypeError(f"to must be a Grid, not {type(to).__name__}")
        if to._comm is not self._comm:
            raise ValueError("to is a Grid on another Comm; make both grids on the same one")
        if to.shape != self.shape:
            raise ShapeMismatchError(f"to has shape {to.shape}; expected this grid's, {self.shape}")
        return step._replace(to=to._decomposition), to.local_shape

    def _blocks(
        self, name: str, halo: bool
    ) -> tuple[str, tuple[int, ...], Box, Callable[[int], Any]]:
        """Describe a scatter or a gather.

        Return its signature, the global shape, this rank's part of its local array, and a function
        that gives any rank's part of the global array.
        """
        decomposition = self._decomposition
        spans = Axis.scatter_slices if name == "Grid.scatter" else Axis.gather_slices

        def sides(rank: int) -> list[tuple[slice, Any]]:
            places = zip(decomposition.axes, decomposition.coords_of(rank), strict=True)
            return [spans(axis, coord, halo) for axis, coord in places]

        def place(rank: int) -> Any:
            cells = [cells for _, cells in sides(rank)]
            if all(isinstance(each, slice) for each in cells):
                return tuple(cells)
            return np.ix_(*(np.r_[each] for each in cells))

        shape = tuple(axis.length + halo * sum(axis.halo) for axis in decomposition.axes)
        own = tuple(own for own, _ in sides(self._comm.rank))
        return in_words((self._subdomain.signature, "outer halo=", halo)), shape, own, place

    def _checked(self, step: Step, fields: Sequence[Any]) -> list[Field]:
        """Return the arguments of a step as arrays, or refuse them."""
        if step.to is not None:
            result = step.to.local_shape(self._comm.rank)
            return checked_transfer(fields, self.local_shape, result, step.keys)
        arrays = checked_fields(fields, self.local_shape, step.keys)
        for array in arrays if step.op else ():
            check_op(step.op or "", array.dtype)
        return arrays

    def _peers(self, step: Step) -> tuple[list[int], list[int]]:
        """Return the ranks that this one sends to in a step, and those that it receives from."""
        rank, size = self._comm.rank, self._comm.size
        if step.name == "redistribute" and step.to is None:
            return [r for r in range(size * (size <= _MOST_RANKS_TO_NOTIFY)) if r != rank], []
        sends, receives = rounds_of(self._subdomain, step)[-1]
        return [r for r in sends if r != rank], [r for r in receives if r != rank]

    def _describe(self, views: StepViews) -> None:
        """Add the copies and messages of a step."""
        step, rank, given, taken = views.step, self._subdomain.rank, views.given, views.taken
        for sends, receives in rounds_of(self._subdomain, step):
            for peer, boxes in sends.items():
                if peer != rank:
                    views.send(peer, views.boxes(boxes, given))
            for peer, boxes in receives.items():
                parts = views.boxes(boxes, taken)
                if step.op:
                    parts = views.staged(peer, parts)
                if peer != rank:
                    views.receive(peer, parts)
                elif parts:
                    views.copy(views.boxes(sends[rank], given), parts)
