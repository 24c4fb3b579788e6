"""The harnesses on their seeds, and on every input that once broke a reader, without a fuzzer."""

import struct
import sys

import numpy as np
import pytest
from msgpack import ExtType

import mpjpy
from everyday import OPENED, STRINGS, Tripwire
from fuzz import checkpoints, collectives, frames, kernels, streams, values
from fuzz.calls import STEPS
from fuzz.choices import Choices
from fuzz.replay import Message, Packet, altered, recorded, replayed, with_true_length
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


@pytest.mark.parametrize(
    "harness",
    [frames, streams, values, collectives, checkpoints, kernels],
    ids=lambda h: h.__name__,
)
def test_a_harness_accepts_its_seeds(harness):
    for data in harness.seeds():
        harness.check(data)


@pytest.mark.parametrize("name", FINDINGS)
def test_a_hostile_frame_gives_a_value_or_an_error_in_bounded_memory(name):
    frames.check(FINDINGS[name])


@pytest.mark.parametrize("comes_first", [False, True])
@pytest.mark.parametrize(
    "packed",
    [b"\xa2a\x9a", b"\x81\x90\x01", b"\x81\x80\x01", b"\xcb\x3f\xf0", b"\xcd\x01", b"\x01\x02"],
    ids=["no UTF-8", "a list as key", "a dict as key", "half a float", "half an int", "two values"],
)
def test_a_damaged_small_value_is_an_error_and_the_next_message_arrives(packed, comes_first):
    damaged, sound = framed(object_section(packed, ">"), ">"), mpjpy.dumps("next")
    with replayed([Message(1, 0, damaged), Message(1, 0, sound)], 0, 2) as comm:
        if comes_first:
            comm.iprobe(1, 1)
        with pytest.raises(mpjpy.FormatError):
            comm.recv(1, 0)
        assert comm.recv(1, 0) == "next"


