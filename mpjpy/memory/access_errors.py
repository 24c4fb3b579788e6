"""The errors that the compiled checks of pointers, structs and stacks raise."""

from typing import Any

from mpjpy.errors import LimitError, WrongStateError


def freed() -> Exception:
    return WrongStateError("this memory has been freed or closed")


def frame_ended() -> Exception:
    return WrongStateError("this memory's stack frame has ended; copy what must outlive the frame")


def refused(pointer: Any, offset: int, size: int | None, writing: bool) -> Exception:
    """Say why `pointer` does not give access to `size` bytes from `offset`."""
    if pointer.is_null:
        return ValueError("this pointer is null")
    if writing and pointer._live().readonly:
        return ValueError("this pointer's memory is read-only")
    if size is None:
        return unknown_extent()
    return IndexError(f"{size} bytes from byte {offset} are out of bounds for {pointer!r}")


def unknown_extent() -> Exception:
    return ValueError("this pointer's extent is unknown; set its capacity or limit first")


def not_contiguous(array: Any) -> Exception:
    return ValueError(
        f"a pointer needs contiguous memory, but got the strides {array.strides}; "
        "point at a copy, or at the whole array"
    )


def no_nul(pointer: Any) -> Exception:
    return IndexError(f"the C string in {pointer!r} has no NUL at its end")


def no_members(struct: type) -> Exception:
    return TypeError(f"{struct.__name__} has no members; declare some in a subclass")


def no_such_member(struct: type, name: str) -> Exception:
    return TypeError(f"{struct.__name__} has no member {name!r}")


def undeletable() -> Exception:
    return AttributeError("the member of a struct cannot be deleted")


def no_such_struct(key: int, count: int) -> Exception:
    return IndexError(f"index {key} is outside an array of {count} structs")


def other_thread(thread: Any) -> Exception:
    return WrongStateError(
        f"this stack belongs to the thread {thread.name}; use MemoryStack.current()"
    )


def bad_alignment(alignment: int) -> Exception:
    return ValueError(f"alignment must be a power of two, not {alignment}")


def no_frame() -> Exception:
    return WrongStateError("no frame is open; allocate inside `with stack.frame():`")


def stack_full(nbytes: int, alignment: int, used: int, size: int) -> Exception:
    return LimitError(
        f"no room for {nbytes} bytes aligned to {alignment}: {used} of the stack's "
        f"{size} are in use. Make a larger MemoryStack, or use Pointer.malloc."
    )


def frame_reused() -> Exception:
    return WrongStateError("this frame has been entered before; call stack.frame() for a new one")
