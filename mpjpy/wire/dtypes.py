"""Translates between NumPy dtypes and the type descriptions of the format.

A description is a tree: "name:bytes" for a scalar, [element, shape] for a sub-array, and a dict
of fields for a record. It holds no byte order, offsets or padding.
"""

import math
import re
import reprlib
import sys
from collections.abc import Iterator
from typing import Any, TypeAlias

import msgpack
import numpy as np

from mpjpy.errors import FormatError, TypeMismatchError, UnsupportedTypeError

TypeTree: TypeAlias = "str | list[Any] | dict[str, Any]"
Piece: TypeAlias = tuple[int, int, int]

MSGPACK_ERRORS = (ValueError, TypeError, OverflowError, RecursionError, msgpack.UnpackException)
"""What msgpack raises for damaged input."""

_MAX_NESTING = 32
_MAX_SUBARRAY_AXES = 32
_MAX_ITEMSIZE = 2**31 - 1
_NAMES = {
    "b": "bool", "i": "int", "u": "uint", "f": "float", "c": "complex",
    "S": "bytes", "U": "text", "V": "void", "M": "datetime", "m": "timedelta",
}  # fmt: skip
_KINDS = {name: kind for kind, name in _NAMES.items()}
_SIZES = {
    "bool": (1,), "int": (1, 2, 4, 8), "uint": (1, 2, 4, 8), "float": (2, 4, 8),
    "complex": (8, 16), "datetime": (8,), "timedelta": (8,),
}  # fmt: skip
_SCALAR = re.compile(r"([a-z]+)(?:\[(\w{1,32})\])?:(0|[1-9]\d{0,9})", re.ASCII)
# By mantissa bits: the format's name, the bytes that hold the value, and the unit of a swap.
_LONG_FORMATS = {63: ("x87", 10, 10), 112: ("binary128", 16, 16), 105: ("doubledouble", 16, 8)}
_LONG_FORMAT, _LONG_SIZE, _LONG_UNIT = _LONG_FORMATS.get(
    np.finfo(np.longdouble).nmant, ("binary64", 8, 8)
)


def describe(dtype: np.dtype[Any]) -> bytes:
    """Return the description of `dtype`, or raise UnsupportedTypeError."""
    packed: bytes = msgpack.packb(_tree(dtype, 0), unicode_errors="surrogatepass")
    return packed


def parse(description: bytes) -> tuple[TypeTree, int]:
    """Return the tree of a description from the wire, and the bytes of one element."""
    try:
        # msgpack allocates each list by its declared length.
        tree = msgpack.unpackb(
            description, unicode_errors="surrogatepass", max_array_len=_MAX_SUBARRAY_AXES
        )
    except MSGPACK_ERRORS as error:
        raise FormatError(f"a type description is not valid msgpack ({error!r})") from None
    size = _size(tree, 0)
    if msgpack.packb(tree, unicode_errors="surrogatepass") != description:
        raise FormatError("a type description repeats a field, or is not in its shortest form")
    return tree, size


def _tree(dtype: np.dtype[Any], depth: int) -> TypeTree:
    if depth > _MAX_NESTING:
        raise UnsupportedTypeError(f"its records are nested more than {_MAX_NESTING} deep")
    if dtype.subdtype is not None:
        return [_tree(dtype.subdtype[0], depth + 1), list(dtype.subdtype[1])]
    if dtype.names is not None:
        if any(field[2:] not in ((), (None,)) for field in (dtype.fields or {}).values()):
            raise UnsupportedTypeError(f"the field titles of {dtype} would be lost")
        return {name: _tree(dtype[name], depth + 1) for name in dtype.names}
    if dtype.type.__module__ == "ml_dtypes":
        return f"ml[{dtype.type.__name__}]:{dtype.itemsize}"
    if dtype.kind not in _NAMES or dtype.hasobject or dtype.isbuiltin == 2:
        raise UnsupportedTypeError(f"elements of dtype {dtype} are not plain fixed-size values")
    if _is_long(dtype):
        if dtype.kind == "c":
            return f"clongdouble[{_LONG_FORMAT}]:{2 * _LONG_SIZE}"
        return f"longdouble[{_LONG_FORMAT}]:{_LONG_SIZE}"
    unit = dtype.str[3:] if dtype.kind in "Mm" else ""
    return f"{_NAMES[dtype.kind]}{unit}:{dtype.itemsize}"


def _is_long(dtype: np.dtype[Any]) -> bool:
    # Not by dtype.char: ml_dtypes gives "G" to one of its 8-bit floats.
    return dtype.type in (np.longdouble, np.clongdouble) and _LONG_SIZE > 8


def _size(tree: Any, depth: int) -> int:
    size = -1
    if depth > _MAX_NESTING:
        raise FormatError(f"a type description is nested more than {_MAX_NESTING} deep")
    if isinstance(tree, str) and (match := _SCALAR.fullmatch(tree)):
        name, count = match[1], int(match[3])
        if count in _SIZES.get(name, (count,)) and not (name == "text" and count % 4):
            size = count
    elif isinstance(tree, dict) and all(isinstance(name, str) for name in tree):
        size = sum(_size(field, depth + 1) for field in tree.values())
    elif isinstance(tree, list) and len(tree) == 2 and depth and _is_shape(tree[1]):
        size = _size(tree[0], depth + 1) * math.prod(tree[1])
    if not 0 <= size <= _MAX_ITEMSIZE:
        raise FormatError(f"{reprlib.repr(tree)[:80]} is not a valid type description")
    return size


