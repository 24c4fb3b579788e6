import ctypes
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import mpjpy
import reference_writer as reference
from mpjpy import Indexed, ShapeMismatchError, TypeMismatchError, dumps, loads, register
from mpjpy.memory import Pointer, Struct, Union, long, member, size_t
from mpjpy.memory.presets import ImageDesc, KernelAllocationInfo, LLVMOpInfo1, LLVMOpInfoSymbol1


class size_t32(ctypes.c_uint32):
    """`size_t` as i386 has it, so that every processor runs the narrowing."""

    _travels_as_ = size_t._travels_as_


class long32(ctypes.c_int32):
    _travels_as_ = long._travels_as_


class Number(Union, travels_as="real"):
    bits: np.uint64
    real: np.float32


class Wide(Struct):
    flag: np.uint8
    size: size_t
    offset: long
    number: Number
    handle: Pointer


class Narrow(Struct, pack=1):
    handle: Pointer
    number: Number
    offset: long32
    flag: np.uint8
    size: size_t32


class Item(Struct):
    key: np.int16
    name: ctypes.c_char_p


class Table(Struct):
    items: Pointer = member(Item, length="count")
    count: size_t32


class Plain(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("next", ctypes.c_void_p), ("key", ctypes.c_int16))


class Swapped(ctypes.BigEndianStructure):
    _fields_ = (("a", ctypes.c_int16), ("b", ctypes.c_double))


class Undeclared(Union):
    a: np.int32


register(Swapped, "test.swapped")
register(Narrow, "test.narrow")
RECORD = [("flag", "u1"), ("size", "u8"), ("offset", "i8"), ("number", [("real", "f4")])]


def filled(cls, count=5):
    structs = cls.create(count)
    for i, struct in enumerate(structs):
        struct.flag, struct.size, struct.offset = i, 2**32 - 1 - i, -i
        struct.number.real, struct.handle = i / 2, 64
    return structs


def values(structs):
    return [(s.flag, s.size, s.offset, (s.number.real,)) for s in structs]


def test_an_unregistered_struct_is_the_frame_of_its_record():
    records = np.array(values(filled(Wide)), RECORD)
    assert dumps(filled(Wide)[::2], byteorder="big") == reference.frame(records[::2], ">")
    assert loads(dumps(filled(Wide)[1])).item() == records[1].item()


@pytest.mark.parametrize("order", ["big", "little"])
@pytest.mark.parametrize("receiver", [Wide, Narrow])
@pytest.mark.parametrize("sender", [Wide, Narrow])
def test_members_cross_between_layouts_and_addresses_stay(sender, receiver, order):
    source, out = filled(sender), receiver.create(6)
    out[1].handle = 128
    selected = Indexed(out, [5, 1])
    assert loads(dumps(Indexed(source, [4, 2]), byteorder=order), out=selected) is selected
    result = loads(dumps({"s": source[3], "n": 1}, byteorder=order), out={"s": out[0], "n": None})
    assert result["n"] == 1 and result["s"].address == out.address
    assert values([out[5], out[1], out[0]]) == values([source[4], source[2], source[3]])
    assert [int(s.handle) for s in out] == [0, 128, 0, 0, 0, 0]


@pytest.mark.parametrize(("name", "value"), [("size", 2**32), ("offset", -(2**31) - 1)])
def test_a_value_out_of_range_leaves_all_of_out_untouched(name, value):
    records, out = np.ones(3, RECORD), [np.zeros(2), Narrow.create(3)]
    records[name][2] = value
    with pytest.raises(TypeMismatchError, match=rf"out\[1\].{name}.* {value}") as caught:
        loads(dumps([np.ones(2), records]), out=out)
    assert caught.value.payload[1][name][2] == value
    assert not out[0].any() and not any(out[1].pointer.get_byte_buffer())


def test_a_mismatch_beside_a_staged_struct_leaves_it_untouched():
    out = [Item(), np.zeros(2)]
    with pytest.raises(ShapeMismatchError, match=r"out\[1\]") as caught:
        loads(dumps([Item(name="a"), np.ones(3)]), out=out)
    assert out[0].name is None and caught.value.payload[0]["name"] == "a"


def test_registered_structs_arrive_as_their_class_with_null_addresses():
    desc = loads(dumps(ImageDesc(image_width=7, buffer=4096)))
    assert (type(desc), desc.image_width, desc.mem_object) == (ImageDesc, 7, Pointer())
    assert values(loads(dumps(Indexed(filled(Narrow), [3, 0])))) == values(filled(Wide)[3::-3])
    pairs = loads(dumps([(Swapped * 2)((1, 2.5), (3, 4.5))]))[0]
    assert [(type(p), p.a, p.b) for p in pairs] == [(Swapped, 1, 2.5), (Swapped, 3, 4.5)]


def test_a_name_that_the_receiver_lacks_gives_records():
    frame = dumps(Swapped(1, 2.5)).replace(b"test.swapped", b"test.unknown")
    assert loads(frame).item() == (1, 2.5)


@pytest.mark.parametrize("name", [None, "", "é", "\udcff"])
def test_c_strings_travel_as_text(name):
    plain = Plain(b"old", 64)
    records = loads(dumps(Item(key=3, name=name)))
    loads(dumps(records), out=plain)
    assert records.item() == (3, name) and (plain.key, plain.next) == (3, 64)
    assert plain.name == (None if name is None else name.encode(errors="surrogateescape"))
    assert loads(dumps(plain), out=Item()).name == name


