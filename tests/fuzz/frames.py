"""The harness of the readers: any bytes give a value or an `mpjpy.Error`, in bounded memory.

A mutation that changes a length rarely mends the lengths around it. So an input that does not start
like a frame is wrapped in one: its first byte says whether it is a type description, the msgpack of
an OBJECT section, or sections.
"""

import contextlib
import io
import sys
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
from msgpack import ExtType

import reference_writer as reference
from mpjpy import Buffer, Error, FormatError, Type, dumps, load, loads, register
from mpjpy.arena import message_arena
from mpjpy.selections import Records
from payloads import NESTED, sample

MAX_LENGTH = 8192
FIXED_BYTES, BYTES_PER_BYTE = 4 << 20, 512
GOLDEN = Path(__file__).parents[1] / "codec" / "golden"
DESCRIPTION, OBJECTS, SECTIONS = range(3)


class Boxed:
    """A registered type whose decoder takes anything, so that every exception is mpjpy's."""

    def __init__(self, value):
        self.value = value


register(Boxed, "fuzz.box", lambda boxed: boxed.value, Boxed)


def as_frame(data):
    if data.startswith(b"MPJF") or len(data) < 2:
        return data
    form, order, rest = data[0] % 3, "<>"[data[0] // 3 % 2], data[2:]
    if form == DESCRIPTION:
        # The second byte is the number of data bytes.
        shape = [(), (1,), (0,), (2, 3), (2**40,)][data[0] // 6 % 5]
        body = reference.array_header(rest, shape, order) + bytes(range(data[1]))
    elif form == OBJECTS:
        body = reference.object_section(rest, order, data[1] or None)
    else:
        body = rest
    return reference.framed(body, order, kind=data[1] & 1 if form == SECTIONS else 0)


def destination(value):
    """Check a value that was read, and return a fresh `out` that fits it."""
    if isinstance(value, Records) and value.dtype.hasobject:
        # A struct's strings and data, which were decoded as values. A forged pointer crashes here.
        destination(value.tolist())
        return None
    if isinstance(value, np.ndarray | np.generic):
        assert not value.dtype.hasobject or value.dtype.kind == "T"
        return np.ndarray(value.shape, value.dtype, order="F") if value.ndim else None
    if isinstance(value, dict):
        destination(list(value))
        return {key: destination(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [destination(item) for item in value]
    if isinstance(value, Boxed):
        destination(value.value)
    return Buffer() if isinstance(value, Buffer) else None


def read_elements(buffer):
    kind = buffer.get_section_header()
    count = min(buffer.remaining, 50)
    if kind is Type.OBJECT:
        items = [None] * count
        buffer.read(items)
        destination(items)
    else:
        assert not buffer.section_dtype.hasobject
        if count:
            buffer.scatter(np.ndarray(count, buffer.section_dtype), np.arange(count)[::-1])


def read_buffer(buffer):
    sections = 0
    with contextlib.suppress(EOFError):
        while True:
            buffer.skip_section()
            sections += 1
    buffer.commit()
    for _ in range(sections):
        with contextlib.suppress(Error):
            read_elements(buffer)
        buffer.skip_section()
    buffer.commit()
    for _ in range(sections):
        try:
            destination(buffer.get())
        except Error:
            buffer.skip_section()
    dumps(buffer, byteorder="big" if buffer.byteorder == "little" else "little")


def read_everywhere(frame):
    # Unlike bytes, an array has no spare byte at its end to hide a stray read from ASan.
    exact = np.frombuffer(frame, np.uint8).copy()
    for read in (
        lambda: loads(exact, out=destination(loads(exact))),
        lambda: loads(frame, out=np.zeros((3, 2)).T),
        lambda: loads(frame, out=[np.zeros(3, "?"), None]),
        lambda: read_buffer(Buffer.from_bytes(exact)),
        lambda: read_buffer(
            Buffer.from_mpjbuf(frame[16:], "big" if b">" in frame[5:6] else "little")
        ),
    ):
        try:
            read()
        except Error as error:
            destination(error.payload)


def check_flip(body, choice):
    frame = bytearray(reference.framed(body, "<>"[choice & 1], checksum=True))
    byte, bit = divmod(choice // 2 % (8 * len(frame)), 8)
    frame[byte] ^= 1 << bit
    with contextlib.suppress(FormatError):
        Buffer.from_bytes(frame)
        raise AssertionError(f"the checksum missed bit {bit} of byte {byte}")


def peak_of_loading(frame):
    modules = len(sys.modules)
    tracemalloc.start()
    try:
        with contextlib.suppress(Error):
            load(io.BytesIO(frame))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # The first value of some types imports a module: compiling numpy.ma alone takes 10 MB.
    return peak if len(sys.modules) == modules else peak_of_loading(frame)


def check_memory(frame, size):
    peak = peak_of_loading(frame)
    assert peak <= FIXED_BYTES + BYTES_PER_BYTE * size, f"{size} bytes took {peak}"


def canonical(value):
    """Return bytes that only equal values share, or the kind of error if it cannot be sent."""
    try:
        return dumps(value, byteorder="big")
    except Error as error:
        return type(error)


def check(data):
    frame = as_frame(data)
    reserved = message_arena.stats()["reserved_bytes"]
    # Tracing is slow, so the other readers have only the fuzzer's limit on a single allocation.
    check_memory(frame, len(data))
    read_everywhere(frame)
    # The arena maps its regions itself, out of the sight of tracemalloc and of ASan.
    assert message_arena.stats()["reserved_bytes"] - reserved <= 32 << 20
    check_flip(frame[16:], zlib.crc32(data))


def seeds():
    for path in sorted(GOLDEN.glob("*.mpjf")):
        both = path.read_bytes()
        frame, with_checksum = both[: len(both) // 2 - 2], both[len(both) // 2 - 2 :]
        yield frame[:MAX_LENGTH]
        yield with_checksum[:MAX_LENGTH]
        yield bytes([SECTIONS + 3 * ("big" in path.name), frame[7]]) + frame[16 : MAX_LENGTH - 2]
    java = reference.Sections([sample(dtype, (3,)) for dtype in reference.JAVA], [])
    yield bytes([SECTIONS + 3, 1]) + reference.body(java, ">")
    yield dumps(
        [Boxed(np.arange(3)), sample(NESTED, (1,))[0], np.bytes_(b"a"), np.datetime64(1, "s")]
    )
    for tree, size in (
        ({"a": [{"b": "int:2", "c": "bool:1"}, [2, 2]], "d": ["text:0", [3]], "e": {}}, 12),
        ("clongdouble[x87]:20", 20),
        ("timedelta[25us]:8", 8),
        ("ml[bfloat16]:2", 2),
    ):
        yield bytes([DESCRIPTION + 6, size]) + reference.pack(tree)
        scalar = reference.array_header(reference.pack(tree), (), ">") + bytes(size)
        yield bytes([OBJECTS, 0]) + reference.pack({1.5: ExtType(2, scalar)})
    yield bytes([OBJECTS, 2]) + reference.pack([[ExtType(5, b"\0"), -1, "a"], ExtType(3, b"\1")])
