"""Each file in golden/ holds two frames: without a checksum, then with one. They never change."""

import contextlib
import struct
import tracemalloc
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from msgpack import ExtType

import reference_writer as reference
from mpjpy import Buffer, Error, FormatError, UnsupportedTypeError, dumps, load, loads, register
from optional import ML_TYPES
from payloads import NESTED, assert_same, sample
from reference_writer import Sections, array_header, framed, object_section, pack

register(Fraction, "fraction", str, Fraction)

GOLDEN = Path(__file__).parent / "golden"
ORDERS = {"big": ">", "little": "<"}
SCALAR_TYPES = "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16 M8[ns] m8[3D] S3 U3 V5 bfloat16"
PAYLOADS = {
    "array": sample("f8", (2, 3)).T,
    "records": sample(NESTED, (3,)),
    "values": {
        "plain": [None, True, -1, 2**64 - 1, 0.5, "é\ud800", b"\0"],
        (1, "key"): (-(2**70), 1 - 2j, np.float32(1.5), np.str_("ab"), Fraction(1, 3)),
        "arrays": [np.array(7, "i2"), np.zeros((0, 3), "u1")],
    },
    "buffer": Sections(
        [sample(dtype, (3,)) for dtype in (*reference.JAVA, "c8")],
        [sample("u2", (2, 2)), ["item", sample("i4", (1,))], "single"],
    ),
    "nested": {"b": Sections([sample("i4", (3,))], [])},
    "bytes": b"0123456789abcdef" * 4096,
}
if ML_TYPES:
    PAYLOADS["dtypes"] = [sample(name, (3,)) for name in SCALAR_TYPES.split()]
SHORT = [name for name in PAYLOADS if name != "bytes"]


def real(value, order):
    if isinstance(value, dict):
        return {key: real(item, order) for key, item in value.items()}
    if not isinstance(value, Sections):
        return value
    buffer = Buffer(byteorder=order)
    for array in value.plain:
        buffer.put_section_header(array.dtype)
        buffer.write(array)
    for payload in value.payloads:
        buffer.put(payload)
    buffer.commit()
    return buffer


