"""A user's program, for mypy to read and nobody to run.

A comment gives the type that its line must reveal. Under --strict, an ignored error that does not
occur is an error too.
"""

import ctypes
from typing import Annotated, reveal_type

import numpy as np

import mpjpy
from mpjpy import memory
from mpjpy.memory import MemoryStack, Pointer, Struct, size_t
from mpjpy.memory.presets import ImageDesc, LLVMOpInfo1


class Sample(Struct):
    id: size_t
    weight: Annotated[float, ctypes.c_double]


def messages(comm: mpjpy.Comm) -> None:
    reveal_type(mpjpy.__version__)  # str
    reveal_type(mpjpy.world())  # Comm
    reveal_type(comm.rank)  # int
    reveal_type(comm.isend(np.ones(3), 1, sync=True))  # Request
    reveal_type(comm.iallreduce(np.ones(3), "max"))  # Request
    reveal_type(comm.irecv(mpjpy.ANY_SOURCE).test())  # bool
    reveal_type(comm.iprobe())  # Status | None
    reveal_type(comm.probe(0, 1).shape)  # tuple[int, ...] | None
    reveal_type(comm.split(0))  # Comm | None
    reveal_type(comm.stats()[0].wait_seconds)  # float
    reveal_type(mpjpy.wait_any([comm.irecv()]))  # tuple[int, Any]
    reveal_type(mpjpy.run_threads(lambda each: each.size, 2))  # list[int]
    reveal_type(mpjpy.Grid(comm, (4, 4)).dims)  # tuple[int, ...]
    reveal_type(mpjpy.Exchange(comm, {1: [0, 2]}).start(np.ones(3)))  # Request
    reveal_type(mpjpy.Indexed(np.ones(3), [0], op="sum"))  # Indexed
    comm.send(1, "zero")  # type: ignore[arg-type]
    comm.recv(0, timeuot=1)  # type: ignore[call-arg]
    comm.rank = 1  # type: ignore[misc]
    comm.Send(1, 0)  # type: ignore[attr-defined]
    mpjpy.Indexed(np.ones(3), [0], op="mean")  # type: ignore[arg-type]


def buffers() -> None:
    reveal_type(mpjpy.dumps([1]))  # bytes
    reveal_type(mpjpy.BuddyPool("1MiB").create(8))  # NIOBuffer
    with mpjpy.Buffer() as buffer:
        reveal_type(buffer.get_section_header())  # Type
    mpjpy.Buffer(byteorder="network")  # type: ignore[arg-type]


def native_memory() -> None:
    memory.max_bytes = "1 GiB"
    reveal_type(Pointer.calloc(8).cast(np.int32).limit)  # int | None
    reveal_type(Sample.create())  # Sample
    reveal_type(Sample.create(3))  # StructArray[Sample]
    reveal_type(Sample.malloc(3)[::2][0].weight)  # float
    reveal_type(Sample.from_address_or_none(0))  # Sample | None
    reveal_type(ImageDesc().buffer)  # Pointer
    reveal_type(LLVMOpInfo1().AddSymbol.Name)  # str | None
    with MemoryStack.current().frame() as stack:
        reveal_type(Sample.calloc(stack=stack).id)  # int
    Sample.create().wieght = 1.0  # type: ignore[attr-defined]
    Sample.create().set(ImageDesc())  # type: ignore[arg-type]
