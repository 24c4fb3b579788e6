"""Which ranks touch the files, and how much memory they take."""

import json
import math
import sys

import numpy as np
import pytest
from astropy.io import fits

from jobs import run_job, run_script

pytestmark = pytest.mark.job

FIELD = np.random.default_rng(0).integers(-999, 999, (40, 50)).astype(">i2")
APART = """
    import os, sys
    import mpjpy
    from mpjpy.app import command_line

    if mpjpy.world().rank:
        os.chdir("elsewhere")
    sys.exit(command_line.main(sys.argv[1:]))
"""
MEASURED = r"""
    import re, sys
    from pathlib import Path
    import mpjpy
    from mpjpy.app import command_line

    status = command_line.main(sys.argv[1:])
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    Path(f"peak{mpjpy.world().rank}").write_text(peak)
    sys.exit(status)
"""


def save(path):
    if path.suffix == ".fits":
        fits.writeto(path, FIELD)
    else:
        (np.save if path.suffix == ".npy" else np.savez)(path, np.asfortranarray(FIELD))


@pytest.mark.parametrize("name", ["in.npy", "in.fits", "in.npz"])
@pytest.mark.quick("in.npy")
def test_parallel_io_writes_the_box_means(tmp_path, name):
    save(tmp_path / name)
    args = name, "-o", "out", "--steps", 1, "--parallel-io"
    job = run_job(3, "-m", "mpjpy.app", *args, cwd=tmp_path)
    assert job.returncode == 0, job.stderr
    sums = sum(np.roll(FIELD, (y, x), (0, 1)) for y in (-1, 0, 1) for x in (-1, 0, 1))
    np.testing.assert_array_equal(np.load(tmp_path / "out"), sums / 9, strict=True)
    assert {path.name for path in tmp_path.iterdir()} == {name, "out"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["in.npy", "in.fits"])
def test_only_with_parallel_io_must_every_rank_see_the_input(tmp_path, name):
    save(tmp_path / name)
    (tmp_path / "elsewhere").mkdir()
    job = run_script(2, APART, name, "-o", "out.npy", "--parallel-io", cwd=tmp_path)
    assert job.returncode != 0
    assert job.stderr.count("No such file") == 1 and "rank 1" in job.stderr
    assert "Traceback" not in job.stderr
    assert {path.name for path in tmp_path.iterdir()} == {name, "elsewhere"}

    save(tmp_path / "elsewhere" / name)
    job = run_script(2, APART, name, "--parallel-io", cwd=tmp_path)
    assert job.returncode != 0 and "same file" in job.stderr

    job = run_script(2, APART, name, "-o", "out.npy", cwd=tmp_path)
    assert job.returncode == 0, job.stderr
    assert np.load(tmp_path / "out.npy").shape == FIELD.shape


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(
    ("shape", "dtype", "order", "args"),
    [
        ((4096, 6144), "f4", "C", ["-o", "out.npy", "--steps", 2]),
        *(
            pytest.param(*case, marks=pytest.mark.heavy)
            for case in [
                ((4096, 8192), ">f8", "F", ["-o", "out.npy", "--parallel-io", "--plot", "a.png"]),
                ((1024, 1024), "f8", "C", ["--plot", "a.png"]),
                ((3, 3000, 4000), "u1", "C", []),
                ((76, 76, 76, 76), "i8", "C", ["-o", "out.npy"]),
                ((1, 1 << 25), np.longdouble, "C", ["--steps", 2]),
            ]
        ),
    ],
)
@pytest.mark.slow
def test_no_rank_takes_more_than_150_mib_and_three_blocks(tmp_path, shape, dtype, order, args):
    cells = np.random.default_rng(0).integers(256, size=shape, dtype="u1")
    np.save(tmp_path / "in.npy", cells.astype(dtype, order))
    job = run_script(4, MEASURED, "in.npy", *args, "--json", cwd=tmp_path, timeout=120)
    for path in tmp_path.glob("*.npy"):
        path.unlink()
    assert job.returncode == 0, job.stderr
    report = json.loads(job.stdout)
    assert report["verified"] is True
    for rank in report["ranks"]:
        block = 8 * math.prod(stop - start for start, stop in rank["block"])
        assert int((tmp_path / f"peak{rank['rank']}").read_text()) << 10 < (150 << 20) + 3 * block