def flips(frame):
    for bit in range(8 * len(frame)):
        damaged = bytearray(frame)
        damaged[bit // 8] ^= 1 << bit % 8
        yield damaged


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("name", PAYLOADS)
class TestGoldenFrames:
    def test_they_follow_the_specification(self, name, order):
        frames = [reference.frame(PAYLOADS[name], ORDERS[order], crc) for crc in (False, True)]
        assert b"".join(frames) == (GOLDEN / f"{name}.{order}.mpjf").read_bytes()

    @pytest.mark.parametrize("stored", ORDERS)
    def test_they_are_written_byte_for_byte(self, name, order, stored):
        payload = real(PAYLOADS[name], stored)
        frames = [dumps(payload, byteorder=order, checksum=crc) for crc in (False, True)]
        assert b"".join(frames) == (GOLDEN / f"{name}.{order}.mpjf").read_bytes()

    def test_they_are_read(self, name, order):
        with open(GOLDEN / f"{name}.{order}.mpjf", "rb") as file:
            assert_same([load(file), load(file)], [real(PAYLOADS[name], order)] * 2)


@pytest.mark.parametrize("order", ORDERS.values())
@pytest.mark.parametrize("name", SHORT)
class TestDamage:
    def test_every_truncation_is_found(self, name, order):
        payload = PAYLOADS[name]
        frame, body = reference.frame(payload, order, True), reference.body(payload, order)
        cuts = [frame + b"\0", *(frame[:length] for length in range(len(frame)))]
        if name != "buffer":  # whose first sections are a Buffer too
            cuts += [framed(body[:length], order) for length in range(len(body))]
        for cut in cuts:
            with pytest.raises(FormatError):
                loads(cut)

    def test_a_checksum_finds_every_flipped_bit(self, name, order):
        out = Buffer()
        for damaged in flips(reference.frame(PAYLOADS[name], order, True)):
            with pytest.raises(FormatError):
                loads(damaged, out=out)
        assert out.size == 0


@pytest.mark.parametrize("name", ["records", "values", "nested"])
def test_without_a_checksum_a_flipped_bit_that_is_refused_leaves_out_alone(name):
    refused = 0
    for damaged in flips(reference.frame([np.ones(1), PAYLOADS[name]], "<")):
        out = np.zeros(1)
        # The registered decoder's own complaint about its text is a plain ValueError.
        with contextlib.suppress(ValueError, ZeroDivisionError):
            try:
                loads(damaged, out=[out, None])
            except Error:
                refused += 1
                assert not out.any()
    assert refused > 500


def test_a_newer_version_asks_for_an_upgrade():
    frame = bytearray(dumps(1))
    frame[4] = 2
    with pytest.raises(FormatError, match=r"version 2.*upgrade"):
        loads(frame)


def header(tree, shape=(1,), **options):
    return array_header(pack(tree), shape, ">", **options)


MALFORMED = {
    "huge array": header("uint:1", (1 << 30,)),
    "overflowing shape": header("uint:1", (1 << 30,) * 3),
    "repeated axis": header("uint:1", (1, 1), axes=[1, 1]) + b"\0",
    "odd width": header("int:3") + bytes(3),
    "bare sub-array": header(["uint:1", [1]]) + b"\0",
    "repeated field": array_header(b"\x82" + b"\xa1a\xa5int:1" * 2, (1,), ">") + b"\0",
    "bytes after the data": header("uint:1") + bytes(9),
    "huge list": object_section(b"\xdd\x7f\xff\xff\xff" + bytes(5000), ">", 2**31 - 1),
    "wrong count": object_section(pack([1, 2]), ">", 3),
    "unknown extension": object_section(pack(ExtType(9, b"")), ">"),
    "timestamp": object_section(b"\xd6\xff\0\0\0\0", ">"),
    "stray mark": object_section(pack(ExtType(5, b"\0")), ">"),
    "list as key": object_section(b"\x81\x90\x01", ">"),
    "missing array": object_section(pack([ExtType(1, header("uint:1"))]), ">", 1),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_frame_is_refused_without_allocating_its_claim(name):
    tracemalloc.start()
    try:
        with pytest.raises(FormatError):
            loads(framed(MALFORMED[name], ">"))
        assert tracemalloc.get_traced_memory()[1] < 1 << 22
    finally:
        tracemalloc.stop()


def test_data_runs_in_the_recorded_axis_order_and_the_sections_byte_order():
    array = np.asfortranarray(sample(">i2", (2, 3)))
    section = header("int:2", (2, 3), axes=[1, 0]) + array.tobytes("F")
    assert dumps(array) == framed(section, ">")
    assert_same(loads(framed(section, "<")), array)


ONE_AND_A_HALF = {  # by the mantissa bits that NumPy reports
    63: ("x87", bytes.fromhex("3fffc0") + bytes(7)),
    112: ("binary128", bytes.fromhex("3fff80") + bytes(13)),
    105: ("doubledouble", struct.pack(">dd", 1.5, 0)),
}


@pytest.mark.parametrize("bits", ONE_AND_A_HALF)
def test_longdouble_is_read_only_where_its_format_is_native(bits):
    name, data = ONE_AND_A_HALF[bits]
    frame = framed(header(f"longdouble[{name}]:{len(data)}") + data, ">")
    if bits == np.finfo(np.longdouble).nmant:
        assert loads(frame).tolist() == [1.5]
        assert dumps(np.array([1.5], np.longdouble), byteorder="big") == frame
    else:
        with pytest.raises(UnsupportedTypeError, match=name):
            loads(frame, out=np.zeros(1, np.longdouble))


def test_padding_and_odd_booleans_do_not_reach_the_frame():
    dirty = np.full(8, 255, "u1").view({"names": ["b"], "formats": ["?"], "itemsize": 4})
    assert dumps(dirty, byteorder="big") == framed(header({"b": "bool:1"}, (2,)) + b"\1\1", ">")


@pytest.mark.skipif(np.intp(0).itemsize > 4, reason="only 32 bits can wrap")
def test_a_frame_past_the_address_space_is_not_cut_short():
    with pytest.raises((MemoryError, OverflowError)):
        dumps([np.broadcast_to(np.uint8(0), 3 << 29)] * 3)
