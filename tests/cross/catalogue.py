"""Payloads that are equal on every architecture. As a script, it prints their frames' digests."""

import hashlib
import json
from fractions import Fraction

import numpy as np

from mpjpy import Buffer, Indexed, Type, dumps, register
from payloads import DTYPES, LAYOUTS, NESTED, committed, sample

register(Fraction, "fraction", str, Fraction)

# The guests have no ml_dtypes, and longdouble's format depends on the processor.
PORTABLE = [
    dtype
    for dtype in DTYPES
    if dtype.type.__module__ == "numpy" and dtype.type not in (np.longdouble, np.clongdouble)
]
# i386 aligns these 8-byte fields to 4.
PADDED = np.dtype([("flag", "u1"), ("x", "f8"), ("n", "i2"), ("big", "i8", 2)], align=True)
PLAIN_SECTIONS = {
    Type.BYTE: "i1", Type.CHAR: "u2", Type.SHORT: "i2", Type.BOOLEAN: "?",
    Type.INT: "i4", Type.LONG: "i8", Type.FLOAT: "f4", Type.DOUBLE: "f8",
}  # fmt: skip


def sections(byteorder):
    """Return a Buffer with a section of each kind, filled in each of the three ways."""
    buffer = Buffer(byteorder=byteorder)
    for kind, dtype in [*PLAIN_SECTIONS.items(), (np.dtype("c8"), "c8"), (NESTED, NESTED)]:
        source = sample(dtype, (12,))
        buffer.put_section_header(kind)
        buffer.write(source, 1, 3)
        buffer.gather(source, [11, 0, 5])
        buffer.str_gather(source, 2, [3], [4])
    buffer.put_section_header(Type.OBJECT)
    buffer.write(["one", 2, None])
    buffer.put(sample("f8").T)
    buffer.put({"shaped": sample("u4")})
    buffer.commit()
    return buffer


def check_sections(buffer):
    for kind, dtype in [*PLAIN_SECTIONS.items(), (None, "c8"), (None, NESTED)]:
        assert kind in (buffer.get_section_header(), None)
        got = np.zeros(buffer.section_size, dtype)
        buffer.read(got)
        assert np.array_equal(got, sample(dtype, (12,))[[1, 2, 3, 11, 0, 5, 2, 6, 10]])
    assert buffer.get_section_header() == Type.OBJECT
    items = [0] * 3
    buffer.read(items)
    assert items == ["one", 2, None]
    assert np.array_equal(buffer.get(), sample("f8").T)
    assert np.array_equal(buffer.get()["shaped"], sample("u4"))


def arrays():
    """Return every portable dtype in both byte orders, and every layout."""
    dtypes = [*PORTABLE, PADDED]
    return {
        **{f"dtype {n}": sample(dtype) for n, dtype in enumerate(dtypes)},
        **{f"swapped {n}": sample(dtype.newbyteorder()) for n, dtype in enumerate(dtypes)},
        **{name: arrange(sample("f8")) for name, arrange in LAYOUTS.items()},
        "extremes": np.array([-(2**63), 2**63 - 1, 2**40, -1], "i8"),
        "signed bytes": np.array([-128, -1, 127], "i1"),
        "0-d": np.array(2.5),
        "empty": np.zeros((0, 3), "i4"),
        "broadcast": np.broadcast_to(sample("i2", (3,)), (4, 3)),
        "streamed": np.arange(300_000, dtype="i8").reshape(500, 600)[:, ::2],
    }


def values():
    return {
        "plain": [None, True, -1, 2**40, 2**64 - 1, -0.0, float("inf"), "é\ud800", b"\0\xff"],
        (1, "key"): (-(2**70), 1 - 2j, Fraction(1, 3)),
        "scalars": [np.float32(1.5), np.int64(-(2**40)), np.str_("ab"), np.datetime64(5, "s")],
        "arrays": [sample("i2"), {"records": sample(PADDED, (3,))}],
        "long bytes": b"0123456789abcdef" * 5000,
    }


def digests():
    payloads = {
        **arrays(),
        "values": values(),
        "indexed": Indexed(sample("c16"), [2, -3], axis=1),
        "sections": sections("native"),
        "nested buffer": [committed(sample("i4"))],
    }
    return {
        f"{name}, {order}": hashlib.sha256(
            dumps(payload, byteorder=order, checksum=True)
        ).hexdigest()
        for name, payload in payloads.items()
        for order in ("big", "little")
    }


if __name__ == "__main__":
    print(json.dumps(digests()))
