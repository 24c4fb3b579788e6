"""Reaches into a DLPack capsule for the one common element type that NumPy refuses."""

import ctypes
from typing import Any

_UNSIGNED, _BFLOAT = 1, 4  # kDLUInt, kDLBfloat
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    """The start of a DLTensor, and so of a DLManagedTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _Versioned(ctypes.Structure):
    """The start of a DLManagedTensorVersioned, whose major version is 1."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def relabel_bfloat16(capsule: Any) -> bool:
    """If the unused `capsule` holds bfloat16, make it say uint16 and return True."""
    name = _name_of(capsule)
    address = _address_in(capsule, name)
    if name == b"dltensor":
        tensor = _Tensor.from_address(address)
    elif name == b"dltensor_versioned" and _Versioned.from_address(address).major == 1:
        tensor = _Versioned.from_address(address).tensor
    else:
        return False
    if (tensor.code, tensor.bits) != (_BFLOAT, 16):
        return False
    tensor.code = _UNSIGNED
    return True
