"""Python objects as memory that C can walk, and addresses as arguments for ctypes."""

import ctypes
import functools
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mpjpy.errors import UnsupportedTypeError
from mpjpy.memory.owner import Extent, address_of

_DLPACK_HOST = (1, 3)  # kDLCPU, kDLCUDAHost
_DLPACK_CUDA = (2, 13)  # kDLCUDA, kDLCUDAManaged


def plain_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Return `dtype`, which must describe elements that are plain bytes."""
    plain = np.dtype(dtype)
    if plain.hasobject or not plain.itemsize or plain.subdtype:
        raise UnsupportedTypeError(
            f"a pointer's elements must be scalars or records of plain bytes, not {plain}"
        )
    return plain


def refuse_gpu_memory(memory: Any, where: str) -> None:
    """Raise if `memory` says, by DLPack or CUDA's array interface, that the CPU cannot read it."""
    if hasattr(memory, "__dlpack_device__"):
        kind = int(memory.__dlpack_device__()[0])
        platform = None if kind in _DLPACK_HOST else "CUDA" if kind in _DLPACK_CUDA else "a GPU's"
    else:
        platform = "CUDA" if hasattr(memory, "__cuda_array_interface__") else None
    if platform:
        raise UnsupportedTypeError(
            f"{where} is a {type(memory).__name__} in {platform} device memory, which mpjpy cannot "
            "reach; use a NumPy array, and copy between the two with .get(), .cpu() or the like"
        )


def from_dlpack(source: Any) -> NDArray[Any]:
    """Return an array over the memory of `source`. It is writable only if it is surely no copy."""
    try:
        return np.from_dlpack(source, copy=False)
    except (TypeError, BufferError):  # an older NumPy or exporter, or one that must copy
        array = np.from_dlpack(source)
        array.flags.writeable = False
        return array


def exported(source: Any) -> NDArray[Any]:
    """Return an array over the memory of `source`, never a copy."""
    if type(source) is np.ndarray:
        return source
    if not isinstance(source, np.generic | type):
        refuse_gpu_memory(source, "the memory")
        if hasattr(source, "__array_interface__"):
            return np.asarray(source)
        if hasattr(source, "__dlpack__"):
            return from_dlpack(source)
    try:
        view = memoryview(source)
    except TypeError:
        raise UnsupportedTypeError(
            f"expected an array, a buffer or a Pointer, but got a {type(source).__name__}"
        ) from None
    # The formats that ctypes gives for structs and pointers are beyond NumPy.
    if hasattr(source, "_b_base_") and view.format.lstrip("<>") not in tuple("?bBhHiIlLqQfdO"):
        return np.frombuffer(view, np.uint8)
    return np.asarray(view)


def pinned(source: Any) -> tuple[Extent, np.dtype[Any]]:
    """Return the memory of `source`, which cannot move while the extent lives, and its type."""
    array = root = exported(source)
    dtype = plain_dtype(array.dtype)
    if not (array.flags.c_contiguous or array.flags.f_contiguous):
        raise ValueError(
            f"a pointer needs contiguous memory, but got the strides {array.strides}; "
            "point at a copy, or at the whole array"
        )
    while isinstance(root.base, np.ndarray):
        root = root.base
    # Even resize(refcheck=False) refuses an array that has a weak reference.
    keeper = array, weakref.ref(root)
    return Extent(address_of(array), array.nbytes, keeper, not array.flags.writeable), dtype


@functools.lru_cache(64)
def _pointer_type(dtype: np.dtype[Any]) -> Any:
    if dtype == "S1":
        return ctypes.POINTER(ctypes.c_char)
    if dtype.isnative and dtype.char in "?bBhHiIlLqQfd":
        return ctypes.POINTER(np.ctypeslib.as_ctypes_type(dtype))
    return ctypes.c_void_p


def c_argument(extent: Extent, address: int, dtype: np.dtype[Any] | None) -> Any:
    """Return a ctypes pointer that keeps `extent` alive for as long as a call uses it."""
    declared = ctypes.c_void_p if dtype is None else _pointer_type(dtype)
    argument: Any = ctypes.cast(address, declared)
    argument.extent = extent
    return argument
