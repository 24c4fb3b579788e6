"""What release 2.0 stores and 1.0 did not, as the files in tests/codec/golden/ keep it.

tests/codec/test_standard.py opens the frames of the other standard types.
"""

import collections
import dataclasses
import datetime as dt
import enum
import io
import json
import zoneinfo
from pathlib import Path

import numpy as np
import pytest
from msgpack import ExtType
from numpy.testing import assert_array_equal

import mpjpy
import reference_writer as reference
from everyday import STRINGS, facts
from mpjpy_launch.cli import main
from system import require
from traces import arrows_of

GOLDEN = Path(__file__).parents[1] / "codec" / "golden"
ORDERS = {"big": ">", "little": "<"}
MARK = "stands for mark 1, which the reference writer lacks"
in_both_orders = pytest.mark.parametrize("order", ORDERS)

Colour = enum.Enum("Colour", "RED GREEN")
Mode = enum.Flag("Mode", "READ WRITE APPEND")
Span = collections.namedtuple("Span", "low high")
Probe = dataclasses.make_dataclass("Probe", ["colour", "values"])
Shape = dataclasses.make_dataclass("Shape", ["name"])
Disc = dataclasses.make_dataclass("Disc", ["radius"], bases=(Shape,))
Disc.__module__ = "golden"  # which the frame holds
DivergedError = type("DivergedError", (ArithmeticError,), {})

for cls in Colour, Mode, Span, Probe, Shape, DivergedError:
    mpjpy.register(cls, f"golden.{cls.__name__}", subclasses=cls is Shape)


def named(name, value):
    """Return what docs/format.md prescribes for a value under a registered or reserved name."""
    return [MARK, name, value]


def registered():
    error = DivergedError("diverged", 3)
    error.norm = 1e9
    values = np.array([1.5, -2.0])
    payload = {
        "Enum": Colour.GREEN,
        "Flag": Mode.READ | Mode.APPEND,
        "namedtuple": Span(1, 9),
        "dataclass": Probe(Colour.RED, values),
        "exception": error,
        "derived": Disc("lid", 0.5),
        "as a key": {Span(0, 1): None},
    }
    return payload, {
        "Enum": named("golden.Colour", "GREEN"),
        "Flag": named("golden.Mode", 5),
        "namedtuple": named("golden.Span", {"low": 1, "high": 9}),
        "dataclass": named(
            "golden.Probe", {"colour": named("golden.Colour", "RED"), "values": values}
        ),
        "exception": named("golden.DivergedError", [("diverged", 3), {"norm": 1e9}]),
        "derived": named("golden.Shape", ["golden.Disc", {"name": "lid", "radius": 0.5}]),
        "as a key": named("mpjpy.dict", [[named("golden.Span", {"low": 0, "high": 1}), None]]),
    }


def errors():
    return mpjpy.FormatError("cut short"), named(
        "mpjpy.exception", ["mpjpy.FormatError", ("cut short",), {}]
    )


def zones():
    require("Europe/Paris" in zoneinfo.available_timezones(), "tzdata")
    value = dt.datetime(2024, 10, 27, 2, 30, tzinfo=zoneinfo.ZoneInfo("Europe/Paris"), fold=1)
    zone = named("mpjpy.ZoneInfo", ["Europe/Paris"])
    return value, named("mpjpy.datetime", [2024, 10, 27, 2, 30, 0, 0, zone, 1])


def strings():
    if not STRINGS:
        pytest.skip("StringDType needs NumPy 2")
    value = np.array([["é", None], ["", "a\0"]], STRINGS(na_object=None))
    dtype = named("mpjpy.dtype", ["string", [True, None], None])
    return value, named("mpjpy.strings", [dtype, [2, 2], ["é", None, "", "a\0"]])


