"""What would corrupt memory in C is an exception, and changes nothing."""

import copy
import ctypes

import numpy as np
import pytest

from mpjpy import NIOBuffer, WrongStateError, dumps, loads
from mpjpy.memory import MemoryStack, Pointer, memchr, memcmp, memcpy, memmove, memset

libc = ctypes.CDLL(None)
libc.calloc.restype = ctypes.c_void_p


def each(*statements):
    return pytest.mark.parametrize("statement", statements)


def run(statement, p):
    names = {f.__name__: f for f in (memchr, memcmp, memcpy, memmove, memset, dumps, loads)}
    exec(statement, names | {"p": p, "np": np, "Pointer": Pointer, "NIOBuffer": NIOBuffer})


def from_libc():
    """Return 16 zero bytes, around which ASan watches."""
    return Pointer.from_address(libc.calloc(16, 1), 16, libc.free)


def closed():
    with from_libc() as pointer:
        return pointer


def released():
    pointer = from_libc()
    pointer.release()
    return pointer


def derived_from_closed():
    with from_libc() as pointer:
        return pointer.cast("u1")


def reallocated():
    pointer = Pointer.malloc(16)
    pointer.realloc(32)
    return pointer


def out_of_frame():
    with MemoryStack.current().frame() as stack:
        return stack.malloc(16).retain()


ACCESSES = [
    "p[0]",
    "p[0] = 1",
    "p[:]",
    "p.get_byte_buffer(0, 1)",
    "np.asarray(p)",
    "p.put(b'a')",
    "p.zero()",
    "p.with_byte_offset(1)",
    "memcpy(p, b'a', 1)",
    "memmove(bytearray(1), p, 1)",
    "memset(p, 0, 1)",
    "memcmp(p, b'a', 1)",
    "memchr(p, 0, 1)",
]


@each(
    *("p[16]", "p[-1]", "p[16] = 1", "p[1 << 70]", "p.cast('i8')[2]", "p.cast('S17')[0]"),
    *("p.get_pointer(17)", "p.with_byte_offset(-1)", "p.get_pointer(16)[0]"),
    *("p.get_byte_buffer(8, 9)", "p.get_byte_buffer(-1, 1)", "p.get_byte_buffer(17)"),
    *("p.position = 17", "p.position = -1", "p.limit = 17", "p.capacity = 17"),
    *("p.position = 4; p.limit = 3", "p.limit = 4; p[4] = 1", "p.put(b'a' * 17)"),
    *("memcpy(p, b'a' * 17, 17)", "memmove(p, b'a', 2)", "memset(p, 1, 17)", "memset(p, 1, -1)"),
    *("memcmp(p, bytes(17), 17)", "memchr(p, 1, 17)", "Pointer.to_pointers(p)[0][16]"),
)
def test_out_of_bounds(statement):
    with from_libc() as pointer:
        whole = pointer.get_byte_buffer()
        with pytest.raises(IndexError):
            run(statement, pointer)
    assert whole == bytes(16)


@each(*ACCESSES, "Pointer.from_address(0, 8)")
def test_null(statement):
    with pytest.raises(ValueError, match="null"):
        run(statement, Pointer())


@pytest.mark.parametrize("make", [closed, released, derived_from_closed, reallocated, out_of_frame])
def test_use_after_free_or_after_the_frame(make):
    pointer = make()
    for statement in [
        *ACCESSES,
        *("p.address", "int(p)", "p.retain()", "p.release()", "p.realloc(1)", "with p: pass"),
        *("Pointer.to_pointers(p)", "dumps(p)", "dumps({'a': [p]})", "NIOBuffer(1, p)"),
        "loads(dumps(np.zeros(16, 'u1')), out=p)",
    ]:
        with pytest.raises(WrongStateError, match=r"freed|frame has ended"):
            run(statement, pointer)
    # ctypes replaces the error of an argument with its own.
    with pytest.raises((ctypes.ArgumentError, WrongStateError)):
        libc.strlen(pointer)


@pytest.mark.parametrize("make", [closed, released, reallocated])
@each("p.close()", "p.release()")
def test_double_free(make, statement):
    with pytest.raises(WrongStateError, match="freed"):
        run(statement, make())


@each("p.release()", "p.realloc(32)")
def test_freeing_borrowed_memory(statement):
    with Pointer.calloc(16) as owner, MemoryStack.current().frame() as stack:
        for pointer in Pointer.from_address(owner.address), owner.get_pointer(1), stack.calloc(1):
            with pytest.raises(WrongStateError, match=r"borrow|realloc needs"):
                run(statement, pointer)
            assert pointer[0] == 0


@each("p[0] = 1", "p[:] = 1", "p.zero()", "p.put(b'a')", "memmove(p, b'a', 1)", "NIOBuffer(1, p)")
def test_writing_read_only_memory(statement):
    with pytest.raises(ValueError, match="read-only"):
        run(statement, Pointer.to(b"constant"))


@pytest.mark.parametrize(
    ("statement", "error", "text"),
    [
        ("Pointer.to(np.arange(4)[::-1])", ValueError, "contiguous"),
        ("Pointer.to([1, 2])", TypeError, "list"),
        ("Pointer.to(np.array([None]))", TypeError, "plain bytes"),
        ("p.cast(object)", TypeError, "plain bytes"),
        ("p.cast('i4').put(np.ones(1, 'f4'))", TypeError, "float32"),
        ("p.fill(256)", ValueError, "256"),
        ("memcpy(p, p.get_pointer(1), 2)", ValueError, "overlap"),
        ("Pointer.malloc(-1)", ValueError, "nbytes"),
        ("Pointer.calloc(1 << 40, 1 << 40)", MemoryError, "address space"),
        ("Pointer.from_address(1 << 64)", ValueError, "address space"),
        ("Pointer.from_address(8, 8, 'free')", TypeError, "callable"),
        ("Pointer.to_pointers(8)", TypeError, "Pointer"),
    ],
)
def test_a_bad_argument_is_named(statement, error, text):
    with pytest.raises(error, match=text):
        run(statement, from_libc())


def test_a_copy_cannot_free_a_second_time():
    with from_libc() as pointer:
        copy.copy(pointer).close()
        with pytest.raises(TypeError, match="deep-copied"):
            copy.deepcopy(pointer)
        assert pointer.reference_count == 1
