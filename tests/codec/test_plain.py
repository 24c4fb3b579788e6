"""The compiled writer and reader of msgpack, against the msgpack package and a second writer."""

import gc
import random
import struct

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mpjpy
import reference_writer as reference

EDGES = [
    sign * 2**bits + step
    for sign in (1, -1)
    for bits in (5, 7, 8, 15, 16, 31, 32, 63)
    for step in (-1, 0, 1)
]
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.sampled_from(EDGES),
    st.integers(),
    st.floats(),
    st.complex_numbers(),
    st.text(),
    st.sampled_from(["é" * 16, "x" * 31, "x" * 255, "x" * 256, "\ud800", "x" * 1915]),
    st.sampled_from("?bHiQefdFD").map(lambda code: np.dtype(code).type(1)),
)
payloads = st.recursive(
    scalars,
    lambda items: (
        st.lists(items, max_size=17) | st.lists(items).map(tuple) | st.dictionaries(scalars, items)
    ),
)


@given(payloads)
def test_the_bytes_are_those_of_the_second_writer(payload):
    assert mpjpy.dumps([payload, b""], byteorder="big") == reference.frame([payload, b""], ">")


@given(payloads)
def test_a_short_message_has_the_value_that_loads_gives(payload):
    def twice(comm):
        return [mpjpy.dumps(comm.allgather(payload)[0]) for _ in range(2)]

    assert mpjpy.run_threads(twice, 1) == [[mpjpy.dumps(mpjpy.loads(mpjpy.dumps(payload)))] * 2]


def read(packed, count=None):
    return mpjpy.loads(reference.framed(reference.object_section(packed, "<", count), "<"))


@pytest.mark.parametrize("length", [0, 1, 15, 16, 31, 32, 255, 256, 65535, 65536])
def test_every_width_of_a_length_is_msgpacks(length):
    for value in "x" * length, "é" * length, [-length] * length, dict.fromkeys(range(length), b"a"):
        assert mpjpy.dumps({0: value})[40:] == msgpack.packb({0: value})
        assert read(msgpack.packb({0: value})) == {0: value}


@pytest.mark.parametrize(
    ("packed", "value"),
    [
        (b"\xd3" + bytes(7) + b"\1", 1),
        (b"\xca" + struct.pack(">f", 1.5), 1.5),
        (b"\xdb\0\0\0\1a", "a"),
        (b"\xdf\0\0\0\1\1\2", {1: 2}),
        (b"\xdc\0\2\xc8\0\1\5\0\7", (7,)),
    ],
)
def test_an_encoding_that_is_not_the_shortest_is_read(packed, value):
    assert repr(read(packed)) == repr(value)


def test_texts_that_differ_in_one_place_stay_apart():
    texts = [
        "a" * at + other + "a" * (length - at - 1)
        for length in range(1, 40)
        for at in range(length)
        for other in "ab\0é"
    ]
    assert mpjpy.loads(mpjpy.dumps(texts * 2)) == texts * 2
    assert [mpjpy.loads(mpjpy.dumps(text)) for text in texts] == texts


def test_damaged_msgpack_is_read_as_the_msgpack_package_reads_it_or_is_refused():
    rng, accepted = random.Random(1), 0
    whole = msgpack.packb({"a": [1, -200, 2**40, 0.5, "text" * 9, b"b", None], 3: {"k": [[True]]}})
    for _ in range(5000):
        packed = bytearray(whole)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(1, len(packed))
            packed[at : at + rng.randint(0, 2)] = rng.randbytes(rng.randint(0, 2))
        try:
            expected = msgpack.unpackb(packed, strict_map_key=False, unicode_errors="surrogatepass")
        except (ValueError, TypeError):
            with pytest.raises(mpjpy.FormatError):
                read(bytes(packed))
            continue
        if "ExtType" not in repr(expected) and "Timestamp" not in repr(expected):
            accepted += 1
            assert repr(read(bytes(packed))) == repr(expected)
    assert accepted > 100


@pytest.mark.parametrize(
    "level",
    [b"\x92\xd4\5\2", b"\x93\xd4\5\1\xacmpjpy.shared\x92\1", b"\x93\xd4\5\1\xa9mpjpy.set\x91"],
    ids=["bytes", "shared", "set"],
)
def test_no_mark_escapes_the_limit_on_depth(level):
    with pytest.raises((mpjpy.FormatError, mpjpy.LimitError)):
        read(level * 200_000 + b"\0")


@pytest.mark.parametrize("is_enabled", [True, False])
def test_the_garbage_collector_is_left_as_it_was(is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    try:
        mpjpy.loads(mpjpy.dumps([[1], np.str_("a"), np.zeros(77)]))
        with pytest.raises(mpjpy.FormatError):
            read(b"\x81\xa1\xff\1")
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()