@in_both_orders
@pytest.mark.parametrize("case", [registered, errors, zones, strings])
def test_the_frames_follow_the_specification_and_are_read_and_written(case, order):
    value, specified = case()
    folder = GOLDEN / "numpy2" if case is strings else GOLDEN
    stored = (folder / f"{case.__name__}.{order}.mpjf").read_bytes()
    arrays = []
    packed = reference.pack(reference.tree(specified, ORDERS[order], arrays))
    packed = packed.replace(reference.pack(MARK), reference.pack(ExtType(5, b"\1")))
    body = reference.object_section(packed, ORDERS[order], None, arrays)
    assert stored == b"".join(reference.framed(body, ORDERS[order], crc) for crc in (False, True))

    file = io.BytesIO(stored)
    assert facts([mpjpy.load(file), mpjpy.load(file)]) == facts([value] * 2)
    written = [mpjpy.dumps(value, byteorder=order, checksum=crc) for crc in (False, True)]
    assert b"".join(written) == stored


@in_both_orders
def test_pickles_open_with_their_shared_memo_and_their_buffers(order):
    with open(GOLDEN / f"pickle.{order}.mpjf", "rb") as file:
        for _ in "without a checksum", "with one":
            first, second, data = mpjpy.load(file, pickle=True)
            assert type(first) is collections.UserList and first == second == [b"shared", 1.5]
            assert first[0] is second[0] and bytes(data[0]) == b"a section"


FIELDS = {
    "u": np.arange(35.0).reshape(7, 5) / 4,
    "flow": np.arange(-35, 35, dtype="i2").reshape(7, 5, 2),
}
SHARED = {"step": 120, "times": np.array([0.0, 0.5], "f4")}


@in_both_orders
def test_a_checkpoint_is_a_plain_frame_with_its_checksum(order):
    path = GOLDEN / "checkpoints" / f"grid.{order}.mpjf"
    assert path.read_bytes() == reference.frame(FIELDS | SHARED, ORDERS[order], True)
    assert facts(mpjpy.load(path)) == facts(FIELDS | SHARED)


@in_both_orders
@pytest.mark.parametrize("size", [1, 3])
def test_a_checkpoint_of_four_ranks_opens_on_others_and_is_written_again(order, size, tmp_path):
    path = GOLDEN / "checkpoints" / f"grid.{order}.mpjf"

    def rank(comm):
        grid = mpjpy.Grid(comm, (7, 5), halo=1)
        state = grid.load(path)
        assert state.keys() == {*FIELDS, *SHARED}
        assert facts({name: state[name] for name in SHARED}) == facts(SHARED)
        for name, whole in FIELDS.items():
            assert_array_equal(state[name][1:-1, 1:-1], whole[grid.slices], strict=True)
        fields = {name: state[name] for name in FIELDS}
        grid.dump(tmp_path / "again", fields, shared=SHARED, byteorder=order)

    mpjpy.run_threads(rank, size)
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


def test_a_trace_is_reported_with_the_calls_of_its_program(capsys):
    """It is of two ranks that ran this, as relay.py.

    1  import numpy as np, mpjpy
    2  comm = mpjpy.world()
    3  for _ in range(3):
    4      if comm.rank == 0: comm.send(np.zeros(1000), 1)
    5      else: comm.recv(0)
    6  comm.barrier()
    """
    path = GOLDEN / "traces" / "relay.json"
    assert main(["report", str(path)]) == 0
    title, *lines = capsys.readouterr().out.splitlines()
    assert title.startswith("mpjpy profile of 2 ranks")
    rows = {words[0]: words[1:6] for words in map(str.split, lines)}
    moved = f"{3 * len(reference.frame(np.zeros(1000), '<')):,}"
    assert rows["relay.py:4"] == ["send", "1", "3", moved, "0"]
    assert rows["relay.py:5"] == ["recv", "1", "3", "0", moved]
    assert rows["relay.py:6"][:3] == ["barrier", "2", "2"]
    arrows = [
        (start["name"], end["name"]) for start, end in arrows_of(json.loads(path.read_text()))
    ]
    assert arrows.count(("send", "recv")) == 3
