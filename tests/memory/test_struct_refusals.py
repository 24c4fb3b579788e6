"""Declarations, assignments and messages that structs refuse, with their memory left as it was."""

import copy
import ctypes
from typing import ClassVar

import numpy as np
import pytest

import mpjpy
from mpjpy import ShapeMismatchError, dumps, loads
from mpjpy.memory import MemoryStack, Pointer, Struct, StructArray, Union, member, memchr, size_t


class size_t32(ctypes.c_uint32):
    """`size_t` as i386 has it."""

    _travels_as_ = size_t._travels_as_


class Named(Struct):
    key: np.int16
    name: ctypes.c_char_p


class Series(Struct):
    values: Pointer = member(np.float64, length="count")
    count: np.int32


class Handle(Struct):
    target: Pointer = member(np.int32, non_null=True)


def named(key=1, name="kept"):
    struct = Named.create()
    struct.key, struct.name = key, name
    return struct


def declare(annotation, value=None, **options):
    body = {"__annotations__": {"a": annotation, "n": np.int32} if annotation else {}}
    return type("Bad", (Struct,), body | ({"a": value} if value else {}), **options)


@pytest.mark.parametrize(
    ("annotation", "value", "options", "cause"),
    [
        (np.int32, member(np.float64), {}, "Bad.a has points_to"),
        (np.int32, member(non_null=True), {}, "Bad.a is declared non_null"),
        (np.int32, member(anonymous=True), {}, "Bad.a is declared anonymous"),
        (ctypes.c_char_p, member(length="n"), {}, "Bad.a has a length"),
        (None, None, {"pack": 1}, "Bad declares no members"),
        (np.int32, None, {"pack": 3}, "pack must be"),
    ],
)
def test_a_declaration_that_c_cannot_have_is_refused(annotation, value, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        declare(annotation, value, **options)


def test_a_class_variable_takes_no_room():
    class Versioned(Struct):
        VERSION: ClassVar[int] = 3
        key: np.int16

    assert (Versioned.SIZEOF, Versioned.VERSION) == (2, 3)


@pytest.mark.parametrize(
    ("payload", "said"),
    [
        ({"b": None, "x": None}, "a dict with the keys"),
        ([None, None], "a sequence of 2 items"),
        (None, "None"),
        ("text", "str"),
    ],
)
def test_another_structure_leaves_structs_and_arrays_untouched(payload, said):
    for out in {"s": named(), "a": np.ones(2)}, [named(), np.ones(2), None]:
        struct, array, *_ = out.values() if isinstance(out, dict) else out
        with pytest.raises(ShapeMismatchError, match=said) as caught:
            loads(dumps(payload), out=out)
        assert caught.value.payload == payload
        assert (struct.key, struct.name, array.tolist()) == (1, "kept", [1, 1])


def test_a_null_pointer_with_a_length_does_not_pass_for_the_receivers_data():
    sent, out = Series.create(), Series.create()
    sent.count = 2
    out.values, out.count = np.ones(3), 3
    with pytest.raises(ShapeMismatchError, match="null, with the length 2"):
        loads(dumps(sent), out=out)
    assert (out.count, np.asarray(out.values).tolist()) == (3, [1, 1, 1])
    assert loads(dumps(sent), out=Series.create()).values.is_null


def test_a_pointers_data_is_narrowed_only_if_all_of_it_fits():
    def sizes(element, array):
        class Sizes(Struct):
            values: Pointer = member(element, length="count")
            count: np.int32

        struct = Sizes.create()
        struct.values, struct.count = array, len(array)
        return struct

    narrow = np.ones(2, "u4")
    with pytest.raises(OverflowError, match=str(2**32)):
        loads(dumps(sizes(np.uint64, np.array([5, 2**32], "u8"))), out=sizes(size_t32, narrow))
    assert narrow.tolist() == [1, 1]
    loads(dumps(sizes(np.uint64, np.array([5, 2**32 - 1], "u8"))), out=sizes(size_t32, narrow))
    assert narrow.tolist() == [5, 2**32 - 1]


def test_a_pointer_to_pointers_does_not_travel():
    with pytest.raises(mpjpy.UnsupportedTypeError, match="must point at scalars or structs"):
        dumps(declare(Pointer, member(Pointer, length="n")).create())


def test_a_c_string_takes_only_text_and_is_never_read_past_its_memory():
    struct = named()
    with pytest.raises(TypeError, match="takes a str"):
        struct.name = 7
    with pytest.raises(TypeError, match="key"):
        struct.key = "7"
    assert (struct.key, struct.name) == (1, "kept")
    struct.name = Pointer.to(bytearray(b"no end"))
    with pytest.raises(IndexError, match="no NUL"):
        dumps(struct)


def test_addresses_that_c_wrote_are_followed():
    text, number = ctypes.create_string_buffer(b"from C"), ctypes.c_int32(7)
    struct, handle = named(), Handle.create()
    slot = ctypes.c_void_p.from_address(struct.address + Named.offsetof("name"))
    slot.value = ctypes.addressof(text)
    assert struct.name == "from C"
    handle.target = ctypes.pointer(number)
    assert int(handle.target) == ctypes.addressof(number)


def test_an_array_of_structs_is_set_only_from_its_like():
    array = Named.create(2)
    array[0].key = 5
    with pytest.raises(TypeError, match="array of Named"):
        array.set(Series.create(2))
    with pytest.raises(ValueError, match="expected 2 structs, but got 3"):
        array.set(Named.create(3))
    assert array[0].key == 5
    assert "2 Named" in repr(array)


def test_every_struct_of_an_array_is_validated():
    handles = Handle.create(2)
    handles[0].target = np.zeros(1, "i4")
    with pytest.raises(ValueError, match="target must not be null"):
        handles.validate()
    handles[1].target = np.zeros(1, "i4")
    handles.validate()


def test_a_union_is_validated_only_by_the_member_that_travels():
    class Either(Union):
        target: Pointer = member(non_null=True)
        number: np.int32

    class Chosen(Union, travels_as="target"):
        target: Pointer = member(non_null=True)
        number: np.int32

    Either.create().validate()
    with pytest.raises(ValueError, match="must not be null"):
        Chosen.create().validate()


def test_a_struct_on_a_stack_ends_with_its_frame():
    with MemoryStack().frame() as stack:
        struct = Named.malloc(stack=stack)
        assert struct.address % Named.ALIGNOF == 0
        assert f"Named at {struct.address:#x}" in repr(struct)
    assert "freed" in repr(struct)
    with pytest.raises(mpjpy.WrongStateError):
        struct.key = 1


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: copy.copy(named()), TypeError, "use set"),
        (lambda: Named.offsetof("key.low"), AttributeError, "no member 'key.low'"),
        (StructArray, TypeError, "create"),
        (lambda: memchr(b"abc", 256 + ord("a"), 3), ValueError, "353"),
    ],
)
def test_a_misuse_is_named(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


@pytest.mark.parametrize("protocol", ["__array_interface__", "__dlpack__"])
def test_a_pointer_reaches_foreign_memory_without_a_copy(protocol):
    array = np.arange(3, dtype="i4")
    members = {
        "__array_interface__": array.__array_interface__,
        "__dlpack__": lambda _, **options: array.__dlpack__(**options),
    }
    foreign = type("Foreign", (), {protocol: members[protocol]})()
    assert int(Pointer.to(foreign)) == array.ctypes.data


def test_a_pointers_repr_never_reads_memory_that_is_gone():
    pointer = Pointer.malloc(8)
    pointer.close()
    assert "closed" in repr(pointer)
    assert "null" in repr(Pointer())


def test_a_struct_that_holds_a_python_object_does_not_travel():
    class Boxed(ctypes.Structure):
        _fields_ = (("value", ctypes.py_object),)

    with pytest.raises(mpjpy.UnsupportedTypeError, match="Python objects"):
        dumps(Boxed([]))


def test_a_wide_character_travels_as_text():
    class Letter(ctypes.Structure):
        _fields_ = (("value", ctypes.c_wchar),)

    assert loads(dumps(Letter("λ")))["value"] == "λ"


def test_a_nested_struct_and_a_borrowed_one_travel_with_their_strings():
    class Inner(ctypes.Structure):
        _fields_ = (("name", ctypes.c_char_p),)

    class Outer(ctypes.Structure):
        _fields_ = (("key", ctypes.c_int), ("inner", Inner))

    sent, out = Outer(1, Inner(b"text")), Outer()
    for target in out.inner, Inner.from_address(ctypes.addressof(out.inner)):
        out.inner.name = None
        loads(dumps(sent.inner), out=target)
        assert (out.key, out.inner.name) == (0, b"text")


def test_a_float_member_refuses_text():
    struct = declare(np.float64).create()
    with pytest.raises(TypeError, match="takes float64"):
        struct.a = "1.5"
    assert struct.a == 0