def _is_shape(shape: Any) -> bool:
    return (
        isinstance(shape, list)
        and 0 < len(shape) <= _MAX_SUBARRAY_AXES
        and all(type(extent) is int and 0 <= extent <= _MAX_ITEMSIZE for extent in shape)
    )


def native_dtype(tree: TypeTree) -> np.dtype[Any]:
    """Return the packed dtype in native byte order, or raise UnsupportedTypeError."""
    try:
        dtype = _native(tree)
        if _tree(dtype, 0) == tree:
            return dtype
    except (TypeError, ValueError, KeyError, OverflowError) as error:
        if isinstance(error, UnsupportedTypeError):
            raise
    raise UnsupportedTypeError(f"this rank's NumPy has no element type {str(tree)[:200]}")


def _native(tree: TypeTree) -> np.dtype[Any]:
    if isinstance(tree, dict):
        return np.dtype({"names": list(tree), "formats": [_native(f) for f in tree.values()]})
    if isinstance(tree, list):
        return np.dtype((_native(tree[0]), tuple(tree[1])))
    match = _SCALAR.fullmatch(tree)
    assert match
    name, detail, size = match[1], match[2], int(match[3])
    if name == "ml":
        return _ml_dtype(detail)
    if name in ("longdouble", "clongdouble"):
        if detail != _LONG_FORMAT:
            raise UnsupportedTypeError(
                f"the message holds longdouble in the {detail} format, but this rank's is "
                f"{_LONG_FORMAT}; send float64 if that is precise enough"
            )
        return np.dtype(name)
    code = f"{_KINDS[name]}{size // 4 if name == 'text' else size}"
    if detail and (name not in ("datetime", "timedelta") or detail[0] == "0"):
        raise ValueError(tree)
    return np.dtype(f"{code}[{detail}]" if detail else code)


def _ml_dtype(name: str) -> np.dtype[Any]:
    try:
        import ml_dtypes
    except ImportError:
        raise UnsupportedTypeError(f"the message holds {name}; install ml_dtypes here") from None
    scalar = vars(ml_dtypes)[name]
    if not (isinstance(scalar, type) and issubclass(scalar, np.generic)):
        raise KeyError(name)
    return np.dtype(scalar)


def _swap_unit(dtype: np.dtype[Any]) -> int:
    if dtype.type.__module__ == "ml_dtypes":
        return dtype.itemsize // (2 if "complex" in dtype.type.__name__ else 1)
    return {"S": 1, "V": 1, "U": 4, "c": dtype.itemsize // 2}.get(dtype.kind, dtype.itemsize)


def _is_big(dtype: np.dtype[Any]) -> bool:
    return (sys.byteorder == "big") == dtype.isnative


def stored_order(dtype: np.dtype[Any]) -> bool | None:
    """Return whether the first value that has a byte order is big-endian; None if none has."""
    base = dtype.base
    if base.names is None:
        return _is_big(base) if _swap_unit(base) > 1 else None
    orders = (stored_order(base[name]) for name in base.names)
    return next((order for order in orders if order is not None), None)


def pieces(
    tree: TypeTree, dtype: np.dtype[Any], big: bool, offset: int = 0, present: bool = True
) -> Iterator[Piece]:
    """Yield where in an element of `dtype` each packed part lies: (offset, length, swap unit).

    Raises TypeMismatchError unless `dtype` holds the same types under the same field names.
    What lies in an empty sub-array is not `present`: it is compared, but not expanded, since no
    data bounds its size.
    """
    if isinstance(tree, dict):
        if dtype.fields is None or set(dtype.names or ()) != set(tree):
            raise TypeMismatchError(f"{dtype} does not have the fields {list(tree)}")
        for name, field in tree.items():
            yield from pieces(field, dtype[name], big, offset + dtype.fields[name][1], present)
    elif isinstance(tree, list):
        if dtype.subdtype is None or list(dtype.shape) != tree[1]:
            raise TypeMismatchError(f"{dtype} is not a sub-array of shape {tuple(tree[1])}")
        count = math.prod(tree[1]) if present else 0
        yield from _repeated(tree[0], dtype.subdtype[0], big, offset, count)
    elif _tree(dtype, 0) != tree:
        raise TypeMismatchError(f"{dtype} is not {tree}")
    elif _is_long(dtype):
        # The padding of an x87 value follows it, or precedes it once NumPy has swapped it.
        slot = np.dtype(np.longdouble).itemsize
        lead = 0 if dtype.isnative else slot - _LONG_SIZE
        for start in range(0, dtype.itemsize, slot):
            yield offset + start + lead, _LONG_SIZE, _LONG_UNIT if _is_big(dtype) != big else 1
    elif dtype.kind == "b":
        yield offset, 1, 0
    elif dtype.itemsize:
        yield offset, dtype.itemsize, _swap_unit(dtype) if _is_big(dtype) != big else 1


def _repeated(
    tree: TypeTree, dtype: np.dtype[Any], big: bool, offset: int, count: int
) -> Iterator[Piece]:
    inner = list(pieces(tree, dtype, big, present=count > 0))
    if len(inner) == 1 and inner[0][1] == dtype.itemsize and count:
        yield offset, dtype.itemsize * count, inner[0][2]
    elif inner:
        for start in range(offset, offset + count * dtype.itemsize, dtype.itemsize):
            for at, length, unit in inner:
                yield start + at, length, unit
