"""Outlines an HDF5 or netCDF file: a row for each variable, and one for each attribute."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mpjpy import FormatError, UnsupportedTypeError
from mpjpy.files.variables import Variable, Variables, name_of
from mpjpy_launch.inspect.outline_rows import (
    SHOWN_VALUES,
    DamageError,
    OutlineRow,
    OutlineRows,
    dtype_text,
    listing,
    order_text,
    shorten,
    value_text,
)


def outline_variables(variables: Variables, rows: OutlineRows, faults: list[DamageError]) -> str:
    """Add the rows and the faults, and return the state of the checksums."""
    state = "no checksum"
    _add_attributes("", variables.attrs, rows)
    for path, entry in variables.entries().items():
        name, offset = name_of(path) or "array", 0
        try:
            variable = entry.open()
            offset = variable.stored.offset if variable.stored else 0
            if rows.has_room():
                rows.kept.append(_row(name, variable))
            _add_attributes(name, variable.attrs, rows)
            if variable.crc is not None:
                state = state.replace("no checksum", "checksums ok")
                variable.verify(name)
        except UnsupportedTypeError as error:
            if rows.has_room():
                rows.kept.append(OutlineRow(name, "", "", "", preview=str(error).split(";")[0]))
        except FormatError as error:
            state = "DAMAGED"
            faults.append(DamageError(offset, str(error)))
    return state


def _row(name: str, variable: Variable) -> OutlineRow:
    shape, stored, count = variable.shape, variable.stored, math.prod(variable.shape)
    first = (
        variable[
            (
                *[slice(0, 1)] * (len(shape) - 1),
                *(slice(0, min(n, SHOWN_VALUES)) for n in shape[-1:]),
            )
        ]
        if count
        else np.empty(0)
    )
    names = [f"{axis}: " for axis in variable.dimensions()] + [""] * len(shape)
    lengths = ", ".join(f"{axis}{length}" for axis, length in zip(names, shape, strict=False))
    return OutlineRow(
        name,
        stored.offset if stored else "",
        variable.role or "",
        "text" if variable.dtype.hasobject else dtype_text(variable.dtype),
        f"({lengths}{',' * (len(shape) == 1 and not names[0])})",
        order_text(stored.dtype) if stored else "",
        listing([value_text(value) for value in first.flat], count),
    )


def _add_attributes(owner: str, attrs: Mapping[str, Any], rows: OutlineRows) -> None:
    for name in attrs:
        if rows.has_room():
            text = shorten(value_text(attrs[name]))
            rows.kept.append(OutlineRow(f"{owner}:{name}", "", "", "attribute", preview=text))
