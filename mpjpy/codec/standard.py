"""The standard types, which are registered from the start under reserved names.

Each is sent as a list of parts. Their types are checked before anything is made of them, since a
constructor that takes any iterable would also take `range(10**12)`.
"""

import argparse
import builtins
import decimal
import re
import sys
import uuid
import zoneinfo
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from fractions import Fraction
from functools import partial
from operator import attrgetter
from pathlib import PosixPath, PurePosixPath, PureWindowsPath
from types import EllipsisType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from mpjpy import errors
from mpjpy.codec import classes, numpy_values, stand_ins
from mpjpy.errors import Error, FormatError, LimitError, UnsupportedTypeError

FAULTS = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError)
"""What a constructor raises for parts that make no value."""

_MOST_BITS = 1 << 18  # dividing two numbers takes the product of their lengths
_STRICT = decimal.Context(capitals=1, traps=[decimal.InvalidOperation])
_ZONE = re.compile(r"[\w+-]{1,64}(/[\w+-]{1,64}){0,4}", re.ASCII)
_SAFETIES = {safety.value: safety for safety in uuid.SafeUUID}
_EXCEPTIONS = {
    prefix + cls.__name__: cls
    for prefix, module in (("", builtins), ("mpjpy.", errors))
    for cls in vars(module).values()
    if isinstance(cls, type) and issubclass(cls, BaseException)
    if cls.__module__ == module.__name__
}
_EXCEPTION_NAMES = {cls: name for name, cls in _EXCEPTIONS.items()}


class StandardType(NamedTuple):
    """The encoding of one standard type.

    `split` turns a value into parts, and `make` takes those as its arguments. `parts` has the name
    and the type of each part.
    """

    cls: type | None
    """None if its class alone does not select it."""
    split: Callable[[Any], Sequence[Any]]
    make: Callable[..., Any]
    parts: dict[str, Any]

    def decode(self, name: str, parts: Any) -> Any:
        """Return the value, or raise one of mpjpy's errors."""
        try:
            if type(parts) is not list or len(parts) != len(self.parts):
                raise ValueError(f"it does not have {len(self.parts)} parts")
            if not all(map(isinstance, parts, self.parts.values())):
                raise ValueError("a part has the wrong type")
            return self.make(*parts)
        except (Error, MemoryError):
            raise
        except FAULTS as error:
            raise malformed(name, error) from error


def malformed(name: str, cause: Exception) -> FormatError:
    return FormatError(f"the message holds a malformed {name}: {cause!s:.200}")


class Whole:
    """A wrapper for a checkpoint's shared value, whose arrays must not be split among ranks.

    It is decoded as the value itself.
    """

    def __init__(self, value: Any) -> None:
        self.value = value


class Checkpoint(NamedTuple):
    """A checkpoint's dict, with what else `Grid.dump` was given. It is decoded as the dict.

    The items at the positions from `first_rows` up to `first_shared` are rows.
    """

    items: dict[Any, Any]
    first_rows: int
    first_shared: int
    dimensions: dict[Any, list[str]]
    attrs: dict[Any, dict[str, Any]]


def _attributes(cls: type, make: Any = None, /, **parts: Any) -> StandardType:
    return StandardType(cls, attrgetter(*parts), make or cls, parts)


def _entry(cls: type | None, split: Any, make: Any, /, **parts: Any) -> StandardType:
    return StandardType(cls, split, make, parts)


def _check_division(*numbers: int) -> None:
    if sum(number.bit_length() > _MOST_BITS for number in numbers) > 1:
        raise LimitError(
            f"only one integer of a Fraction or a range may pass {_MOST_BITS} bits; send a tuple"
        )


def _range_parts(value: range) -> Sequence[int]:
    parts = start, stop, _ = value.start, value.stop, value.step
    if start.bit_length() + stop.bit_length() > _MOST_BITS:
        _check_division(*parts)
    return parts


