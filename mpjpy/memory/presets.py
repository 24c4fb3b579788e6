"""Structs of OpenCL and LLVM, under the member names of their C headers. All are registered."""

import ctypes
from typing import TYPE_CHECKING, Annotated, Any

from numpy.typing import DTypeLike, NDArray

from mpjpy.memory.declarations import member, size_t
from mpjpy.memory.image_layouts import image_view
from mpjpy.memory.pointer import Pointer
from mpjpy.memory.struct_classes import Struct, Union

__all__ = ["ImageDesc", "KernelAllocationInfo", "LLVMOpInfo1", "LLVMOpInfoSymbol1"]

_Int32 = Annotated[int, ctypes.c_int32]
_UInt32 = Annotated[int, ctypes.c_uint32]
_UInt64 = Annotated[int, ctypes.c_uint64]


class _MemObject(Union, travels_as="buffer"):
    buffer: Pointer
    mem_object: Pointer


class ImageDesc(Struct):
    """OpenCL's `cl_image_desc`. The handle `buffer`, also named `mem_object`, is not sent."""

    image_type: _UInt32
    image_width: size_t
    image_height: size_t
    image_depth: size_t
    image_array_size: size_t
    image_row_pitch: size_t
    image_slice_pitch: size_t
    num_mip_levels: _UInt32
    num_samples: _UInt32
    _handle: _MemObject = member(anonymous=True)
    if TYPE_CHECKING:
        buffer: Pointer
        mem_object: Pointer

    def view(self, memory: Any, dtype: DTypeLike) -> NDArray[Any]:
        """Return the image in `memory` as a strided array, which leaves out the pitches' padding.

        `dtype` is one pixel, such as `(np.uint8, 4)`. The axes are the image or slice, the row,
        the column and the pixel's own, as far as the image has them. A member that breaks
        OpenCL's rules is a ValueError.
        """
        return image_view(self, memory, dtype)


class KernelAllocationInfo(Struct):
    """OpenCL's `cl_kernel_allocation_info_intel`. The `size` bytes at `base` are sent with it."""

    base: Pointer = member(length="size", non_null=True)
    size: size_t
    type: _UInt32
    arg_index: _Int32


class LLVMOpInfoSymbol1(Struct):
    """A symbol in an operand, for LLVM's disassembler."""

    Present: _UInt64
    Name: Annotated[str | None, ctypes.c_char_p]
    Value: _UInt64


class LLVMOpInfo1(Struct):
    """An operand for LLVM's disassembler: `AddSymbol - SubtractSymbol + Value`."""

    AddSymbol: LLVMOpInfoSymbol1
    SubtractSymbol: LLVMOpInfoSymbol1
    Value: _UInt64
    VariantKind: _UInt64
