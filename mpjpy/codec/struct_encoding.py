"""Encodes structs as records, and decodes those as the registered class or as records."""

import ctypes
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpjpy.codec.mismatch import Mismatch
from mpjpy.codec.registry import BY_CLASS, BY_NAME, STRUCT_CLASSES, STRUCT_NAMES, Codec
from mpjpy.codec.struct_writes import same_fields, writes_for
from mpjpy.errors import FormatError, UnsupportedTypeError
from mpjpy.memory.c_types import AGGREGATES
from mpjpy.memory.struct_classes import Struct
from mpjpy.memory.struct_layouts import MemberPath, layout_of
from mpjpy.memory.struct_storage import StructStorage
from mpjpy.selections import IndexedStructs, Records, as_array, as_selection, structs_in
from mpjpy.selections.struct_selections import member_view, select_structs, set_object

NAME = "mpjpy.struct"
CANDIDATES = (StructStorage, IndexedStructs, Records, ctypes.Array, *AGGREGATES)
"""The classes whose instances go through `sendable`."""


class _EncodedStructs(NamedTuple):
    """Structs as a message holds them: a class's name, plain records, and pointers' data."""

    name: str | None
    records: Any
    references: dict[MemberPath, list[Any]]


def sendable(value: Any, where: str) -> Any:
    """Return the payload for `value`: plain records, unless a name or pointers come too."""
    structs, name = structs_in(value, where), None
    records: Any
    if structs is None:
        records = as_array(value, where)
    else:
        records, name = as_selection(value, where), STRUCT_NAMES.get(structs.layout.ctype)
    references: dict[MemberPath, list[Any]] = {}
    if isinstance(records, np.ndarray):
        records = np.asarray(records)
        if records.dtype.hasobject:
            records = _without_objects(records, references, where)
    return _EncodedStructs(name, records, references) if name or references else records


def is_named(cls: Any) -> bool:
    """Tell whether `cls` is a registered ctypes struct, or an array of those."""
    while issubclass(cls, ctypes.Array):
        cls = cls._type_
    return cls in STRUCT_NAMES


def allocated(name: str | None, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Any:
    """Return new structs of the class `name` if such records can be received into them."""
    cls = STRUCT_CLASSES.get(name or "")
    if cls is None:
        return None
    layout = layout_of(getattr(cls, "ctype", cls))
    fits = not layout.narrow and same_fields(dtype, layout.wire_dtype)
    return _new(cls, shape) if fits else None


def _new(cls: Any, shape: tuple[int, ...]) -> Any:
    if issubclass(cls, Struct):
        return cls.create(*shape) if len(shape) < 2 else None
    for extent in reversed(shape):
        cls *= extent
    return cls()


def _decode(parts: list[Any]) -> Any:
    name, records, references = parts
    if references:
        records = _with_objects(records, references)
    made = _new(STRUCT_CLASSES[name], records.shape) if name in STRUCT_CLASSES else None
    if made is None:
        return records
    try:
        writes = writes_for(select_structs(made, name), records, f"the struct {name!r}")
    except Mismatch as mismatch:
        error = mismatch.worded(None)
        error.payload = records
        raise error from None
    for write in writes:
        write()
    return made


def _leaves(dtype: np.dtype[Any], path: MemberPath = ()) -> dict[MemberPath, np.dtype[Any]]:
    base = dtype.base
    if base.names is None:
        return {path: base}
    return {
        at: leaf for name in base.names for at, leaf in _leaves(base[name], (*path, name)).items()
    }


def _retyped(dtype: np.dtype[Any], paths: Any, kind: type, path: MemberPath = ()) -> np.dtype[Any]:
    base = dtype.base
    if base.names is not None:
        base = np.dtype([(n, _retyped(base[n], paths, kind, (*path, n))) for n in base.names])
    return np.dtype((kind if path in paths else base, dtype.shape))


def _without_objects(
    records: NDArray[Any], references: dict[MemberPath, list[Any]], where: str
) -> NDArray[Any]:
    """Move the objects of `records` to `references`, and leave a flag for each: was it not null?"""
    if records.dtype.names is None:
        raise UnsupportedTypeError(f"{where} is an array of objects; send its tolist()")
    leaves = _leaves(records.dtype)
    paths = {path for path, leaf in leaves.items() if leaf.hasobject}
    plain = np.empty(records.shape, _retyped(records.dtype, paths, bool))
    for path in leaves:
        values = member_view(records, path)
        if path in paths:
            references[path] = [item for item in values.flat if item is not None]
            values = np.reshape([item is not None for item in values.flat], values.shape)
        member_view(plain, path)[...] = values
    return plain


def _with_objects(plain: NDArray[Any], references: dict[Any, Any]) -> Records:
    leaves = _leaves(plain.dtype)
    for path, items in references.items():
        if (
            not path
            or path not in leaves
            or leaves[path].kind != "b"
            or type(items) is not list
            or len(items) != np.count_nonzero(member_view(plain, path))
        ):
            raise FormatError("a struct's strings or data do not agree with its records")
    records = np.empty(plain.shape, _retyped(plain.dtype, references, object))
    for path in leaves:
        values, target = member_view(plain, path), member_view(records, path)
        if path not in references:
            target[...] = values
            continue
        for index, item in zip(np.argwhere(values), references[path], strict=True):
            set_object(target, tuple(index), item)
    return records.view(Records)


BY_CLASS[_EncodedStructs] = BY_NAME[NAME] = Codec(_EncodedStructs, NAME, list, _decode)
