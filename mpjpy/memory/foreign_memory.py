"""Views other libraries' memory as NumPy arrays, and passes addresses to ctypes.

All foreign memory enters through `array_over`.
"""

import ctypes
import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mpjpy.errors import UnsupportedTypeError, WrongStateError
from mpjpy.memory.c_types import unwrapped
from mpjpy.memory.capsules import has_null_address, relabel_bfloat16
from mpjpy.memory.meaning import (
    SEND_PARTS,
    check_dtype,
    check_meaning,
    declares,
    is_instance_of,
    is_plain_array,
)
from mpjpy.vocabulary import check_not_mpi4py

_DLPACK_CPU = (1, 0)
_DLPACK_HOST = (1, 3)  # kDLCPU, kDLCUDAHost
_DLPACK_CUDA = (2, 13)  # kDLCUDA, kDLCUDAManaged
_EXPORT_ERRORS = (BufferError, RuntimeError, TypeError, ValueError)


def plain_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Return `dtype`, which must describe elements that are plain bytes."""
    plain = np.dtype(dtype)
    if plain.hasobject or not plain.itemsize or plain.subdtype:
        raise UnsupportedTypeError(
            f"a pointer's elements must be scalars or records of plain bytes, not {plain}"
        )
    check_dtype(plain, "the dtype")
    return plain


def is_off_host(memory: Any) -> bool:
    """Tell whether DLPack places `memory` where the CPU cannot read it."""
    try:
        return int(memory.__dlpack_device__()[0]) not in _DLPACK_HOST
    except _EXPORT_ERRORS:
        return False  # it has no memory at all, which `array_over` explains


class _DLPackProxy:
    """A proxy for a DLPack exporter, which adds bfloat16 and, before NumPy 2.1, host copies."""

    def __init__(self, source: Any, copies: bool) -> None:
        self._source, self._copies = source, copies
        self._is_bfloat16 = self._is_null = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    def __dlpack__(self, **options: Any) -> Any:
        if self._copies:
            version = options.get("max_version")
            options = {"dl_device": _DLPACK_CPU, "copy": True, "max_version": version}
        capsule = self._source.__dlpack__(**options)
        self._is_bfloat16, self._is_null = relabel_bfloat16(capsule), has_null_address(capsule)
        return capsule

    def array(self) -> NDArray[Any]:
        array = _from_dlpack(self)
        # For a null address, as in torch's zero tensors, NumPy returns uninitialized memory.
        if self._is_null and array.size:
            raise ValueError("it does not store its elements; pass `value.clone()`")
        if not self._is_bfloat16:
            return array
        try:
            from ml_dtypes import bfloat16
        except ImportError:
            raise TypeError("it holds bfloat16; install ml_dtypes here") from None
        view: NDArray[Any] = array.view(bfloat16)
        return view


def copied_to_host(source: Any) -> NDArray[Any]:
    """Return a copy of an array on any device, or raise whatever its library does.

    If the library ignores the request and exports a device's address, NumPy refuses that.
    """
    return _DLPackProxy(source, copies=True).array()


def refuse_gpu_memory(memory: Any, where: str) -> None:
    """Raise if `memory` says, by DLPack or CUDA's array interface, that the CPU cannot read it."""
    if hasattr(memory, "__dlpack_device__"):
        try:
            kind = int(memory.__dlpack_device__()[0])
        except _EXPORT_ERRORS as error:
            raise _no_memory(memory, where, error) from error
        platform = None if kind in _DLPACK_HOST else "CUDA" if kind in _DLPACK_CUDA else "a GPU's"
    else:
        platform = "CUDA" if hasattr(memory, "__cuda_array_interface__") else None
    if platform:
        raise UnsupportedTypeError(
            f"{where} is a {type(memory).__name__} in {platform} device memory, which has no "
            "address on the host; use a NumPy array, and copy between the two with .get(), .cpu() "
            "or the like"
        )


