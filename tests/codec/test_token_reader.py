"""The token reader ends a value where the msgpack library does, also in damaged data."""

import random

import msgpack

from mpjpy import FormatError
from mpjpy.codec import TokenReader

SAMPLE = msgpack.packb(
    {"a": [0, -1, 300, -(2**40), 2**63, 0.5, None, True, b"ab", "é" * 20], "b": {"c": [[], {}]}}
)


def end_by_msgpack(packed):
    unpacker = msgpack.Unpacker()
    unpacker.feed(packed)
    try:
        unpacker.skip()
    except (ValueError, msgpack.UnpackException):
        return None
    return unpacker.tell()


def test_a_damaged_value_is_refused_or_ends_where_msgpack_says():
    draw, ends = random.Random(0), set()
    for _ in range(3000):
        packed = bytearray(SAMPLE[: draw.choice([None, draw.randrange(1, len(SAMPLE))])])
        for _ in range(draw.randrange(3)):
            packed[draw.randrange(len(packed))] = draw.randrange(256)
        reader = TokenReader(memoryview(bytes(packed)))
        try:
            reader.skip()
        except FormatError:
            assert packed != SAMPLE
            continue
        assert reader.position == end_by_msgpack(packed), packed
        ends.add(reader.position)
    assert len(SAMPLE) in ends and len(ends) > 5
