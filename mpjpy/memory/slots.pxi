# The pointer and C string members of structs, and the memory that they keep alive.
#
# A `slot` is the address of such a member itself, as opposed to the address that it holds. It need
# not be aligned. `held` gives, for each slot, the pointer that Python put there and its memory.
# Uses: ranges.pxi, pointers.pxi

# One table for all structs in borrowed memory, which C may read after Python has dropped them.
HELD_BY_BORROWED = {}


cpdef dict held_in(PointerBase pointer):
    """Return what the structs in the memory of `pointer` keep alive."""
    memory = pointer.live()
    if pointer._owner.origin == "borrowed" and memory.held_by_slot is not HELD_BY_BORROWED:
        HELD_BY_BORROWED.update(memory.held)
        memory.held_by_slot = HELD_BY_BORROWED
    return memory.held


def hold(dict held not None, slot, PointerBase pointer not None):
    """Make the member at the address `slot` point where `pointer` does."""
    memory = pointer.live()
    cdef size_t address = pointer.current()
    memcpy(<void*><size_t>slot, &address, sizeof(address))
    if address:
        held[slot] = pointer, memory
    else:
        held.pop(slot, None)


cpdef PointerBase pointer_at(dict held, slot, dtype=None):
    """Return the member at the address `slot`, with its bounds and owner if Python set it."""
    cdef size_t address = 0
    cdef PointerBase pointer = None
    memcpy(&address, <void*><size_t>slot, sizeof(address))
    if not address:
        return pointer_class()
    entry = held.get(slot)
    if entry is not None:
        pointer = entry[0]
    if pointer is not None and (
        address == pointer.current()
        or (pointer.has_limit and pointer.current() < address < pointer.limit_address)
    ):
        pointer = pointer._derived(address)
    else:
        pointer = pointer_over(MemoryRange(address, None, None), "borrowed", BYTE)
    pointer.set_dtype(BYTE if dtype is None else element_dtype(dtype))
    pointer._is_table = False
    return pointer


def text_at(dict held not None, slot):
    """Return the C string member at the address `slot`. Bytes that are not UTF-8 are escaped."""
    cdef PointerBase pointer = pointer_at(held, slot)
    cdef char* text = <char*>pointer._address
    if not text:
        return None
    _read = pointer.live()
    if pointer.has_limit and not memchr(text, 0, pointer.limit_address - pointer._address):
        raise access_errors.no_nul(pointer)
    return text.decode("utf-8", "surrogateescape")
