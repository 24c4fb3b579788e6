"""Views any object that exposes typed memory as a NumPy array, without copying it."""

from array import array as StandardArray
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.errors import UnsupportedTypeError
from mpjpy.memory.foreign_memory import array_over, refuse_gpu_memory
from mpjpy.memory.meaning import check_meaning, declares, is_instance_of, is_plain_array
from mpjpy.selections.devices import DeviceArray, device_array
from mpjpy.selections.struct_selections import is_structs, select_structs

_BARE_BUFFERS = frozenset([bytes, bytearray, StandardArray])
"""Classes that are known to hold only their elements, in host memory."""


def as_array(memory: Any, where: str, in_place: bool = False) -> NDArray[Any]:
    """Like `array_over`, but structs give records of the members that are sent."""
    if is_plain_array(memory):
        plain: NDArray[Any] = memory
        return plain
    if type(memory) in _BARE_BUFFERS:
        return np.asarray(memoryview(memory))
    if is_structs(memory):
        return _from_structs(memory, where)
    if device_array(memory, where) is not None:
        raise UnsupportedTypeError(
            f"{where} is in device memory, which only payloads and `out` may be; use "
            "Buffer.put and get, or copy it to a NumPy array first"
        )
    return array_over(memory, where, in_place)


def array_or_device(memory: Any, where: str) -> NDArray[Any] | DeviceArray:
    """Like `as_array`, where the memory may also be a device's, and may get written."""
    if is_plain_array(memory):
        plain: NDArray[Any] = memory
        return plain
    array = device_array(memory, where)
    return as_array(memory, where, in_place=True) if array is None else array


def fetched(value: Any, where: str) -> Any:
    """Return a NumPy copy of `value` if it is a device array, and otherwise `value`."""
    array = device_array(value, where)
    if array is not None:
        return array.download()
    if not isinstance(value, np.ndarray | list | tuple):
        check_meaning(value, where)
        refuse_gpu_memory(value, where)
    return value


def as_destination(memory: Any, where: str) -> NDArray[Any]:
    """Like `as_array`, for memory that will be written."""
    array = as_array(memory, where, in_place=True)
    if not array.flags.writeable:
        if isinstance(memory, np.generic):
            raise ValueError(f"{where} is a NumPy scalar, which is read-only; pass a 0-d array")
        if is_instance_of(memory, "jax", "Array"):
            raise ValueError(
                f"{where} is a JAX array, which is immutable; pass a NumPy copy, np.array(value), "
                "and make a new JAX array from that afterwards with jnp.asarray"
            )
        if declares(memory, "__dlpack__") and not declares(memory, "__array_interface__"):
            raise ValueError(
                f"{where} is a {type(memory).__name__}, which is read-only through DLPack, at "
                "least with this NumPy; pass a NumPy view of it, such as tensor.numpy(), or if it "
                "is immutable a copy, np.array(value)"
            )
    check_writable(array, where)
    return array


def check_writable(array: NDArray[Any] | DeviceArray, where: str) -> None:
    """Refuse an array that cannot hold one value for each of its elements."""
    if 0 in array.strides and array.nbytes:
        check_distinct(array.shape, array.strides, where)
    if isinstance(array, DeviceArray):
        array.memory.check_writable(where)
    elif not array.flags.writeable:
        raise ValueError(
            f"{where} is read-only; pass memory that can be written, such as the copy that "
            "np.array(value) makes"
        )


def check_distinct(shape: tuple[int, ...], strides: tuple[int, ...], where: str) -> None:
    """Refuse a broadcast view as a destination."""
    if all(shape) and any(n > 1 and not stride for n, stride in zip(shape, strides, strict=True)):
        raise ValueError(f"{where} is a broadcast view, whose elements share memory; copy it first")


def _from_structs(memory: Any, where: str) -> NDArray[Any]:
    structs = select_structs(memory, where)
    if structs.layout.references:
        raise UnsupportedTypeError(
            f"{where} is a struct whose member {'.'.join(structs.layout.references[0].path)} "
            "points at data, which only a message can carry; send the struct, or use Buffer.put"
        )
    return structs.in_place()
