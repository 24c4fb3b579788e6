"""Refuses arrays that carry more than their elements, such as a mask or a unit.

Each error says how to send all of the data, and calls the refused object `value`. The advice
removes one layer at a time, so a masked array of quantities is refused again for its unit.
"""

import array
import functools
import mmap
import sys
from typing import Any

import numpy as np

from mpjpy.errors import UnsupportedTypeError
from mpjpy.memory._metadata import has_metadata, is_plain_array

__all__ = [
    "SEND_PARTS",
    "check_assigned",
    "check_dtype",
    "check_meaning",
    "declares",
    "is_instance_of",
    "is_plain_array",
    "without_empty_mask",
]

SEND_PARTS = "send each of its parts, with any labels, mask and unit, as an array or a plain value"

Loss = tuple[str, str]
"""What would be lost, and what to pass instead."""

_NUMBERS = (bool, int, float, complex)
_PLAIN_CONTAINERS = (np.ndarray, np.memmap, np.recarray, array.array, bytes, bytearray, mmap.mmap)
_TENSORS = ("torch.Tensor", "torch.nn.parameter.Parameter", "pyopencl.array.Array")
_MEMMAP_ATTRIBUTES = vars(np.empty(0).view(np.memmap)).keys()
# What a class can define without giving its instances state or behaviour.
_STATELESS_NAMES = {
    "__annotate_func__", "__annotations__", "__annotations_cache__", "__array_finalize__",
    "__dict__", "__doc__", "__firstlineno__", "__init__", "__module__", "__new__",
    "__orig_bases__", "__parameters__", "__slotnames__", "__slots__", "__static_attributes__",
    "__weakref__",
}  # fmt: skip
# The modes that `Image.fromarray` finds again from an array.
_PLAIN_MODES = {"1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F", "RGB", "RGBA"}


def check_meaning(value: Any, where: str, in_place: bool = False) -> None:
    """Refuse `value` if sending only its elements would lose information.

    With `in_place` it may get written, so the advice must not lead to a copy.
    """
    if (loss := _loss(value if in_place else without_empty_mask(value))) is None:
        return
    lost, advice = loss
    name = type(value).__name__
    if in_place:
        advice = f"use a plain NumPy array for each of its parts, and make the {name} from those"
    raise UnsupportedTypeError(f"{where} is a {name}, whose {lost} would be lost; {advice}")


def without_empty_mask(value: Any) -> Any:
    """Return the data of a masked array in which nothing is masked, and otherwise `value`."""
    if type(value) is getattr(sys.modules.get("numpy.ma"), "MaskedArray", None):
        data = value.data
    elif is_instance_of(value, "astropy.utils.masked", "MaskedNDArray"):
        data = value.unmasked
    else:
        return value
    means_more = np.count_nonzero(value.mask) or _has(value, "unit") or _has(value, "units")
    return value if means_more else data


def check_assigned(value: Any, where: str) -> None:
    """Like `check_meaning`, for what NumPy will convert: numbers and nested lists too."""
    if isinstance(value, list | tuple):
        for item in value:
            check_assigned(item, where)
    elif type(value) not in _NUMBERS:
        check_meaning(value, where)


def check_dtype(dtype: np.dtype[Any], where: str) -> None:
    """Refuse a dtype that has metadata."""
    if has_metadata(dtype):
        bare = repr(dtype.str) if dtype.names is None else np.dtype((np.void, dtype))
        raise UnsupportedTypeError(
            f"{where} has metadata, such as h5py's enum names or encoding, which would be lost; "
            f"pass `value.view({bare})`, and view what arrives as the original dtype"
        )


def declares(value: Any, protocol: str) -> bool:
    """Tell whether `value` itself has that attribute, and not a wrapped array by `__getattr__`."""
    own = hasattr(type(value), protocol) or protocol in getattr(value, "__dict__", ())
    return own and hasattr(value, protocol)


