"""Unpacks a variable by the attributes of the CF conventions, to the values that xarray gives.

Times stay numbers. See the conventions' sections 2.5.1, "Missing data", and 8.1, "Packed data".
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from mpjpy.decomposition.fields import Array
from mpjpy.decomposition.geometry import Box
from mpjpy.errors import FormatError
from mpjpy.files.variables import Variable

_PACKING = {"_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned"}
_RANGES = {"valid_min", "valid_max", "valid_range"}


def unpacked_attributes(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes that still hold once the values are unpacked."""
    is_scaled = any(name in attrs for name in ("scale_factor", "add_offset", "_Unsigned"))
    dropped = _PACKING | (_RANGES if is_scaled else set())
    if str(attrs.get("dtype")) == "bool":
        dropped.add("dtype")
    return {name: value for name, value in attrs.items() if name not in dropped}


def unpacked(variable: Variable, name: str) -> Variable:
    """Return the variable itself if its stored numbers are its values."""
    if variable.dtype.kind not in "iuf":
        return variable
    if variable.dtype == np.int8 and _text(variable, "dtype") == "bool":
        return dataclasses.replace(variable, dtype=np.dtype(bool), stored=None)
    sign = {"true": "u", "false": "i"}.get(_text(variable, "_Unsigned"), variable.dtype.kind)
    raw = (
        variable.dtype
        if variable.dtype.kind == "f"
        else np.dtype(f"{sign}{variable.dtype.itemsize}")
    )
    marks: list[Any] = []
    for attribute in "_FillValue", "missing_value":
        numbers = _numbers(variable, attribute, name)
        is_recast = raw != variable.dtype and attribute == "_FillValue"
        marks += [*(numbers.astype(raw) if is_recast else numbers[~np.isnan(numbers)])]
    scale, offset = (
        next(iter(_numbers(variable, n, name)), None) for n in ("scale_factor", "add_offset")
    )
    dtype = _unpacked_dtype(raw, bool(marks), scale, offset)
    if dtype == variable.dtype and not marks and scale is None and offset is None:
        return variable

    def read(box: Box) -> Array:
        numbers = variable[box].view(raw)
        values = numbers.astype(dtype)
        for mark in marks:
            values[numbers == mark] = np.nan
        if scale is not None:
            values *= scale
        if offset is not None:
            values += offset
        return values

    return dataclasses.replace(variable, dtype=dtype, read=read, stored=None)


def _unpacked_dtype(raw: np.dtype[Any], has_marks: bool, scale: Any, offset: Any) -> np.dtype[Any]:
    if scale is None and offset is None:
        is_promoted = has_marks and raw.kind != "f"
        return np.dtype("f4" if raw.itemsize <= 2 else "f8") if is_promoted else raw
    is_single = isinstance(scale, np.float32) and (
        offset is None
        or (isinstance(offset, np.float32) and (raw.kind == "f" or raw.itemsize != 4))
    )
    return np.dtype("f4" if is_single else "f8")


def joined(variable: Variable) -> Variable:
    """Return the texts of a variable of characters, if only characters use its last axis."""
    *shape, length = variable.shape
    dtype = np.dtype(f"S{max(length, 1)}")

    def read(box: Box) -> Array:
        characters = np.ascontiguousarray(variable[(*box, slice(0, length))])
        return characters.view(dtype)[..., 0] if length else np.zeros(characters.shape[:-1], dtype)

    return Variable(
        tuple(shape),
        dtype,
        read,
        variable.attrs,
        lambda: variable.dimensions()[:-1],
        variable.chunks[:-1],
    )


def _text(variable: Variable, attribute: str) -> str:
    value = variable.attrs.get(attribute)
    return value if isinstance(value, str) else ""


def _numbers(variable: Variable, attribute: str, name: str) -> Array:
    numbers = np.ravel(variable.attrs.get(attribute, []))
    if numbers.dtype.kind in "iuf":
        return numbers
    if attribute == "missing_value":  # some programs write a text, which no number equals
        return np.empty(0)
    raise FormatError(f"the {attribute} of {name!r} is {numbers.tolist()}; expected a number")