@pytest.mark.parametrize("job", range(len(collectives.JOBS)))
def test_a_recording_that_is_not_altered_gives_the_right_value(job):
    for number in range(len(collectives.CALLS)):
        collectives.check(bytes([number, job, number, number // 3]))


def test_the_sound_checkpoints_among_the_seeds_load():
    assert {checkpoints.check(data) for data in checkpoints.sound_seeds()} == {None}


def test_a_forged_pickle_would_run_if_pickle_were_allowed():
    frame, opened = values.Forger(Choices(b"")).frame(Tripwire()), len(OPENED)
    mpjpy.loads(frame, pickle=True)
    assert OPENED[opened:] == [None]
    del OPENED[opened:]


@pytest.mark.skipif(STRINGS is None, reason="needs NumPy 2")
def test_strings_travel_whose_missing_value_has_no_hash():
    got = mpjpy.loads(mpjpy.dumps(np.array(["a", "b"], STRINGS(na_object=[]))))
    assert (got.tolist(), got.dtype.na_object) == (["a", "b"], [])


def test_a_checkpoint_that_counts_more_arrays_than_it_has_is_damaged():
    sections = mpjpy.dumps([checkpoints.STOCK[0]], byteorder="little")[16:]
    assert checkpoints.check(bytes(7) + put(16, "Q", 2)(sections)) is mpjpy.FormatError


def test_a_checkpoint_with_other_padding_than_zeros_is_damaged():
    sections = mpjpy.dumps([checkpoints.STOCK[0]], byteorder="little")[16:]
    padding = 24 + struct.unpack_from("<Q", sections, 8)[0]
    assert padding % 8
    assert checkpoints.check(bytes(7) + put(padding, "B", 1)(sections)) is mpjpy.FormatError


def test_a_derived_class_whose_name_is_an_array_is_malformed():
    forger = values.Forger(Choices(b""))
    name = pack("fuzz.values.Shape")
    packed = values.listed([values.NAMED, name, forger.packed([np.ones(2), {}])])
    with pytest.raises(mpjpy.FormatError, match="Shape"):
        mpjpy.loads(framed(object_section(packed, ">", None, forger.arrays), ">"))


def put(at, form, *numbers):
    new = struct.pack(f"<{form}", *numbers)
    return lambda data: data[:at] + new + data[at + len(new) :]


def cut(size):
    return lambda data: data[:size]


def sum_of(value):
    return lambda comm: comm.allreduce(value)


def rows(comm):
    return comm.allgather(np.ones((2, 3)), axis=0)


def exact_sum(comm):
    return comm.exact_sum(np.ones(2))


def exact_sums(comm):
    return comm.exact_sum([1.0, np.ones(2)])


def block_of(value):
    frame = mpjpy.dumps(value)
    return lambda data: put(8, "I", len(frame))(data[:16]) + frame


# The last message of rank 0 to rank 1, and what becomes of it.
FAULTS = {
    "no block": (rows, cut(0)),
    "half a label": (rows, cut(7)),
    "a block from no rank": (rows, put(0, "I", 2**20)),
    "a block from its receiver": (rows, put(0, "I", 1)),
    "a block longer than the inline data": (rows, put(8, "I", 2**20)),
    "a block shorter than its frame": (rows, lambda data: put(8, "I", len(data) - 24)(data[:-8])),
    "an array longer than its frame": (
        rows,
        lambda data: put(8, "I", len(data) - 24)(data[:16]) + with_true_length(data[16:-8]),
    ),
    "a part with other axes": (rows, block_of(np.ones(()))),
    "a part with other extents": (rows, block_of(np.ones((2, 4)))),
    "half a number": (sum_of(1.5), cut(9)),
    "a number of no dtype": (sum_of(1.5), put(0, "B", 99)),
    "a number of no class": (sum_of(1.5), put(1, "B", 200)),
    "a clash that is neither true nor false": (sum_of(1.5), put(2, "B", 255)),
    "a short array": (sum_of(np.ones(500)), cut(8)),
    "half an integer": (sum_of(np.ones(1, "i4")), cut(2)),
    "a container without its sizes": (sum_of([1, 2j]), cut(5)),
    "a leaf longer than the inline data": (sum_of([1, 2j]), put(0, "I", 2**30)),
    "half a list of numbers": (sum_of([1, 2]), cut(5)),
    "an integer with a fraction": (sum_of([1, 2]), put(0, "I", 2**30)),
    "a number of no kind": (sum_of([1, 2]), put(16, "B", 99)),
    "a long operand of a scan": (lambda comm: comm.scan(np.ones(500)), lambda data: data * 2),
    "half an exact sum": (exact_sum, cut(20)),
    "digits beyond an exact sum's last": (exact_sum, put(17, "I", 2**20)),
    "half the length of a leaf's sum": (exact_sums, cut(2)),
    "a leaf's sum longer than the inline data": (exact_sums, put(0, "I", 2**20)),
    "digits before an exact sum's first": (exact_sum, put(17, "i", -5)),
}


@pytest.mark.parametrize("name", FAULTS)
def test_inline_data_that_no_call_sends_is_an_error_that_names_its_sender(name):
    if name == "a number of no kind" and sys.byteorder == "big":
        pytest.skip("a big-endian rank reduces a list leaf by leaf")
    call, change = FAULTS[name]
    *recording, last = recorded(call, 2)[1][1]
    with (
        replayed([*recording, altered(last, body=change(Packet.of(last).body))], 1, 2) as comm,
        pytest.raises(mpjpy.FormatError, match="rank 0 made the same call"),
    ):
        call(comm)


def test_a_plans_code_of_an_unknown_kind_is_a_mismatch():
    *recording, last = recorded(lambda comm: STEPS[0].prepared(comm)(), 2)[1][0]
    with (
        replayed([*recording, altered(last, code=Packet.of(last).code | 0xF)], 0, 2) as comm,
        pytest.raises(mpjpy.CollectiveMismatchError, match="does not know"),
    ):
        STEPS[0].prepared(comm)()