def test_data_fills_what_out_points_at_if_it_fits():
    memory = np.zeros(4, "u1")
    known, foreign = KernelAllocationInfo(base=memory), KernelAllocationInfo()
    foreign.base, foreign.size = memory.ctypes.data, 4
    for out, data in (known, b"abc"), (known, b"wxyz"), (foreign, b"12"):
        loads(dumps(KernelAllocationInfo(base=data)), out=out)
        assert (bytes(memory[: len(data)]), out.size) == (data, len(data))
        with pytest.raises(ShapeMismatchError, match=r"at most \d elements in out.base"):
            loads(dumps(KernelAllocationInfo(base=b"toolong", type=1)), out=out)
        assert (out.type, int(out.base)) == (0, memory.ctypes.data)
    with pytest.raises(TypeMismatchError, match="read-only"):
        loads(dumps(known), out=KernelAllocationInfo(base=b"fixed"))


def test_a_pointer_to_structs_travels_with_their_strings():
    items = Item.create(2)
    items[1].name = "b"
    out = loads(dumps(Table(items=items)), out=Table())
    assert [item.name for item in Item.from_buffer(out.items, out.count)] == [None, "b"]
    assert out.items != items.pointer


def test_pointer_free_structs_need_no_temporary():
    class Pair(Struct):
        a: np.int8
        b: np.float64

    source, out = Pair.create(200_000), Pair.create(200_000)
    source["b"] = 1
    tracemalloc.start()
    frame = dumps(source)
    loads(frame, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert out["b"].all() and peak < 1.2 * len(frame)


def test_structs_are_sources_and_destinations_of_an_niobuffer():
    buffer, out = mpjpy.NIOBuffer(999), Wide.create(2)
    buffer.gather(filled(Wide), 2, 0, [4, 1], 0)
    buffer.read(out, 0, 2, 0)
    assert values(out) == values(filled(Wide)[4::-3]) and not out[0].handle


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: dumps([Undeclared()]), mpjpy.UnsupportedTypeError, r"payload\[0\].*travels_as"),
        (lambda: loads(dumps(Item()), out=Undeclared()), mpjpy.UnsupportedTypeError, "union"),
        (lambda: loads(dumps(Item()), out=Wide()), TypeMismatchError, "in out"),
        (lambda: loads(dumps(Wide()), out=Item()), TypeMismatchError, "in out"),
        (lambda: loads(dumps(Item()), out=Item.create(1)), ShapeMismatchError, "in out"),
        (lambda: loads(dumps(Item()), out=Item.from_buffer(bytes(99))), ValueError, "read-only"),
        (lambda: mpjpy.NIOBuffer(99).write(Item(), 0, 1, 0), TypeError, "member name"),
        (lambda: register(Item, "test.swapped"), ValueError, "already belongs"),
    ],
)
def test_what_cannot_travel_is_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()


SYMBOL = [("Present", "u8"), ("Name", "?"), ("Value", "u8")]
OPERAND = [
    ("AddSymbol", SYMBOL),
    ("SubtractSymbol", SYMBOL),
    ("Value", "u8"),
    ("VariantKind", "u8"),
]
SPECIFIED = [
    reference.Structs(
        "mpjpy.LLVMOpInfo1",
        np.array(((1, True, 0), (0, False, 0), 8, 0), OPERAND),
        {("AddSymbol", "Name"): ["main"], ("SubtractSymbol", "Name"): []},
    ),
    reference.Structs(
        "mpjpy.KernelAllocationInfo",
        np.array(
            (True, 3, 0, -1), [("base", "?"), ("size", "u8"), ("type", "u4"), ("arg_index", "i4")]
        ),
        {("base",): [np.frombuffer(b"abc", "u1")]},
    ),
]


def golden(order):
    return (Path(__file__).parent / "golden" / f"structs.{order}.mpjf").read_bytes()


@pytest.mark.parametrize(("order", "flag"), [("big", ">"), ("little", "<")])
def test_the_golden_frames_follow_the_specification_and_are_written_and_read(order, flag):
    frames = [reference.frame(SPECIFIED, flag, crc) for crc in (False, True)]
    assert b"".join(frames) == golden(order)
    operand = LLVMOpInfo1(AddSymbol=LLVMOpInfoSymbol1(Present=1, Name="main"), Value=8)
    payload = [operand, KernelAllocationInfo(base=b"abc", arg_index=-1)]
    assert [dumps(payload, byteorder=order, checksum=crc) for crc in (False, True)] == frames
    operand, info = loads(frames[1])
    assert (operand.AddSymbol.Name, operand.SubtractSymbol.Name, operand.Value) == ("main", None, 8)
    assert (bytes(info.base.get_byte_buffer()), info.arg_index) == (b"abc", -1)


def test_damage_to_a_struct_frame_raises_only_our_errors():
    frame, refused = reference.frame(SPECIFIED, "<"), 0
    for position in range(len(frame)):
        damaged = bytearray(frame)
        damaged[position] ^= 1 << position % 8
        try:
            loads(damaged)
        except mpjpy.Error:
            refused += 1
    assert refused > len(frame) / 2
