"""Divides a file into frames, or recognises another format or MPJ Express's bytes in it."""

import contextlib
import mmap
import os
import shutil
import stat
import tempfile
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from mpjpy import Error, FormatError, Type
from mpjpy.files import formats, mpjf, npy
from mpjpy.files.variable_format import VariableFormat
from mpjpy.wire import CHECKSUM_SIZE, FRAME_HEADER_SIZE, JAVA_DTYPES, aligned, read_frame_header
from mpjpy_launch.inspect.outline import (
    SectionData,
    outline_buffer,
    outline_payload,
    outline_section,
)
from mpjpy_launch.inspect.outline_rows import DamageError, OutlineRows, npy_row
from mpjpy_launch.inspect.variable_rows import outline_variables

_STEP = 1 << 20
_JAVA_OBJECT_CODES = range(Type.OBJECT, Type.ARRAY)
# Zeros read as empty BYTE sections, but so many are what a crash leaves of a file.
_ZEROS = bytes(512)


class FilePart(NamedTuple):
    """A frame, an array, a file of variables or an MPJ Express message. Others have no title."""

    title: str
    rows: OutlineRows
    faults: list[DamageError]


@contextlib.contextmanager
def opened(name: str) -> Iterator[IO[bytes]]:
    """Yield a file that can be mapped; what comes from a pipe is kept on disk for that."""
    with open(0 if name == "-" else name, "rb", closefd=name != "-") as file:
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode) and status.st_size and not file.tell():
            yield file
        elif stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode):
            raise OSError(0, "it is a terminal or a device, not a file or a pipe")
        else:
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(file, copy)
                copy.flush()
                yield copy


def parts(file: IO[bytes], most_rows: int | None, byteorder: str | None) -> Iterator[FilePart]:
    """Yield the parts of a file that is not empty. `byteorder` is that of MPJ Express's bytes."""
    try:
        memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except ValueError:
        raise OSError(0, "it is too large for a 32-bit Python; use a 64-bit one") from None
    file.seek(0)
    file_format, _ = formats.format_of_content(file)
    if isinstance(file_format, VariableFormat):
        yield _variables(file, file_format, len(memory), most_rows)
    elif mpjf.MAGIC.startswith(memory[: len(mpjf.MAGIC)].tobytes()):
        yield from _frames(file, memory, most_rows)
    elif memory[: len(npy.MAGIC)] == npy.MAGIC:
        yield from _npy_arrays(memory)
    else:
        yield _java_message(memory, most_rows, byteorder)


def _crc(file: IO[bytes], start: int, end: int) -> int:
    # Read, not mapped: the pages of a mapping would all count as this process's memory.
    crc = 0
    for at in range(start, end, _STEP):
        crc = zlib.crc32(os.pread(file.fileno(), min(_STEP, end - at), at), crc)
    return crc


def _frames(file: IO[bytes], memory: memoryview, most_rows: int | None) -> Iterator[FilePart]:
    start = number = 0
    while start < len(memory):
        rows, faults, first = OutlineRows(most_rows), [], start + FRAME_HEADER_SIZE
        try:
            length, big, is_buffer, has_checksum = read_frame_header(bytes(memory[start:first]))
        except FormatError as error:
            yield FilePart("", rows, [DamageError(start, str(error))])
            return
        last = first + length
        end = last + CHECKSUM_SIZE * has_checksum
        state = "no checksum"
        try:
            outline = outline_buffer if is_buffer else outline_payload
            outline(SectionData(memory[first:last], first, big), rows)
        except DamageError as damage:
            faults.append(damage)
        if end > len(memory):
            state = "TRUNCATED"
            problem = f"frame {number} declares {end - start} bytes from byte {start}"
            faults.append(DamageError(len(memory), f"the file is truncated: {problem}"))
        elif has_checksum:
            state = "checksum ok"
            stored = int.from_bytes(memory[last:end], "big" if big else "little")
            if stored != _crc(file, start, last):
                state = "CHECKSUM WRONG"
                problem = f"the checksum of frame {number}, at byte {last}, does not match"
                faults.append(DamageError(start, problem))
        yield FilePart(
            f"frame {number} at byte {start}: {'Buffer' if is_buffer else 'payload'}, "
            f"{end - start} bytes, {'big' if big else 'little'}-endian, {state}",
            rows,
            faults,
        )
        start, number = end, number + 1


def _variables(
    file: IO[bytes], file_format: VariableFormat, size: int, most_rows: int | None
) -> FilePart:
    rows, state = OutlineRows(most_rows), "UNREADABLE"
    faults: list[DamageError] = []
    try:
        with file_format.variables(file) as variables:
            state = outline_variables(variables, rows, faults)
    except Error as error:
        faults.append(DamageError(0, str(error)))
    return FilePart(f"{file_format.name} file: {size} bytes, {state}", rows, faults)


def _npy_arrays(memory: memoryview) -> Iterator[FilePart]:
    start = 0
    while start < len(memory):
        rest, rows = memory[start:], OutlineRows(None)
        try:
            header = npy.parse_header(bytes(rest[: npy.header_size(bytes(rest[:12]))]))
            npy.check_size(header, len(rest))
            rows.kept.append(npy_row(start, rest, header))
        except Error as error:
            yield FilePart("", rows, [DamageError(start, str(error))])
            return
        yield FilePart(f".npy array at byte {start}: {header.end} bytes, no checksum", rows, [])
        start += header.end


def _java_sections(
    body: SectionData, most_rows: int | None
) -> tuple[int, OutlineRows, list[DamageError]]:
    """Return how many bytes are whole sections, their rows, and the fault that follows them."""
    end, number, rows = 0, 0, OutlineRows(most_rows)
    try:
        while end < len(body.memory):
            start = aligned(end)
            code = body.memory[start] if start < len(body.memory) else Type.BYTE
            if code in _JAVA_OBJECT_CODES:
                kind = "an OBJECT" if code == Type.OBJECT else "a dynamic or undefined"
                raise DamageError(start, f"{kind} section, which only Java can read")
            if code not in JAVA_DTYPES:
                raise DamageError(start, f"{code} is not a type code of MPJ Express")
            end = outline_section(body, end, f"section {number}", rows, 0)
            number += 1
    except DamageError as damage:
        return end, rows, [damage]
    return end, rows, []


def _java_message(memory: memoryview, most_rows: int | None, byteorder: str | None) -> FilePart:
    neither = "this is neither an mpjpy frame nor a message of MPJ Express"
    if not byteorder and memory[: len(_ZEROS)] == _ZEROS:
        return FilePart(
            "", OutlineRows(0), [DamageError(0, f"{neither}: it starts with {len(_ZEROS)} zeros")]
        )
    readings = {
        order: _java_sections(SectionData(memory, 0, order == "big"), most_rows)
        for order in ([byteorder] if byteorder else ["big", "little"])
    }
    order = max(readings, key=lambda order: readings[order][0])
    whole, rows, faults = readings[order]
    if not whole and not byteorder:
        problem = f"{neither}: it starts with {bytes(memory[:8])!r}"
        if memory[0] < _JAVA_OBJECT_CODES.stop:
            problem += f". Read as big-endian MPJ Express, {faults[0]}"
        return FilePart("", rows, [DamageError(0, problem)])
    title = f"MPJ Express message: {len(memory)} bytes, {order}-endian"
    if not byteorder and readings["little"][0] == readings["big"][0]:
        title += " (it fits either order; --byteorder chooses)"
    return FilePart(title, rows, faults)
