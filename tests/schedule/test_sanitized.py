"""Builds the C programs of this folder with the executor, and runs each under its sanitizers."""

import shutil
from pathlib import Path

import pytest

from jobs import run_command
from system import require

ROOT = Path(__file__).parents[2]
SOURCES = [*ROOT.glob("mpjpy/schedule/*.c"), *ROOT.glob("mpjpy/kernels/*.c")]

# `make test` must not need clang. The stage "sanitizers" of .ci/run has these tests.
pytestmark = pytest.mark.heavy


def outcome(name, sanitizers, folder):
    require(shutil.which("clang"), "clang")
    program, source = folder / name, Path(__file__).with_name(f"{name}.c")
    flags = (
        f"-fsanitize={sanitizers}",
        "-fno-sanitize-recover=all",
        "-gline-tables-only",
        "-pthread",
    )
    # Without inlining, the kernels' template compiles quickly.
    command = ["clang", *flags, "-Dalways_inline=unused", "-I", ROOT, source, *SOURCES]
    build = run_command([*command, "-lm", "-o", program])
    assert build.returncode == 0, build.stderr
    run = run_command([program])
    return run.returncode, run.stdout, run.stderr


def test_the_protocol_of_the_slots_has_no_data_race(tmp_path):
    assert outcome("races", "thread", tmp_path) == (0, "done\n", "")


def test_a_garbled_packet_is_refused_and_touches_no_other_memory(tmp_path):
    assert outcome("garbled", "address,undefined", tmp_path) == (0, "done\n", "")
