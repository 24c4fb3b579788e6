import io
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mpjpy
from mpjpy_launch.cli import main
from mpjpy_launch.inspect.file_parts import parts

GOLDEN = Path(__file__).parents[1] / "codec" / "golden"
COMMAND = [sys.executable, "-m", "mpjpy_launch", "inspect"]
ARRAY = mpjpy.dumps(np.arange(3, dtype=np.int16), byteorder="big", checksum=True)


@pytest.fixture
def inspect(tmp_path, capsys):
    def run(data, *options):
        (tmp_path / "file").write_bytes(data)
        status = main(["inspect", str(tmp_path / "file"), *options])
        return status, *capsys.readouterr()

    return run


def rows(output):
    lines = [re.split(r"  +", line.strip()) for line in output.splitlines() if line[:1] == " "]
    return {cells[0]: cells[1:] for cells in lines}


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*.mpjf")), ids=lambda path: path.stem)
def test_each_golden_file_shows_its_two_frames(inspect, path):
    data, order = path.read_bytes(), path.suffixes[0][1:]
    status, output, errors = inspect(data)
    first = 16 + int.from_bytes(data[8:16], order)
    kind = "Buffer" if data[7] else "payload"
    assert (status, errors) == (0, "")
    assert re.findall("^frame.*", output, re.MULTILINE) == [
        f"frame 0 at byte 0: {kind}, {first} bytes, {order}-endian, no checksum",
        f"frame 1 at byte {first}: {kind}, {first + 4} bytes, {order}-endian, checksum ok",
    ]


def test_each_array_has_its_place_offset_type_shape_order_and_first_values(inspect):
    matrix = np.arange(12, dtype=">i4").reshape(3, 4, order="F")
    record = np.array([(1.5, "ab")], [("x", "<f4"), ("s", "<U2")])
    data = mpjpy.dumps({"step": 3, "u": [None, matrix], (1, 2): record})
    status, output, _ = inspect(data)
    shown = rows(output)
    offset, *cells = shown["payload['u'][1]"]
    assert status == 0
    assert cells == ["ARRAY", "int32", "(3, 4) Fortran", "big", "0, 3, 6, 9, 1, 4, ..."]
    assert data[int(offset) :].startswith(b"\x12>\x02")
    assert shown["payload['step']"][1:] == ["int", "3"]
    assert shown["payload[(1, 2)]"][2:] == ["{x: float32, s: U2}", "(1,)", "little", "(1.5, 'ab')"]


def test_a_nested_buffer_shows_its_sections(inspect):
    shown = rows(inspect((GOLDEN / "nested.little.mpjf").read_bytes())[1])
    assert shown["payload['b'] section 0"][1:] == ["INT", "int32", "(3,)", "little", "0, 1, 2"]


def test_an_unknown_element_type_is_shown_by_name_and_in_hex(inspect):
    data = mpjpy.dumps(np.array([258], np.int16), byteorder="big").replace(b"int:2", b"new:2")
    status, output, _ = inspect(data)
    assert (status, rows(output)["payload"][2:]) == (0, ["new:2", "(1,)", "big", "0x0102"])


def test_long_frames_are_cut_unless_all_is_asked_for(inspect):
    data = mpjpy.dumps({number: number for number in range(150)})
    assert "and 51 more; --all" in inspect(data)[1]
    assert "payload[149]" in inspect(data, "--all")[1]


def test_a_long_string_is_passed_over_and_what_follows_is_found(inspect):
    status, output, _ = inspect(mpjpy.dumps({"text": "é" * 100_000, "next": 7}))
    shown = rows(output)
    assert status == 0
    assert shown["payload['text']"][1:3] == ["str", "200000 bytes"]
    assert shown["payload['next']"][-1] == "7"


def test_a_truncated_file_shows_the_frames_and_arrays_that_are_whole(inspect):
    data = (ARRAY + mpjpy.dumps({"whole": np.arange(3), "cut": np.arange(100)}))[:-9]
    status, output, errors = inspect(data)
    assert status == 1
    assert "checksum ok" in output and "TRUNCATED" in output
    assert "payload['whole']" in output and "payload['cut']" not in output
    assert f"at byte {data.rindex(bytes([18]) + data[len(ARRAY) + 5 :][:1])}: " in errors
    assert f"at byte {len(data)}: the file is truncated" in errors