def array_over(source: Any, where: str, in_place: bool = False) -> NDArray[Any]:
    """Return a plain array with all the information in `source`, or raise UnsupportedTypeError.

    It is writable only if it lies over the memory of `source`. `where` names `source` in errors,
    and `in_place` says that the caller may write to it.
    """
    if is_plain_array(source):
        plain: NDArray[Any] = source
        return plain
    if isinstance(source, type):  # an array class has the protocols' attributes too
        raise UnsupportedTypeError(f"{where} is the class {source.__name__}, not an instance")
    check_not_mpi4py(source, where)
    check_meaning(source, where, in_place)
    refuse_gpu_memory(source, where)
    try:
        array = _by_protocol(source)
    except WrongStateError:
        raise
    except _EXPORT_ERRORS as error:
        raise _no_memory(source, where, error) from error
    if array is None:
        raise UnsupportedTypeError(
            f"{where} is a {type(source).__name__}, which is neither an array nor exposes memory "
            f"of its own; {_conversion(source)}{'use a NumPy array' if in_place else SEND_PARTS}"
        )
    check_dtype(array.dtype, f"the dtype of {where}")
    return array


def _conversion(source: Any) -> str:
    """Say how to get the array from one of the likely mistakes."""
    if isinstance(source, list | tuple):
        return "convert it with `np.array(value)`, or "
    if any(is_instance_of(source, "xarray", name) for name in ("DataArray", "Variable")):
        return "pass `value.values`, the NumPy array in it without the labels, or "
    if is_instance_of(source, "xarray", "Dataset"):
        return "pass `value[name].values` for each of its variables, or "
    if is_instance_of(source, "pandas", "DataFrame") or is_instance_of(source, "pandas", "Series"):
        return "pass `value.to_numpy(copy=True)`, a copy without the labels, or "
    return ""


def array_for_pointer(source: Any, where: str, in_place: bool = False) -> NDArray[Any]:
    """Like `array_over`, but ctypes' structs, characters and addresses are plain bytes, as to C."""
    if hasattr(type(source), "_b_base_"):
        view = memoryview(source)
        if view.format.lstrip("<>") not in tuple("?bBhHiIlLqQfdO"):
            return np.frombuffer(view, np.uint8)
    return array_over(source, where, in_place)


def _by_protocol(source: Any) -> NDArray[Any] | None:
    if isinstance(source, np.generic):
        return _read_only(np.asarray(source))
    if isinstance(source, np.ndarray):
        return np.asarray(source)
    if declares(source, "__array_interface__"):
        if source.__array_interface__.get("mask") is not None:
            raise ValueError("its mask would be lost")
        return np.asarray(source)
    if declares(source, "__dlpack__"):
        return _DLPackProxy(source, copies=False).array()
    if hasattr(type(source), "_b_base_"):
        return _from_ctypes(source)
    try:
        view = memoryview(source)
    except TypeError:
        return None
    return np.asarray(view)


def _from_dlpack(source: Any) -> NDArray[Any]:
    try:
        return np.from_dlpack(source, copy=False)
    except (TypeError, BufferError):  # an older NumPy or exporter, or one that must copy
        return _read_only(np.from_dlpack(source))


def _from_ctypes(source: Any) -> NDArray[Any]:
    if issubclass(unwrapped(type(source))[0], ctypes.py_object):
        raise TypeError("it holds Python objects")
    return np.ndarray((), np.dtype(type(source)), source)


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


def _no_memory(source: Any, where: str, cause: Exception) -> UnsupportedTypeError:
    if is_instance_of(source, "jax.core", "Tracer"):
        return UnsupportedTypeError(
            f"{where} is a JAX tracer, which has no values yet; under jax.jit, jax.grad and "
            "the like, use the functions of mpjpy.jax"
        )
    return UnsupportedTypeError(
        f"{where} is a {type(source).__name__} that gave NumPy no memory: {cause}"
    )


@functools.lru_cache(64)
def _element_ctype(dtype: np.dtype[Any]) -> Any:
    """Return the type that a pointer to `dtype` points at in a C call, or None for `void`."""
    if dtype == "S1":
        return ctypes.c_char
    if dtype.isnative and dtype.char in "?bBhHiIlLqQfd":
        return np.ctypeslib.as_ctypes_type(dtype)
    return None


def c_argument(memory: object, address: int, dtype: np.dtype[Any] | None) -> Any:
    """Return a ctypes pointer that keeps `memory` alive for as long as a call uses it."""
    element = None if dtype is None else _element_ctype(dtype)
    argument: Any = (
        ctypes.c_void_p(address)
        if element is None
        else ctypes.POINTER(element)(element.from_address(address))
    )
    argument.memory = memory
    return argument
