"""Rewrites sections in one byte order, without decoding objects or running users' code."""

from collections.abc import Iterable

import numpy as np

from mpjpy.arena import message_arena
from mpjpy.buffer.section_bytes import (
    BUFFER_MARK,
    in_c_order,
    packed_elements,
    packed_objects,
    plain_header,
)
from mpjpy.codec.array_references import array_references
from mpjpy.codec.extensions import Mark
from mpjpy.errors import FormatError
from mpjpy.kernels import Layout
from mpjpy.wire import ArrayHeader, Section, Type, object_header, read_sections

_BATCH_BYTES = 1 << 18
_FALSE, _TRUE = b"\xc2", b"\xc3"  # in msgpack

_PendingCopy = tuple[memoryview, memoryview, Iterable[Section]]
"""A body, the zeroed memory for its copy, and its sections."""


def in_order(body: memoryview, stored_big: bool, big: bool) -> memoryview:
    """Return what `transcode` gives for all of `body`, which is copied only if that differs."""
    if _is_canonical(body, stored_big, big):
        return body
    return transcode(body, read_sections(body, stored_big), big)


def _is_canonical(body: memoryview, stored_big: bool, big: bool) -> bool:
    """Return True only if the byte and axis orders in `body` are those that `transcode` gives."""
    if stored_big != big:
        return False
    for section in read_sections(body, big):
        if section.arrays and BUFFER_MARK in bytes(packed_objects(body, section)):
            return False
        for part in (section, *section.arrays):
            if part.big != big or (part.header is not None and not in_c_order(part.header)):
                return False
    return True


def transcode(body: memoryview, sections: Iterable[Section], big: bool) -> memoryview:
    """Return a copy of `body` in that order, with arrays in C order and all unused bytes zero."""
    whole = memoryview(message_arena.take_zeroed(len(body)))
    # A list and not recursion, since nothing bounds how deep Buffers nest.
    pending: list[_PendingCopy] = [(body, whole, sections)]
    while pending:
        body, copy, sections = pending.pop()
        for section in sections:
            if section.type is Type.OBJECT:
                pending += _copy_objects(body, copy, section, big)
            else:
                _copy_header(copy, section, big)
                _copy_elements(body, copy, section, big)
    return whole


def _copy_header(copy: memoryview, section: Section, big: bool) -> None:
    wire_type, count = section.wire_type, section.elements
    assert wire_type is not None
    if section.header is None:
        header = plain_header(section.type, wire_type, count, big)
    else:
        header = ArrayHeader(wire_type, section.header.shape, big, section.type).to_bytes()
    copy[section.start : section.data] = header


def _copy_elements(body: memoryview, copy: memoryview, section: Section, big: bool) -> None:
    wire_type, count = section.wire_type, section.elements
    assert wire_type is not None
    if section.data == section.end:
        return
    native = np.empty(min(count, _BATCH_BYTES // wire_type.itemsize + 1), wire_type.dtype)
    old, new = (
        Layout(native, native.ctypes.data, native.shape, native.strides, element)
        for element in (wire_type.element(native.dtype, order) for order in (section.big, big))
    )
    for first in range(0, count, len(native)):
        data = packed_elements(body, section, first, min(len(native), count - first))
        start = section.data + first * wire_type.itemsize
        old.unpack(data)
        new.pack(copy[start : start + len(data)])


def _copy_objects(
    body: memoryview, copy: memoryview, section: Section, big: bool
) -> list[_PendingCopy]:
    """Copy an OBJECT section, except for the Buffers nested in it, which are returned."""
    packed = packed_objects(body, section)
    copy[section.start : section.data] = object_header(
        section.single, section.elements, len(packed), len(section.arrays), big
    )
    copy[section.data : section.data + len(packed)] = packed
    # The msgpack repeats each array's header, in order, as the data of an extension.
    references = array_references(packed, len(section.arrays))
    nested: list[_PendingCopy] = []
    for array, reference in zip(section.arrays, references, strict=True):
        if reference.header != body[array.start : array.data]:
            raise FormatError("an OBJECT section does not describe the arrays that follow it")
        _copy_header(copy, array, big)
        after = reference.end
        end = section.data + after
        copy[end - len(reference.header) : end] = copy[array.start : array.data]
        # A nested Buffer is a mark, an array of its sections, and whether those are big-endian.
        if reference.mark is Mark.BUFFER and packed[after : after + 1] in (_FALSE, _TRUE):
            copy[end : end + 1] = _TRUE if big else _FALSE
            inner, room = body[array.data : array.end], copy[array.data : array.end]
            nested.append((inner, room, read_sections(inner, packed[after : after + 1] == _TRUE)))
        else:
            _copy_elements(body, copy, array, big)
    return nested