def test_a_wrong_checksum_is_named_and_the_next_frame_still_shows(inspect):
    status, output, errors = inspect(ARRAY + ARRAY[:-5] + b"\x09" + ARRAY[-4:] + ARRAY)
    assert status == 1
    assert re.findall(r"endian, (.*)", output) == ["checksum ok", "CHECKSUM WRONG", "checksum ok"]
    assert f"at byte {len(ARRAY)}: the checksum of frame 1" in errors


@pytest.mark.parametrize(
    ("tail", "words"),
    [(b"junk" * 9, "not an mpjpy frame"), (b"MP", "truncated"), (b"MPJF\2" + ARRAY, "upgrade")],
)
def test_what_follows_the_last_frame_is_named_by_its_offset(inspect, tail, words):
    status, output, errors = inspect(ARRAY + tail)
    assert status == 1 and "checksum ok" in output
    assert f"at byte {len(ARRAY)}: " in errors and words in errors


def test_it_finds_the_damage_that_loads_finds(tmp_path):
    payload = {"a": [np.arange(2), (1j, 2**70)], "bb": np.float32(1), "ccc": np.array(["x"])}
    frame = mpjpy.dumps(payload, byteorder="big")
    with open(tmp_path / "frame", "w+b", buffering=0) as file:
        for at in range(4, len(frame)):
            for flip in 1, 3, 0x80:
                data = frame[:at] + bytes([frame[at] ^ flip]) + frame[at + 1 :]
                os.pwrite(file.fileno(), data, 0)
                faults = [part.faults for part in parts(file, None, None)]
                try:
                    mpjpy.loads(data)
                except mpjpy.FormatError:
                    assert any(faults), (at, flip)
                except (mpjpy.UnsupportedTypeError, mpjpy.LimitError):
                    pass
                else:
                    assert not any(faults), (at, flip)


@pytest.mark.parametrize(
    ("text", "order"),
    [
        ("04abcdef00000003 0000000100000002 ffffffff", "big"),
        ("0400000003000000 0100000002000000 ffffffff", "little"),
    ],
)
def test_mpj_express_bytes_are_recognised_in_either_order(inspect, text, order):
    status, output, _ = inspect(bytes.fromhex(text))
    assert status == 0
    assert output.startswith(f"MPJ Express message: 20 bytes, {order}-endian\n")
    assert rows(output)["section 0"] == ["0", "INT", "int32", "(3,)", order, "1, 2, -1"]


def test_mpj_express_bytes_that_fit_both_orders_say_so(inspect):
    data = bytes.fromhex("0500000000000000")
    assert "big-endian (it fits either order" in inspect(data)[1]
    assert "little-endian\n" in inspect(data, "--byteorder", "little")[1]


@pytest.mark.parametrize(
    ("tail", "words"), [("0700000000000001 3ff0", "truncated"), ("0800000000000001", "OBJECT")]
)
def test_mpj_express_bytes_show_up_to_their_fault(inspect, tail, words):
    status, output, errors = inspect(bytes.fromhex("0000000000000003 0102030000000000" + tail))
    assert (status, rows(output)["section 0"][-1]) == (1, "1, 2, 3")
    assert "at byte 16: " in errors and words in errors


@pytest.mark.parametrize("data", [b"\x89PNG\r\n\x1a\n", b"\ttext\n" * 9, bytes(4096)])
def test_another_kind_of_file_is_refused(inspect, data):
    status, output, errors = inspect(data)
    assert (status, output) == (1, "")
    assert "neither an mpjpy frame nor" in errors


def test_an_empty_file_has_no_frames(inspect):
    status, output, _ = inspect(b"")
    assert status == 0 and "empty" in output


def test_a_missing_file_or_a_folder_is_an_error(tmp_path, capsys):
    assert main(["inspect", str(tmp_path / "no\x1bne")]) == main(["inspect", str(tmp_path)]) == 1
    errors = capsys.readouterr().err
    assert "no\\x1bne: No such file" in errors and "Is a directory" in errors


