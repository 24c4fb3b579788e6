"""Fills structs whose memory is not what a message holds: all is checked, then all is written."""

from collections.abc import Callable
from functools import partial
from operator import setitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.buffer.mismatch import Mismatch
from mpjpy.errors import ShapeMismatchError, TypeMismatchError
from mpjpy.memory.addresses import c_string, hold, pointer_at
from mpjpy.memory.layouts import AGGREGATES, dtype_of
from mpjpy.memory.pointer import Pointer
from mpjpy.memory.travel import Link
from mpjpy.selections import last_writes, structs_in
from mpjpy.selections.structs import StructSelection, field, structs_at

Writes = list[Callable[[], object]]


class _RangeError(TypeMismatchError, OverflowError):
    """A value came as 64 bits, and the receiver's member is narrower."""


class Staged:
    """An `out` that holds such structs. The message arrives in new memory first."""

    def __init__(self, given: Any) -> None:
        self.given = given

    def land(self, value: Any) -> Any:
        """Put `value` into `out` and return the result, or raise with `out` untouched."""
        from mpjpy.buffer.frames import dumps, loads  # which unpack with this module

        writes: Writes = []
        rest, outs = _split(value, self.given, "out", writes)
        if outs is not None:
            loads(dumps(rest), out=outs)
        for write in writes:
            write()
        return _result(value, self.given)


def _split(value: Any, out: Any, where: str, writes: Writes) -> tuple[Any, Any]:
    """Plan the writes to structs. Return what is left of `value` and `out`, with None in gaps."""
    if out is None:
        return None, None
    if isinstance(out, dict):
        if type(value) is not dict or value.keys() != out.keys():
            raise Mismatch(ShapeMismatchError, _summary(out), where, _summary(value))
        names = {
            key: f'{where}["{key}"]' if type(key) is str else f"{where}[{key!r}]" for key in out
        }
        parts = {key: _split(value[key], out[key], names[key], writes) for key in out}
        return {key: parts[key][0] for key in out}, {key: parts[key][1] for key in out}
    if isinstance(out, list | tuple):
        if type(value) not in (list, tuple) or len(value) != len(out):
            raise Mismatch(ShapeMismatchError, _summary(out), where, _summary(value))
        items = [_split(value[i], out[i], f"{where}[{i}]", writes) for i in range(len(out))]
        return [item[0] for item in items], [item[1] for item in items]
    structs = structs_in(out, where)
    if structs is None:
        return value, out
    writes += writes_for(structs, value, where)
    return None, None


def _result(value: Any, out: Any) -> Any:
    if isinstance(out, dict):
        return {key: _result(item, out[key]) for key, item in value.items()}
    if isinstance(out, list | tuple):
        return type(value)(map(_result, value, out))
    return value if out is None else out


def writes_for(structs: StructSelection, value: Any, where: str) -> Writes:
    """Return the steps, which cannot fail, that put `value` into `structs`; or raise Mismatch."""
    source, travel = structs_in(value, "the message"), structs.travel
    records = value if source is None else source.copied("the message")
    _check_array(records, travel.carried, structs.shape, where)
    records = np.asarray(records)
    for path in travel.narrow:
        _check_range(field(records, path), field(structs.whole, path).dtype, _at(where, path))
    key, kept = structs.key, records
    if key is not ...:
        indexes, kept = last_writes(key[-1], len(key) - 1, records)
        key = (*key[:-1], indexes)
    writes: Writes = [
        partial(setitem, field(structs.whole, path), key, field(kept, path))
        for path in travel.values
    ]
    for link in travel.links:
        items, slots = list(field(records, link.path).flat), structs.slots(link)
        name = _at(where, link.path)
        if link.element is None:
            texts = [_text(item, name) for item in items]
            writes += [
                partial(hold, structs.held, *each) for each in zip(slots, texts, strict=True)
            ]
            continue
        sent = field(records, link.length).ravel().tolist()
        for item, length, slot, room in zip(items, sent, slots, structs.lengths(link), strict=True):
            writes += _data_writes(structs, link, item, length, slot, room, name)
    return writes


def _data_writes(
    structs: StructSelection, link: Link, data: Any, length: int, slot: int, room: int, where: str
) -> Writes:
    dtype, writes = dtype_of(link.element), Writes()
    pointer = pointer_at(structs.held, slot, dtype)
    if data is None:
        if pointer and length:
            raise Mismatch(ShapeMismatchError, "data", where, f"null, with the length {length}")
        return writes
    if not isinstance(data, np.ndarray) or data.shape != (length,):
        raise Mismatch(ShapeMismatchError, f"{length} elements", where, _summary(data))
    if not pointer:
        pointer = Pointer.allocate(dtype, length)
        writes.append(partial(hold, structs.held, slot, pointer))
    else:
        room = room if pointer.limit is None else pointer.limit
        if length > room:
            raise Mismatch(ShapeMismatchError, f"at most {room} elements", where, _summary(data))
        pointer.limit = length
    target = np.asarray(pointer)
    if not target.flags.writeable:
        raise Mismatch(TypeMismatchError, "no data for read-only memory", where, _summary(data))
    if issubclass(link.element, AGGREGATES):
        return writes + writes_for(structs_at(pointer, link.element), data, where)
    _check_array(data, np.dtype(getattr(link.element, "_travels_as_", dtype)), (length,), where)
    if data.itemsize > dtype.itemsize:
        _check_range(data, dtype, where)
    return [*writes, partial(setitem, target, ..., data)]


def same_fields(one: np.dtype[Any], other: np.dtype[Any]) -> bool:
    """Tell whether two dtypes differ only in byte order, padding and the order of fields."""
    if one.shape != other.shape:
        return False
    one, other = one.base, other.base
    if one.names is None or other.names is None:
        return bool(np.can_cast(one, other, "equiv"))
    names = set(one.names)
    return names == set(other.names) and all(same_fields(one[n], other[n]) for n in names)


def _check_array(value: Any, dtype: np.dtype[Any], shape: tuple[int, ...], where: str) -> None:
    if isinstance(value, np.ndarray) and not same_fields(value.dtype, dtype):
        raise Mismatch(TypeMismatchError, f"{dtype} {shape}", where, _summary(value))
    if not isinstance(value, np.ndarray) or value.shape != shape:
        raise Mismatch(ShapeMismatchError, f"{dtype} {shape}", where, _summary(value))


def _check_range(values: NDArray[Any], dtype: np.dtype[Any], where: str) -> None:
    bounds = np.iinfo(dtype)
    for extreme in (int(values.min()), int(values.max())) if values.size else ():
        if not bounds.min <= extreme <= bounds.max:
            raise Mismatch(_RangeError, f"{bounds.min} to {bounds.max}", where, str(extreme))


def _text(item: Any, where: str) -> Pointer:
    try:
        return c_string(item, where)
    except (TypeError, ValueError):
        raise Mismatch(TypeMismatchError, "text without NULs", where, _summary(item)) from None


def _at(where: str, path: tuple[str, ...]) -> str:
    return ".".join((where, *path))


def _summary(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {value.shape}"
    if isinstance(value, dict):
        return f"a dict of {len(value)} items ({str([k for k in value if type(k) is str])[:200]})"
    if isinstance(value, list | tuple):
        return f"a sequence of {len(value)} items"
    return "None" if value is None else f"a value of type {type(value).__name__}"
