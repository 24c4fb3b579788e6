"""A pitched 3-D OpenCL image moves round a ring of ranks, each with pitches of its own.

Run it with `mpiexec -n 2 python examples/native_image.py`. It needs an OpenCL platform with
images, such as PoCL, and calls it through ctypes.
"""

import ctypes
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_size_t, c_uint64
from typing import Any

import numpy as np

import mpjpy
from mpjpy.memory import MemoryStack, Pointer
from mpjpy.memory.presets import ImageDesc

DEPTH, HEIGHT, WIDTH = 3, 4, 5
PIXEL = np.dtype((np.uint8, 4))
CL_DEVICE_TYPE_ALL, CL_MEM_USE_HOST_PTR, CL_MEM_OBJECT_IMAGE3D = 0xFFFFFFFF, 8, 0x10F2
CL_RGBA, CL_UNSIGNED_INT8 = 0x10B5, 0x10DA
NULL = Pointer()

cl = ctypes.CDLL("libOpenCL.so.1")


def check(status: int) -> None:
    if status:
        raise RuntimeError(f"OpenCL failed with the status {status}")


def create(function: Any, release: Any, *arguments: Any) -> Pointer:
    """Call one of OpenCL's constructors, and return a handle that `close` releases."""
    function.restype = ctypes.c_void_p
    with MemoryStack.current().frame() as stack:
        status = stack.calloc(4).cast(np.int32)
        handle = function(*arguments, status)
        check(status[0])
    return Pointer.from_address(handle, 0, release)


@contextmanager
def first_device() -> Iterator[tuple[Pointer, Pointer]]:
    """Yield a context and a command queue."""
    platforms, devices = Pointer.to_pointers(NULL), Pointer.to_pointers(NULL)
    check(cl.clGetPlatformIDs(1, platforms, NULL))
    check(cl.clGetDeviceIDs(platforms[0], c_uint64(CL_DEVICE_TYPE_ALL), 1, devices, NULL))
    with (
        create(cl.clCreateContext, cl.clReleaseContext, NULL, 1, devices, NULL, NULL) as context,
        create(
            cl.clCreateCommandQueue, cl.clReleaseCommandQueue, context, devices[0], c_uint64(0)
        ) as queue,
    ):
        yield context, queue


def image_over(context: Pointer, desc: ImageDesc, host: Pointer) -> Pointer:
    flags, layout = c_uint64(CL_MEM_USE_HOST_PTR), np.array([CL_RGBA, CL_UNSIGNED_INT8], np.uint32)
    arguments = context, flags, Pointer.to(layout), desc, host
    return create(cl.clCreateImage, cl.clReleaseMemObject, *arguments)


def transfer(function: Any, queue: Pointer, image: Pointer, pixels: np.ndarray) -> None:
    """Read or write a whole image, from or to pixels without padding."""
    corners = Pointer.to(np.array([[0, 0, 0], [WIDTH, HEIGHT, DEPTH]], np.uintp))
    place = corners, corners.get_pointer(3), c_size_t(0), c_size_t(0)
    check(function(queue, image, 1, *place, Pointer.to(pixels), 0, NULL, NULL))


def pass_on(comm: mpjpy.Comm, pixels: np.ndarray) -> np.ndarray:
    """Give `pixels` to the next rank, and return what OpenCL reads of the previous rank's."""
    row = (WIDTH + 3 + 8 * comm.rank) * PIXEL.itemsize
    desc = ImageDesc(
        image_type=CL_MEM_OBJECT_IMAGE3D,
        image_width=WIDTH,
        image_height=HEIGHT,
        image_depth=DEPTH,
        image_row_pitch=row,
        image_slice_pitch=row * (HEIGHT + 1 + comm.rank),
    )
    right, left = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
    nbytes, result = DEPTH * desc.image_slice_pitch, np.empty_like(pixels)
    with (
        first_device() as (context, queue),
        Pointer.calloc(nbytes) as sent,
        Pointer.calloc(nbytes) as received,
    ):
        # On a processor the image lies in the host's memory; on a GPU, map it before sending.
        with image_over(context, desc, sent) as image:
            transfer(cl.clEnqueueWriteImage, queue, image, pixels)
            comm.sendrecv(desc.view(sent, PIXEL), right, left, out=desc.view(received, PIXEL))
        with image_over(context, desc, received) as image:
            transfer(cl.clEnqueueReadImage, queue, image, result)
    return result


def main(comm: mpjpy.Comm) -> None:
    pixels = np.random.default_rng(comm.rank).integers(0, 256, (DEPTH, HEIGHT, WIDTH, 4), np.uint8)
    sums = comm.gather([zlib.crc32(each.tobytes()) for each in (pixels, pass_on(comm, pixels))])
    if comm.rank == 0:
        for rank, (written, read) in enumerate(sums):
            print(f"rank {rank} wrote an image with the CRC {written:08x} and read {read:08x}")


if __name__ == "__main__":
    main(mpjpy.world())