def test_control_characters_never_come_out_raw(inspect):
    bad = "\x1b[2J\x07\r\n\x9b\u202e[red]"
    payload = {bad: [bad.encode(), np.array([bad]), np.zeros(1, [(bad, "i1")]), np.str_(bad)]}
    status, output, _ = inspect(mpjpy.dumps(payload))
    assert status == 0 and "\\x1b[2J" in output and "[red]" in output
    assert output.replace("\n", "").isprintable()
    assert output.count("\n") == 7


def test_a_huge_file_is_not_loaded_and_nothing_is_imported_for_it(tmp_path):
    class Named:
        pass

    mpjpy.register(Named, "colorsys", lambda _: 1, lambda _: Named())
    frame, count = bytearray(mpjpy.dumps(np.zeros(0, np.uint8), byteorder="big")), 8 << 30
    struct.pack_into(">Q", frame, 8, len(frame) - 16 + count)
    struct.pack_into(">Q", frame, 24, count)
    with open(tmp_path / "huge", "wb") as file:
        file.write(frame)
        file.seek(count, os.SEEK_CUR)
        file.write(mpjpy.dumps(Named()).replace(b"colorsys", b"wsgiref."))
    program = (
        "import sys; from mpjpy_launch.cli import main; status = main(sys.argv[1:]); "
        "assert not {'mpi4py', 'wsgiref'} & set(sys.modules); "
        "print(open('/proc/self/status').read()); sys.exit(status)"
    )
    command = [sys.executable, "-c", program, "inspect", tmp_path / "huge"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    if sys.maxsize < count:
        assert done.returncode == 1 and "too large for a 32-bit Python" in done.stderr
        return
    assert done.returncode == 0, done.stderr
    assert f"({count},)" in done.stdout and "registered 'wsgiref.'" in done.stdout
    assert int(re.search(r"VmHWM:\s*(\d+)", done.stdout)[1]) < 500 << 10


def test_it_reads_a_pipe_and_ends_quietly_when_its_own_is_closed():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "-"], **pipes) as process:
        process.stdin.write(ARRAY * 5000)
        process.stdin.close()
        assert process.stdout.readline().startswith(b"frame 0 at byte 0")
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (141, b"")


def test_a_npy_file_shows_its_arrays_and_where_it_is_cut_short(inspect):
    np.save(file := io.BytesIO(), np.arange(12, dtype=">i4").reshape(3, 4, order="F"))
    data = file.getvalue()
    status, output, errors = inspect(data)
    assert (status, errors) == (0, "")
    assert rows(output)["array"] == [
        "128",
        "int32",
        "(3, 4) Fortran",
        "big",
        "0, 3, 6, 9, 1, 4, ...",
    ]
    for end in 7, 40, -1:
        status, output, errors = inspect(data + data[:end])
        assert status == 1 and "array" in rows(output) and f"at byte {len(data)}" in errors


@pytest.mark.parametrize("ending", ["h5", "nc"])
def test_an_hdf5_checkpoint_shows_its_variables_and_attributes_and_any_damage(inspect, ending):
    pytest.importorskip("h5netcdf")
    data = (GOLDEN / "checkpoints" / f"restart.big.{ending}").read_bytes()
    status, output, errors = inspect(data)
    assert (status, errors) == (0, "") and "checksums ok" in output
    offset, *depth, values = rows(output)["depth"]
    assert depth == ["field", "float64", "(lat: 6, lon: 8)", "big"]
    assert values.startswith("0.0, 0.25, 0.5")
    assert struct.unpack_from(">2d", data, int(offset)) == (0, 0.25)
    assert rows(output)["id"][1] == "rows" and rows(output)["depth:units"] == ["attribute", "'m'"]
    assert rows(output)["solver/tolerance"][-1] == "1e-09"

    status, output, errors = inspect(data[: int(offset)] + b"!" + data[int(offset) + 1 :])
    assert status == 1 and "DAMAGED" in output and "'depth' is damaged" in errors
    status, _, errors = inspect(data[:-9])
    assert status == 1 and "truncated" in errors


def test_a_checkpoint_with_rows_shows_its_entries(inspect):
    status, output, _ = inspect((GOLDEN / "checkpoints" / "restart.big.mpjf").read_bytes())
    assert status == 0
    assert rows(output)["payload.items['position']"][1:5] == ["ARRAY", "float64", "(11, 2)", "big"]
