"""The token reader finds where the arrays of an OBJECT section are, without decoding the rest."""

import msgpack
import pytest
from msgpack import ExtType

from mpjpy import FormatError
from mpjpy.codec.array_references import array_references
from mpjpy.codec.extensions import Mark

TUPLE, NAMED, BYTES = (ExtType(5, bytes([mark])) for mark in range(3))


def array(name):
    return ExtType(1, name.encode())


def test_each_array_has_its_position_in_plain_containers_and_its_bytes():
    packed = msgpack.packb(
        {
            "text": "x" * 100_000,
            "list": [0, [TUPLE, None, array("in a tuple")]],
            "named": [NAMED, "point", [array("in a class")]],
            "long": [BYTES, array("bytes")],
            "last": array("in the map"),
        }
    )
    found = list(array_references(memoryview(packed), 4))
    assert [(each.header, each.positions, each.mark) for each in found] == [
        (b"in a tuple", (1, 1, 1), Mark.TUPLE),
        (b"in a class", None, None),
        (b"bytes", None, Mark.BYTES),
        (b"in the map", (4,), None),
    ]
    for each in found:
        assert msgpack.unpackb(packed[each.start : each.end]) == ExtType(1, each.header)


@pytest.mark.parametrize(
    "packed",
    [b"", b"\x91\x01", b"\xdd\xff\xff\xff\xff", b"\xdb\xff\xff\xff\xff", b"\x91" * 100_000],
    ids=["empty", "no array", "truncated list", "truncated text", "too deep"],
)
def test_msgpack_without_the_declared_array_is_damaged(packed):
    with pytest.raises(FormatError, match="OBJECT section"):
        list(array_references(memoryview(packed), 1))
