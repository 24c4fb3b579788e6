import json
import sys
from importlib.resources import files

import numpy as np
import pytest
from astropy.io import fits
from matplotlib import cbook, image

from jobs import launcher, run_job, run_script

pytestmark = pytest.mark.job

TERRAIN = cbook.get_sample_data("jacksboro_fault_dem.npz", asfileobj=False)
STARS = files("astropy") / "io/fits/hdu/compressed/tests/data/m13.fits"


def run_app(ranks, *args, cwd):
    return run_job(ranks, "-m", "mpjpy.app", *args, cwd=cwd)


def report_of(ranks, *args, cwd):
    job = run_app(ranks, *args, "--json", cwd=cwd)
    assert job.returncode == 0, job.stderr
    return json.loads(job.stdout)


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("args", "answers"),
    [
        ([TERRAIN, "--key", "elevation"], {(0, 0): 459.33207477086, (172, 200): 558.43154231778}),
        ([STARS], {(0, 0): 111.63891831464, (150, 150): 325.33678599361}),
    ],
    ids=["terrain", "stars"],
)
@pytest.mark.quick("terrain-4", "stars-1")
def test_real_data_gives_the_known_answers(tmp_path, ranks, args, answers):
    report = report_of(ranks, *args, "-o", "out.npy", cwd=tmp_path)
    result = np.load(tmp_path / "out.npy")
    assert {cell: result[cell] for cell in answers} == pytest.approx(answers, rel=1e-12)
    assert report["verified"] is True
    assert [rank["byteorder"] for rank in report["ranks"]] == (["little", "big"] * 2)[:ranks]


def test_with_no_launcher_and_no_input_it_shows_a_table_and_draws_a_plot(tmp_path):
    job = run_app(None, "--steps", 1, "--plot", "field.png", cwd=tmp_path)
    assert job.returncode == 0, job.stderr
    assert "byte order" in job.stdout
    assert "Verified" in job.stdout
    assert "\x1b" not in job.stdout + job.stderr
    assert image.imread(tmp_path / "field.png").std() > 0.1


def test_a_scaled_fits_image_with_a_blank_keeps_its_values_and_cards(tmp_path):
    stored = np.arange(30, dtype="i2").reshape(5, 6)
    hdu = fits.PrimaryHDU(stored)
    hdu.header.update(BZERO=2451545, BSCALE=1e-4, BLANK=0, DATAMAX=2451545.003, BUNIT="d")
    hdu.writeto(tmp_path / "in.fits", checksum=True)
    job = run_app(2, "in.fits", "-o", "out.fits", "--steps", 1, cwd=tmp_path)
    assert job.returncode == 0, job.stderr
    assert "NaN cells: 1 in the input, 9 in the result, of 30." in job.stdout

    days = np.where(stored, 2451545 + 1e-4 * stored, np.nan)
    boxes = [np.roll(days, (y, x), (0, 1)) for y in (-1, 0, 1) for x in (-1, 0, 1)]
    with fits.open(tmp_path / "out.fits") as (image,):
        assert image.verify_checksum() == 1
        np.testing.assert_allclose(image.data, np.mean(boxes, axis=0), rtol=0, atol=1e-8)
        assert image.header["BUNIT"] == "d"
        assert not {"BZERO", "BSCALE", "BLANK", "DATAMAX"} & {*image.header}


@pytest.mark.slow
def test_the_largest_values_do_not_stop_the_plot(tmp_path):
    np.save(tmp_path / "in.npy", [[np.finfo(float).min, 1], [2, np.finfo(float).max]])
    assert report_of(None, "in.npy", "--plot", "a.pdf", cwd=tmp_path)["written"] == ["a.pdf"]
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
def test_more_ranks_than_cells_leave_some_blocks_empty(tmp_path):
    np.save(tmp_path / "in.npy", np.array([3, 9], ">u2"))
    report = report_of(4, "in.npy", "-o", "out.npy", "--steps", 1, cwd=tmp_path)
    assert np.load(tmp_path / "out.npy").tolist() == [(9 + 3 + 9) / 3, (3 + 9 + 3) / 3]
    assert [rank["block"] for rank in report["ranks"]] == [[[0, 1]], [[1, 2]], [[2, 2]], [[2, 2]]]


@pytest.mark.slow
def test_nans_and_infinities_in_a_fortran_ordered_4d_array_verify(tmp_path):
    field = np.asfortranarray(np.random.default_rng(0).normal(size=(9, 8, 7, 6)), ">f4")
    field[0, 0, 0, :3] = np.nan, np.inf, -np.inf
    np.save(tmp_path / "in.npy", field)
    report = report_of(4, "in.npy", "--steps", 2, "--byteorder", "big", cwd=tmp_path)
    ranks = report["ranks"]
    assert report["verified"] is True
    assert report["dims"] == [2, 2, 1, 1]
    # Each spreads 2 cells to either side, and along the last axis they all meet.
    counts = [report[key] for key in ("nan_in", "nan_out", "inf_in", "inf_out")]
    assert counts == [1, 5**3 * 6, 2, 0]
    assert {rank["byteorder"] for rank in ranks} == {"big"}
    assert sum(r["bytes_sent"] for r in ranks) == sum(r["bytes_received"] for r in ranks) > 0


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["absent.npy"], "cannot read absent.npy: No such file"),
        (["--plot", "no/plot.png"], "cannot write no/plot.png"),
        (["-o", "out.csv"], "cannot write out.csv: its name must end in"),
        (["--steps", "-1"], "expected a whole number"),
    ],
)
@pytest.mark.quick("args0-*")
def test_bad_input_ends_every_rank_with_one_line_and_no_file(tmp_path, args, cause):
    job = run_app(3, "-o", "out.npy", *args, cwd=tmp_path)
    assert job.returncode != 0
    assert job.stderr.count(cause) == 1
    assert "Traceback" not in job.stderr
    assert not list(tmp_path.iterdir())


FAULTY_RANK = """
    import sys
    import mpjpy
    from mpjpy.app import command_line, smoothing

    if mpjpy.world().rank == 1:
        smoothing.Smoother.step = lambda self: self.cells.fill(0)
    sys.exit(command_line.main(sys.argv[1:]))
"""


@pytest.mark.parametrize("output", [[], ["-o", "out.npy"], ["-o", "out.npz"]], ids=str)
@pytest.mark.quick("*out.npy*")
def test_a_mismatch_exits_non_zero_and_writes_nothing(tmp_path, output):
    job = run_script(2, FAULTY_RANK, "--steps", 1, *output, cwd=tmp_path)
    assert job.returncode != 0
    assert f"MISMATCH: {384 * 1024} cells" in job.stdout
    assert not list(tmp_path.iterdir())


def test_no_verify_says_that_nothing_was_checked(tmp_path):
    assert report_of(None, "--steps", 0, "--no-verify", cwd=tmp_path)["verified"] is None


@pytest.mark.skipif(sys.platform != "linux", reason="finds the launcher's terminal through /proc")
def test_progress_shows_when_the_launcher_is_on_a_terminal():
    on_terminal = "import pty, sys; pty.spawn(sys.argv[1:])"
    command = [*launcher(), "-n", 2, sys.executable, "-m", "mpjpy.app", "--steps", 3]
    job = run_script(None, on_terminal, *command, env={"TERM": "xterm"})
    assert "3/3" in job.stdout
    assert "Verified" in job.stdout
