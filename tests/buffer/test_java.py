"""mpjpy against MPJ Express itself, through MpjbufPeer.java."""

import itertools
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from mpjpy import Buffer, Type
from system import require

JAR = Path("/usr/share/java/mpj.jar")
DTYPES = ["i1", "u2", "i2", "?", "i4", "i8", "f4", "f8"]
READERS = {"write": "read", "gather": "scatter", "strGather": "strScatter"}
JAVA_ARGUMENTS = {"write": [2, 7], "gather": [11, 0, 5, 3, 8], "strGather": [4, 2, 3, 6, -2]}
ARGUMENTS = {"write": (2, 7), "gather": ([11, 0, 5, 3, 8],), "strGather": (4, (2, 3), (6, -2))}
POSITIONS = {"write": range(2, 9), "gather": [11, 0, 5, 3, 8], "strGather": [4, 2, 0, 10, 8, 6]}
CASES = list(itertools.product(["big", "little"], range(8), READERS))
PREAMBLE = np.array([1, 2, 3], np.int8)

every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case)))


def values(code):
    rng = np.random.default_rng(code)
    dtype = np.dtype(DTYPES[code])
    if dtype.kind == "b":
        return np.arange(12) % 3 != 1
    if dtype.kind == "f":
        return np.array([-0.0, *rng.normal(size=7), np.inf, 0.1, 1e-40, -np.inf], dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 12, dtype)


def bits(array):
    return ",".join(map(str, array.view(f"i{array.itemsize}").tolist()))


def after_reading(case):
    _, code, operation = case
    return np.where(np.isin(range(12), POSITIONS[operation]), values(code), False)


def written_here(case):
    order, code, operation = case
    buffer = Buffer(byteorder=order)
    buffer.put_section_header(Type.BYTE)
    buffer.write(PREAMBLE)
    buffer.put_section_header(Type(code))
    getattr(buffer, operation.replace("strG", "str_g"))(values(code), *ARGUMENTS[operation])
    buffer.commit()
    return buffer.to_mpjbuf()


@pytest.fixture(scope="module")
def java():
    """Java's message for each case, and the bits that it read from ours."""
    require(JAR.exists(), "libmpj-java")
    require(shutil.which("javac"), "default-jdk-headless")
    lines = []
    for case in CASES:
        order, code, operation = case
        arguments = ",".join(map(str, JAVA_ARGUMENTS[operation]))
        zeros, message = bits(np.zeros(12)), written_here(case).hex()
        lines.append(f"{order} {code} {operation} {arguments} {bits(values(code))}\n")
        lines.append(f"{order} {code} {READERS[operation]} {arguments} {zeros} {message}\n")
    command = ["java", "-cp", JAR, Path(__file__).with_name("MpjbufPeer.java")]
    run = subprocess.run(command, input="".join(lines), capture_output=True, text=True, timeout=100)
    assert run.returncode == 0, run.stderr
    answers = run.stdout.split()
    return {
        case: (bytes.fromhex(message), read)
        for case, message, read in zip(CASES, answers[::2], answers[1::2], strict=True)
    }


@every_case
def test_java_reads_what_mpjpy_wrote(java, case):
    assert java[case][1] == bits(after_reading(case))


@every_case
def test_mpjpy_reads_what_java_wrote(java, case):
    order, code, operation = case
    buffer = Buffer.from_mpjbuf(java[case][0], order)
    assert buffer.get().tolist() == PREAMBLE.tolist()
    assert buffer.get_section_header() == code
    dest = np.zeros(12, DTYPES[code])
    getattr(buffer, READERS[operation].replace("strS", "str_s"))(dest, *ARGUMENTS[operation])
    assert bits(dest) == bits(after_reading(case))
    assert buffer.remaining == 0


@every_case
def test_both_write_the_same_bytes(java, case):
    assert written_here(case) == java[case][0]
