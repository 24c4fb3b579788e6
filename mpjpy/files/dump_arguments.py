"""Checks the arguments of `Grid.dump` on one rank."""

from collections.abc import Mapping
from typing import Any

from mpjpy.decomposition.fields import Field, check_fixed_size, check_shape
from mpjpy.decomposition.geometry import Decomposition
from mpjpy.decomposition.grid_arguments import signature_of
from mpjpy.errors import ShapeMismatchError
from mpjpy.selections import array_or_device

_OTHER_ARGUMENTS = (
    "Name a staggered field's Grid in grids=, pass particles as rows=, and pass what is the same "
    "on all ranks as shared="
)


class DumpArguments:
    """One rank's `fields` with their `grids`, and its `rows`, `shared`, `axes` and `attrs`.

    Unless the file `is_dict`, the one field has the key None. The ranks compare `signature`.
    """

    def __init__(
        self,
        grid: Decomposition,
        rank: int,
        fields: Any,
        grids: dict[Any, Decomposition],
        *,
        rows: Any,
        shared: Any,
        axes: Any,
        attrs: Any,
    ) -> None:
        self.is_dict = isinstance(fields, Mapping)
        self.signature: list[Any] = []
        fields = dict(fields) if self.is_dict else {None: fields}
        rows = self._dict("rows", rows)
        if not fields and not rows:
            raise ValueError("fields is empty; expected at least one local array")
        # Only rank 0's are stored, so the other ranks may pass anything in place of a dict.
        self.shared, self.attrs = (
            {}
            if rank and not (self.is_dict and isinstance(given, Mapping))
            else self._dict(name, given)
            for name, given in (("shared", shared), ("attrs", attrs))
        )
        _check_keys({"fields": fields, "rows": rows, "shared": self.shared})
        if strays := [key for key in self._dict("grids", grids or None) if key not in fields]:
            raise ValueError(f"grids has the key {strays[0]!r}, which fields lacks")
        self.grids = {key: grids.get(key, grid) for key in fields}
        self.fields = {}
        for key, field in fields.items():
            where = f"fields[{key!r}]" if self.is_dict else "fields"
            try:
                self.fields[key] = self._array(field, self.grids[key].local_shape(rank), where)
            except ShapeMismatchError as error:
                raise ShapeMismatchError(f"{error}. {_OTHER_ARGUMENTS}") from None
            self.signature += ["on the grid", *signature_of(grids[key])] if key in grids else []
        self.rows = {key: self._array(array, None, f"rows[{key!r}]") for key, array in rows.items()}
        self.axes = None if axes is None else self._checked_axes(axes, len(grid.axes))
        if rank == 0:
            self._check_attrs()

    def _dict(self, name: str, given: Any) -> dict[Any, Any]:
        if given is not None and not (self.is_dict and isinstance(given, Mapping)):
            raise ValueError(f"{name} must be a dict, and needs fields to be a dict too")
        return dict(given or {})

    def _array(self, given: Any, local_shape: tuple[int, ...] | None, where: str) -> Field:
        array = array_or_device(given, where)
        check_shape(array, local_shape or (), where)
        check_fixed_size(array, where)
        self.signature += [f"{where}=", array.dtype]
        if trailing := array.shape[len(local_shape) if local_shape else 1 :]:
            self.signature += ["trailing axes=", trailing]
        return array

    def _checked_axes(self, axes: Any, ndim: int) -> tuple[str, ...]:
        if not self.is_dict:
            raise ValueError("axes needs fields to be a dict, which gives the field a name too")
        names = tuple(axes) if isinstance(axes, list | tuple) else (axes,)
        if (
            not all(isinstance(name, str) for name in names)
            or not len({*names}) == len(names) == ndim
        ):
            raise ValueError(
                f"axes must be {ndim} different names, one for each axis, not {axes!r}"
            )
        self.signature += ["axes=", names]
        return tuple(map(str, names))

    def _check_attrs(self) -> None:
        for key, attributes in self.attrs.items():
            if key != "" and not any(key in each for each in (self.fields, self.rows, self.shared)):
                raise ValueError(
                    f"attrs has the key {key!r}, which is not in fields, rows or shared; the "
                    'attributes of the file go in a dict under the key ""'
                )
            if not isinstance(attributes, Mapping) or not all(
                isinstance(n, str) for n in attributes
            ):
                raise ValueError(f"attrs[{key!r}] must be a dict by names, not {attributes!r:.200}")
            self.attrs[key] = dict(attributes)


def _check_keys(arguments: dict[str, dict[Any, Any]]) -> None:
    seen: dict[Any, str] = {}
    for name, items in arguments.items():
        for key in items:
            if seen.setdefault(key, name) != name:
                raise ValueError(f"{key!r} is a key of both {seen[key]} and {name}")
