"""Views any object that exposes typed memory as a NumPy array, without copying it."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.errors import UnsupportedTypeError, WrongStateError
from mpjpy.memory.exports import from_dlpack, refuse_gpu_memory
from mpjpy.memory.layouts import unwrapped
from mpjpy.selections.devices import DeviceArray, device_array
from mpjpy.selections.structs import is_structs, select_structs


def as_array(memory: Any, where: str) -> NDArray[Any]:
    """Return a plain array over `memory`. `where` names it in errors."""
    if type(memory) is np.ndarray:
        return memory
    if isinstance(memory, np.ndarray):
        return _without_subclass(memory, where)
    if isinstance(memory, type):  # an array class has the protocols' attributes too
        raise UnsupportedTypeError(f"{where} is the class {memory.__name__}, not an instance")
    if is_structs(memory):
        return _from_structs(memory, where)
    name = type(memory).__name__
    if device_array(memory, where) is not None:
        raise UnsupportedTypeError(
            f"{where} is in device memory, which only payloads and `out` may be; use "
            "Buffer.put and get, or copy it to a NumPy array first"
        )
    refuse_gpu_memory(memory, where)
    try:
        if hasattr(memory, "__array_interface__"):
            return _from_interface(memory)
        if hasattr(memory, "__dlpack__"):
            return from_dlpack(memory)
        view = memoryview(memory)
    except TypeError:
        raise UnsupportedTypeError(
            f"{where} is a {name}, which is neither an array nor exposes its memory"
        ) from None
    except WrongStateError:
        raise
    except (BufferError, RuntimeError, ValueError) as error:
        raise UnsupportedTypeError(f"{where} is a {name} that gave no memory: {error}") from error
    try:
        if hasattr(memory, "_b_base_"):
            return _from_ctypes(memory)
        return np.asarray(view)
    except (TypeError, ValueError, NotImplementedError, RuntimeError) as error:
        raise UnsupportedTypeError(
            f"{where} is a {name} whose elements ({view.format!r}) have no NumPy type"
        ) from error


def array_or_device(memory: Any, where: str) -> NDArray[Any] | DeviceArray:
    """Like `as_array`, where the memory may also be a device's."""
    if type(memory) is np.ndarray:
        return memory
    array = device_array(memory, where)
    return as_array(memory, where) if array is None else array


def fetched(value: Any, where: str) -> Any:
    """Return a NumPy copy of `value` if it is a device array, and otherwise `value`."""
    array = device_array(value, where)
    if array is not None:
        return array.download()
    refuse_gpu_memory(value, where)
    return value


def as_destination(memory: Any, where: str) -> NDArray[Any]:
    """Like `as_array`, for memory that will be written."""
    if isinstance(memory, np.generic):  # NumPy would hand out a copy
        raise ValueError(f"{where} is a NumPy scalar, which is read-only; pass a 0-d array")
    array = as_array(memory, where)
    by_dlpack = hasattr(memory, "__dlpack__") and not hasattr(memory, "__array_interface__")
    if by_dlpack and not array.flags.writeable:
        raise ValueError(
            f"{where} is read-only through DLPack, at least with this NumPy; pass a NumPy view of "
            "it, such as tensor.numpy()"
        )
    check_writable(array, where)
    return array


def check_writable(array: NDArray[Any] | DeviceArray, where: str) -> None:
    """Refuse an array that cannot hold one value for each of its elements."""
    axes = zip(array.shape, array.strides, strict=True)
    if 0 in array.strides and array.nbytes and any(n > 1 and not stride for n, stride in axes):
        raise ValueError(f"{where} is a broadcast view, whose elements share memory; copy it first")
    if isinstance(array, np.ndarray) and not array.flags.writeable:
        raise ValueError(f"{where} is read-only; pass memory that can be written")


def _from_interface(memory: Any) -> NDArray[Any]:
    if memory.__array_interface__.get("mask") is not None:
        raise ValueError("its mask would be lost")
    return np.asarray(memory)


def _from_structs(memory: Any, where: str) -> NDArray[Any]:
    structs = select_structs(memory, where)
    if structs.travel.links:
        raise UnsupportedTypeError(
            f"{where} is a struct whose member {'.'.join(structs.travel.links[0].path)} points at "
            "data, which only a message can carry; pass np.asarray() of it for the addresses"
        )
    return structs.in_place()


def _from_ctypes(memory: Any) -> NDArray[Any]:
    if issubclass(unwrapped(type(memory))[0], ctypes.py_object):
        raise TypeError("it holds Python objects")
    return np.ndarray((), np.dtype(type(memory)), memory)


def _without_subclass(array: NDArray[Any], where: str) -> NDArray[Any]:
    if isinstance(array, np.ma.MaskedArray):
        raise UnsupportedTypeError(
            f"{where} is a masked array, and its mask would be lost; "
            "send (array.data, np.ma.getmaskarray(array)) or array.filled()"
        )
    if getattr(array, "__dict__", None) and not isinstance(array, np.memmap | np.matrix):
        raise UnsupportedTypeError(
            f"{where} is a {type(array).__name__}, whose attributes would be lost; pass "
            "np.asarray() of it, or give its class to mpjpy.register"
        )
    return np.asarray(array)
