"""The harnesses on their seeds, and on every input that once broke a reader, without a fuzzer."""

import pytest
from msgpack import ExtType

from fuzz import frames, kernels
from reference_writer import array_header, framed, object_section, pack

PAIR = {"a": "int:1", "b": "bool:1"}
LONG_LIST = b"\xdc\x0f\xa0"


def array(description, data=b""):
    return framed(array_header(description, (1,), ">") + data, ">")


def keyed_by(code, data):
    return framed(object_section(pack({ExtType(code, data): 1}), ">"), ">")


FINDINGS = {
    "a description too deep to print": array(b"\x91" * 1000 + b"\x00"),
    "a description of lists that claim much": array(LONG_LIST * 1000 + bytes(1000)),
    "objects of lists that claim much": framed(
        object_section(LONG_LIST * 1000 + bytes(1000), ">", 4000), ">"
    ),
    "a vast sub-array inside an empty one": array(
        pack({"x": [{"y": [PAIR, [2**29]]}, [0]], "z": "int:1"}), b"\1"
    ),
    "a key with too many digits to print": keyed_by(3, b"\1" * 3000),
    "a key that is a date without a unit": keyed_by(
        2, array_header(pack("datetime:8"), (), ">") + bytes(8)
    ),
}


@pytest.mark.parametrize("harness", [frames, kernels], ids=["frames", "kernels"])
def test_a_harness_accepts_its_seeds(harness):
    for data in harness.seeds():
        harness.check(data)


@pytest.mark.parametrize("name", FINDINGS)
def test_a_hostile_frame_gives_a_value_or_an_error_in_bounded_memory(name):
    frames.check(FINDINGS[name])