def _loss(value: Any) -> Loss | None:
    cls = type(value)
    if cls is np.ndarray or hasattr(cls, "_b_base_") or hasattr(cls, "_held"):
        return None  # a struct's members may have any name
    if isinstance(value, np.generic):
        return None if cls is value.dtype.type else ("class", "pass `value.dtype.type(value)`")
    return _library_loss(value) or _mask_or_unit(value) or _subclass_loss(value)


def is_instance_of(value: Any, module: str, name: str) -> bool:
    """Like `isinstance` for the class `module.name`, without importing that module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _library_loss(value: Any) -> Loss | None:
    if is_instance_of(value, "torch", "Tensor"):
        if value.is_neg() or value.is_conj():
            return "pending negation or conjugation", "pass `value.resolve_conj().resolve_neg()`"
    elif isinstance(value, np.matrix):
        return "matrix product", "pass `np.asarray(value)`, and call np.asmatrix on what arrives"
    elif type(value).__name__ == "chararray":
        return "disregard of trailing blanks", "pass `np.char.rstrip(np.asarray(value))`"
    elif is_instance_of(value, "astropy.io.fits", "FITS_rec"):
        return "scaling, booleans and units", (
            "send `{name: np.asarray(value[name]) for name in value.names}` and "
            "`value.columns.units`"
        )
    elif is_instance_of(value, "PIL.Image", "Image"):
        if value.mode not in _PLAIN_MODES or "transparency" in value.info:
            return "mode, palette or transparency", (
                "send `(value.mode, value.size, value.tobytes(), value.getpalette(None))` and "
                "`value.info.get('transparency')`"
            )
    elif is_instance_of(value, "pyarrow", "Scalar"):
        return "type", "pass `value.as_py()`"
    elif is_instance_of(value, "pyarrow", "Array") and value.null_count:
        return "nulls", "send `value.drop_null()` and `np.asarray(value.is_null())`"
    return None


def _has(value: Any, name: str) -> bool:
    # A record array shows its fields as attributes, and pandas has a method called mask.
    if isinstance(value, np.recarray) and name in (value.dtype.names or ()):
        return False
    found = getattr(value, name, None)
    return found is not None and type(found) is not int and not callable(found)


def _mask_or_unit(value: Any) -> Loss | None:
    if _has(value, "mask"):
        if not isinstance(value, np.ndarray):
            return "mask", SEND_PARTS
        data = "value.unmasked" if hasattr(value, "unmasked") else "np.ma.getdata(value)"
        return "mask", (
            f"send `{data}` and `np.ma.getmaskarray(value)`, or in a sum pass `value.filled(0)`"
        )
    if not (_has(value, "unit") or _has(value, "units")):
        return None
    if hasattr(value, "m_as"):
        numbers = "value.m_as(unit)"
    elif hasattr(value, "to_value"):
        numbers = "value.to_value(unit)"
    elif is_instance_of(value, "astropy.table.column", "BaseColumn"):
        numbers = "value.quantity.to_value(unit)"
    else:
        return "unit", SEND_PARTS
    return "unit", f"choose one unit for all ranks, and pass `{numbers}`"


def _subclass_loss(value: Any) -> Loss | None:
    base, adds_members = _plain_base_of(type(value))  # type: ignore[arg-type]
    if base is None:
        return None
    attributes = getattr(value, "__dict__", {}).keys()
    if base is np.memmap:
        attributes -= _MEMMAP_ATTRIBUTES
    if not adds_members and not (attributes and base in _PLAIN_CONTAINERS):
        return None
    if is_instance_of(value, "astropy.table.column", "BaseColumn"):
        return "name and description", "send `value.data`, and beside it the attributes you need"
    return "attributes or methods", (
        f"read its values by its own methods into a plain {base.__name__}, and send its "
        "attributes beside that"
    )


@functools.lru_cache(256)
def _plain_base_of(cls: type) -> tuple[type | None, bool]:
    """Return the base that is known to hold only elements, and whether `cls` adds to that."""
    for base in cls.__mro__:
        if base in _PLAIN_CONTAINERS or f"{base.__module__}.{base.__name__}" in _TENSORS:
            added = (each for each in cls.__mro__ if each not in base.__mro__)
            return base, any(vars(each).keys() - _STATELESS_NAMES for each in added)
    return None, False