def _range(start: int, stop: int, step: int) -> range:
    if start.bit_length() + stop.bit_length() > _MOST_BITS:
        _check_division(start, stop, step)
    return range(start, stop, step)


def _fraction_parts(value: Fraction) -> Sequence[int]:
    numerator, denominator = value.as_integer_ratio()
    parts = int(numerator), int(denominator)  # which may be NumPy's
    if parts[1].bit_length() > _MOST_BITS:
        _check_division(*parts)
    return parts


def _fraction(numerator: int, denominator: int) -> Fraction:
    if denominator.bit_length() > _MOST_BITS:
        _check_division(numerator, denominator)
    return Fraction(numerator, denominator)


def _with_length(container: Any, count: int) -> Any:
    if len(container) != count:
        raise ValueError("two of its keys or members are equal here")
    return container


def _dict(items: list[Any]) -> Any:
    return _with_length(dict(zip(items[::2], items[1::2], strict=True)), len(items) // 2)


def _with_attributes(value: Any, attributes: dict[Any, Any]) -> Any:
    vars(value).update(attributes)
    return value


def _set(cls: type) -> StandardType:
    return _entry(
        cls, lambda v: [v], lambda items: _with_length(cls(items), len(items)), members=list
    )


def _mapping(cls: type) -> StandardType:
    def make(items: dict[Any, Any], attributes: dict[Any, Any]) -> Any:
        return _with_attributes(cls(items), attributes)

    return _entry(cls, lambda v: [dict(v.items()), vars(v)], make, items=dict, attributes=dict)


def _namespace(cls: type) -> StandardType:
    return _entry(cls, lambda v: [vars(v)], lambda a: _with_attributes(cls(), a), attributes=dict)


def _path(cls: type) -> StandardType:
    return _entry(cls, lambda path: [str(path)], cls, text=str)


def _time_of_day(cls: type, **day: Any) -> StandardType:
    parts = day | dict.fromkeys(("hour", "minute", "second", "microsecond"), int)
    parts |= {"tzinfo": tzinfo | None, "fold": int}
    return _attributes(cls, lambda *parts: cls(*parts[:-1], fold=parts[-1]), **parts)


def _timezone_parts(zone: Any) -> list[Any]:
    offset = zone.utcoffset(None)
    # `tzname` makes up a name for a zone that has none, but `repr` shows only one that was given.
    has_name = repr(zone) != repr(timezone(offset))
    return [offset // timedelta.resolution, zone.tzname(None) if has_name else None]


def _timezone(microseconds: int, name: str | None) -> timezone:
    offset = timedelta(microseconds=microseconds)
    return timezone(offset) if name is None else timezone(offset, name)


def _zone_parts(zone: zoneinfo.ZoneInfo) -> list[Any]:
    if not _ZONE.fullmatch(zone.key or ""):
        raise UnsupportedTypeError(f"{zone!r} has no key by which another rank could find it")
    return [zone.key]


def _zone(key: str) -> zoneinfo.ZoneInfo:
    if not _ZONE.fullmatch(key):
        raise ValueError("its key is not the name of a time zone")
    try:
        return zoneinfo.ZoneInfo(key)
    except (zoneinfo.ZoneInfoNotFoundError, OSError):
        raise UnsupportedTypeError(
            f"the message holds the time zone {key!r}, which this rank lacks; install tzdata"
        ) from None


def _uuid(data: bytes, is_safe: int | None) -> uuid.UUID:
    return uuid.UUID(bytes=data, is_safe=_SAFETIES[is_safe])


def _exception_parts(error: BaseException) -> list[Any]:
    return [_EXCEPTION_NAMES[type(error)], *classes.exception_parts(error)]


def _exception(name: str, args: Any, attributes: Any) -> Any:
    if name not in _EXCEPTIONS:
        raise UnsupportedTypeError(f"this rank's Python has no built-in exception {name!r:.80}")
    return classes.exception(_EXCEPTIONS[name], args, attributes)


_DAY = {"year": int, "month": int, "day": int}
_TABLE = {
    "set": _set(set),
    "frozenset": _set(frozenset),
    "dict": _entry(None, lambda entries: [entries], _dict, items=list),
    "OrderedDict": _mapping(OrderedDict),
    "Counter": _mapping(Counter),
    "deque": _entry(deque, lambda v: [list(v), v.maxlen], deque, items=list, maxlen=int | None),
    "SimpleNamespace": _namespace(SimpleNamespace),
    "Namespace": _namespace(argparse.Namespace),
    "range": _entry(range, _range_parts, _range, start=int, stop=int, step=int),
    "slice": _attributes(slice, start=object, stop=object, step=object),
    "Ellipsis": _entry(EllipsisType, lambda _: [], lambda: ...),
    "date": _attributes(date, **_DAY),
    "time": _time_of_day(time),
    "datetime": _time_of_day(datetime, **_DAY),
    "timedelta": _attributes(timedelta, days=int, seconds=int, microseconds=int),
    "timezone": _entry(timezone, _timezone_parts, _timezone, microseconds=int, name=str | None),
    "ZoneInfo": _entry(zoneinfo.ZoneInfo, _zone_parts, _zone, key=str),
    "Decimal": _entry(
        decimal.Decimal, lambda number: [_STRICT.to_sci_string(number)],
        partial(decimal.Decimal, context=_STRICT), text=str,
    ),
    "Fraction": _entry(Fraction, _fraction_parts, _fraction, numerator=int, denominator=int),
    "UUID": _entry(
        uuid.UUID, attrgetter("bytes", "is_safe._value_"), _uuid, bytes=bytes, is_safe=int | None
    ),
    "PosixPath": _path(PosixPath),
    "PurePosixPath": _path(PurePosixPath),
    "PureWindowsPath": _path(PureWindowsPath),
    "exception": _entry(None, _exception_parts, _exception, type=str, args=tuple, attributes=dict),
    "StandIn": _entry(
        stand_ins.StandIn, stand_ins.parts_of, stand_ins.stand_in,
        repr=str, str=str, name=str | None,
    ),
    "dtype": _entry(
        None, numpy_values.dtype_parts, numpy_values.dtype,
        kind=str, layout=list, metadata=dict | None,
    ),
    "strings": _entry(
        None, numpy_values.strings_parts, numpy_values.strings,
        dtype=np.dtype, shape=list, items=list,
    ),
    "MaskedArray": _entry(
        None, numpy_values.masked_parts, numpy_values.masked,
        data=np.ndarray, mask=np.ndarray | None, fill_value=np.ndarray, hard=bool,
    ),
    "masked": _entry(None, lambda _: [], lambda: np.ma.masked),
    "whole": _entry(Whole, lambda whole: [whole.value], lambda value: value, value=object),
    "checkpoint": _entry(
        Checkpoint, list, lambda items, *_: items,
        items=dict, first_rows=int, first_shared=int, dimensions=dict, attrs=dict,
    ),
}  # fmt: skip
TABLE = {f"mpjpy.{name}": row for name, row in _TABLE.items()}
_NAMES = {row.cls: name for name, row in TABLE.items()}
IMMUTABLE = frozenset([
    range, EllipsisType, date, time, datetime, timedelta, timezone, zoneinfo.ZoneInfo,
    decimal.Decimal, Fraction, uuid.UUID, PosixPath, PurePosixPath, PureWindowsPath,
])  # fmt: skip


def name_for(cls: type) -> str | None:
    """Return the name under which instances of exactly `cls` are sent, if it is a standard type."""
    if cls in _EXCEPTION_NAMES:
        return "mpjpy.exception"
    if issubclass(cls, np.dtype):
        return "mpjpy.dtype"
    if issubclass(cls, np.ndarray) and "numpy.ma" in sys.modules:  # which is slow to import
        return {np.ma.MaskedArray: "mpjpy.MaskedArray", type(np.ma.masked): "mpjpy.masked"}.get(cls)
    return _NAMES.get(cls)
