"""Decides which of a file's arrays `Grid.load` reads, and how it cuts each."""

from collections.abc import Collection, Iterable
from typing import Any, Literal

from mpjpy.codec.trees import KeyPath
from mpjpy.errors import ShapeMismatchError

Shape = tuple[int, ...]
Role = Literal["field", "rows", "shared"] | None
"""The argument of `Grid.dump` that an array came from, if its file says."""

ROWS, UNWANTED = -1, -2
"""Two *placements*. Any other is a grid: 0 the caller's, and then those of `grids` in order."""


class LoadRequest:
    """The `shape` of the grid, the shapes of its `grids`, and its `names`, or None for all."""

    def __init__(
        self, shape: Shape, grids: dict[Any, Shape] | None = None, names: list[Any] | None = None
    ) -> None:
        self.shape, self.grids, self.names = shape, grids or {}, names
        self._numbers = {key: number for number, key in enumerate(self.grids, 1)}
        self._wanted = set(names or ())

    @property
    def needs_keys(self) -> bool:
        return bool(self.grids) or self.names is not None

    def check_keys(self, known: Collection[Any]) -> None:
        """Refuse `names` or `grids` that the file lacks."""
        for argument, keys in ("names", self.names or ()), ("grids", self.grids):
            if missing := [key for key in keys if key not in known]:
                listed = ", ".join(map(repr, list(known)[:30])) + ", ..." * (len(known) > 30)
                raise ShapeMismatchError(
                    f"{argument} has {missing[0]!r}, which the file lacks; it has "
                    f"{listed or 'no named entries'}"
                )

    def wants(self, keys: KeyPath) -> bool:
        """Tell whether to load an entry. `keys` are its own, and those of the groups around it."""
        return self.names is None or any(key in self._wanted for key in keys)

    def place(self, keys: KeyPath, shape: Shape, role: Role) -> int | None:
        """Return the placement of an array, or None if every rank gets all of it."""
        if not self.wants(keys):
            return UNWANTED
        if role == "shared":
            return None
        if role == "rows" and shape:
            return ROWS
        for key in reversed(keys):
            if key in self.grids:
                if not _fits(shape, self.grids[key]):
                    raise ShapeMismatchError(
                        f"{key!r} has the shape {shape} in the file; expected that of "
                        f"grids[{key!r}], {self.grids[key]}"
                    )
                return self._numbers[key]
        return 0 if _fits(shape, self.shape) else None

    def check_grid(self, shapes: Iterable[Shape], suspects: list[Shape]) -> None:
        """Refuse a file whose `shapes` fit no grid. `suspects` are those of possible fields."""
        grids = self.shape, *self.grids.values()
        if suspects and not any(_fits(shape, grid) for shape in shapes for grid in grids):
            found = ", ".join(map(str, list(dict.fromkeys(suspects))[:4]))
            raise ShapeMismatchError(
                f"the file has the shape {found}; expected the grid's, {self.shape}"
            )


def _fits(shape: Shape, grid_shape: Shape) -> bool:
    return shape[: len(grid_shape)] == grid_shape
