"""Staging: a message is decoded into new memory, and then copied into `out`.

That is needed where `out` cannot be matched with the bytes of the message:

- a struct whose memory differs from what is sent, because of C strings, pointers or narrow members;
- a 0-d array that is to receive a scalar;
- a message whose form shows only once it is decoded, such as a pickle.

The compiled `store_staged` drives the functions here.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.codec.mismatch import Mismatch, summary
from mpjpy.codec.struct_writes import Writes, writes_for
from mpjpy.errors import ShapeMismatchError, TypeMismatchError
from mpjpy.selections import structs_in


class NeedsStaging(Exception):
    """The decoder's signal that only the decoded message can show whether it fits `out`."""


def special_writes(part: Any, destination: Any, where: str) -> Writes | None:
    """Return the writes that fill structs or an array of objects, or None for anything else."""
    if (structs := structs_in(destination, where)) is not None:
        return writes_for(structs, part, where)
    if not (_holds_objects(part) and _holds_objects(destination)):
        return None
    if (part.dtype, part.shape) != (destination.dtype, destination.shape):
        kind = ShapeMismatchError if part.dtype == destination.dtype else TypeMismatchError
        raise Mismatch(kind, summary(destination), where, summary(part))
    return [partial(np.copyto, destination, part)]


def _holds_objects(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.hasobject


def scalar_as_array(scalar: Any, wanted: np.dtype[Any]) -> NDArray[Any]:
    """Return `scalar` as a 0-d array. An int or a text takes the `wanted` width if it fits."""
    array = np.asarray(scalar)
    if type(scalar) is int and wanted.kind in "iu":
        limits = np.iinfo(wanted)
        fits = limits.min <= scalar <= limits.max
    else:
        fits = wanted.kind in "SU" and wanted.kind == array.dtype.kind
        fits = fits and array.itemsize <= wanted.itemsize
    return array.astype(wanted) if fits else array
