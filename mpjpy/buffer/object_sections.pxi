# Joins the OBJECT sections of several lists into that of one list. docs/format.md has the layout.
#
# Uses: no other file


cdef struct ObjectSizes:
    # The number of a section's items and of its arrays, and the bytes that each kind takes.
    uint64_t items, item_bytes, arrays, array_bytes


cdef inline int list_header_size(uint64_t items) noexcept:
    """Return the bytes of msgpack's shortest header for a list."""
    return 1 if items < 16 else 3 if items < 65536 else 5


cdef inline uint64_t object_section_size(ObjectSizes sizes) noexcept:
    cdef uint64_t size = OBJECT_BYTES + list_header_size(sizes.items) + sizes.item_bytes
    return aligned(size) + sizes.array_bytes if sizes.arrays else size


cdef ObjectSizes sizes_of(bytes part, bint big) noexcept:
    """Measure the OBJECT section of a list, with its arrays."""
    cdef const char* header = PyBytes_AS_STRING(part)
    cdef uint64_t items = get_uint(header + 4, 4, big), packed = get_uint(header + 8, 8, big)
    cdef uint64_t arrays = get_uint(header + 16, 8, big)
    cdef uint64_t array_bytes = PyBytes_GET_SIZE(part) - aligned(OBJECT_BYTES + packed) if arrays else 0
    return ObjectSizes(items, packed - list_header_size(items), arrays, array_bytes)


cdef ObjectSizes joined_sizes(ObjectSizes first, ObjectSizes second) noexcept:
    return ObjectSizes(
        first.items + second.items, first.item_bytes + second.item_bytes, first.arrays + second.arrays,
        aligned(first.array_bytes) + second.array_bytes if second.arrays else first.array_bytes,
    )


cdef int join_objects(char* target, list parts, ObjectSizes total, bint big) except -1:
    """Write one section with the items of all `parts`, and then their arrays."""
    cdef int width = list_header_size(total.items) - 1
    cdef uint64_t at = OBJECT_BYTES + 1 + width, end = at + total.item_bytes
    cdef ObjectSizes sizes
    cdef bytes part
    put_uint(target, OBJECT_CODE, 4, False)
    put_uint(target + 4, total.items, 4, big)
    put_uint(target + 8, end - OBJECT_BYTES, 8, big)
    put_uint(target + 16, total.arrays, 8, big)
    target[OBJECT_BYTES] = <char>(0x90 + total.items if not width else 0xdc if width == 2 else 0xdd)
    put_uint(target + OBJECT_BYTES + 1, total.items, width, True)
    for part in parts:
        sizes = sizes_of(part, big)
        memcpy(target + at, <char*>part + OBJECT_BYTES + list_header_size(sizes.items), sizes.item_bytes)
        at += sizes.item_bytes
        if sizes.arrays:
            memset(target + end, 0, aligned(end) - end)
            memcpy(target + aligned(end), <char*>part + len(part) - sizes.array_bytes, sizes.array_bytes)
            end = aligned(end) + sizes.array_bytes
    return 0
