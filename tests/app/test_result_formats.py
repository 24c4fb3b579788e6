import numpy as np
import pytest
from astropy.io import fits

from mpjpy.app import result_formats
from mpjpy.app.outputs import write_all

RESULT = np.array([[2451545.0001, np.nan, -np.inf], [-0.0, 5e-324, 1 / 3]])


def from_npz(path):
    with np.load(path) as archive:
        return archive["result"]


@pytest.mark.parametrize(
    ("name", "start", "load"),
    [
        ("out.v2.npz", b"PK", from_npz),
        ("out.fits", b"SIMPLE", fits.getdata),
        ("OUT.FIT", b"SIMPLE", fits.getdata),
        ("out.fits.gz", b"\x1f\x8b", fits.getdata),
    ],
)
def test_the_name_chooses_the_format_and_every_bit_is_kept(tmp_path, name, start, load):
    result_formats.check(path := tmp_path / name, None, None)
    write_all({path: result_formats.writer(path, RESULT, None)})
    assert path.read_bytes().startswith(start)
    assert load(path).astype(float).tobytes() == RESULT.tobytes()


@pytest.mark.parametrize("name", ["out.npy", "OUT.NPY", "out"])
def test_npy_is_also_the_format_of_a_name_with_no_ending(tmp_path, name):
    assert result_formats.dumped_format(tmp_path / name).name == "npy"


@pytest.mark.parametrize("name", ["a.csv", ".csv", "a.zarr", "a.png", "a.npy.gz", "a.fits.fz"])
def test_the_name_of_another_format_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match=r"must end in one of \.npy, \.npz, \.fits"):
        result_formats.check(tmp_path / name, None, None)


@pytest.mark.parametrize("name", ["a.npz", "a.fits"])
def test_an_input_that_can_hold_more_than_one_array_is_not_replaced(tmp_path, name):
    with pytest.raises(ValueError, match="it is the input"):
        result_formats.check(tmp_path / name, tmp_path / ".." / tmp_path.name / name, None)


def test_a_card_that_cannot_be_written_is_found_in_advance(tmp_path):
    header = fits.Header.fromstring("OBJECT  = 'M\t13'".ljust(80))
    with pytest.raises(ValueError, match=r"a card of the input .* or write \.npy"):
        result_formats.check(tmp_path / "a.fits", None, header)
