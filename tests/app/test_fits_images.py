"""Expected values come from the standard: physical = BZERO + BSCALE x stored."""

import gzip
import io

import numpy as np
import pytest
from astropy import wcs
from astropy.io import fits
from astropy.io.fits.scripts import fitscheck

import mpjpy
from app_inputs import read
from mpjpy.app import command_line, stages
from mpjpy.app.inputs import opened

STORED = np.arange(12).reshape(3, 4)


def save(path, stored, kind=fits.ImageHDU, **cards):
    hdu = kind(stored)
    hdu.header.update(cards)
    fits.HDUList([fits.PrimaryHDU(), hdu]).writeto(path, checksum=True)
    return path


@pytest.mark.parametrize(
    ("dtype", "kind"),
    [
        *((dtype, fits.ImageHDU) for dtype in ("u1", "i2", "i4", "i8", "f4", "f8")),
        ("i2", fits.CompImageHDU),
    ],
)
def test_scaled_values_are_worked_out_in_float64(tmp_path, dtype, kind):
    path = save(tmp_path / "a.fits", STORED.astype(dtype), kind, BZERO=2451545, BSCALE=1e-4)
    np.testing.assert_array_equal(read(path, None), 2451545 + 1e-4 * STORED, strict=True)


@pytest.mark.parametrize("dtype", ["i1", "u2", "u4", "u8"])
def test_integers_that_are_stored_with_an_offset_keep_their_type(tmp_path, dtype):
    array = np.array([np.iinfo(dtype).min, 1, min(np.iinfo(dtype).max, 2**63)], dtype)
    field = read(save(tmp_path / "a.fits", array), None)
    np.testing.assert_array_equal(field, array, strict=True)


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
@pytest.mark.parametrize(("blank", "zero"), [(0, 0), (5, 32768), (5, 0.5)])
def test_blank_names_a_stored_value_that_means_nan(tmp_path, kind, blank, zero):
    path = save(tmp_path / "a.fits", STORED.astype("i2"), kind, BLANK=blank, BZERO=zero)
    expected = np.where(np.equal(STORED, blank), np.nan, STORED + zero)
    np.testing.assert_array_equal(read(path, None), expected, strict=True)


@pytest.mark.parametrize(
    ("stored", "cards", "cause"),
    [
        (STORED, {"BZERO": 1e18, "BSCALE": 1e-4}, "float64.*cannot hold"),
        (STORED + 2**60, {"BZERO": -(2**60)}, "float64.*cannot hold"),
        (STORED + 2**60, {"BLANK": 2**60}, "float64.*cannot hold"),
        (np.r_[2**60 + 1, np.arange(600_000)], {"BLANK": 599_999}, "float64.*cannot hold"),
        (STORED * 1e300, {"BSCALE": 1e300}, "float64.*cannot hold"),
        (STORED, {"BSCALE": "2"}, "BSCALE is '2'; expected a number"),
    ],
)
def test_a_scaling_that_would_lose_the_values_is_refused(tmp_path, stored, cards, cause):
    with pytest.raises(ValueError, match=cause):
        read(save(tmp_path / "a.fits", stored, **cards), None)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
def test_a_file_that_was_changed_or_cut_is_refused(tmp_path, kind, pack):
    path = save(tmp_path / "a.fits", STORED.astype("i2"), kind, OBJECT="M13")
    content = path.read_bytes()
    path.write_bytes(pack(content))
    np.testing.assert_array_equal(read(path, None), STORED)
    for damaged, cause in [
        (content[:-2870] + b"\x7f" + content[-2869:], "HDU 1 does not match its DATASUM"),
        (content.replace(b"'M13 ", b"'M31 "), "HDU 1 does not match its CHECKSUM"),
        (content.replace(b"conforms", b"confirms"), "HDU 0 does not match its CHECKSUM"),
        (content[:-2875], "ends in the middle of HDU 1"),
    ]:
        path.write_bytes(pack(damaged))
        with pytest.raises(ValueError, match=cause):
            read(path, None)


def test_the_advice_for_an_edited_file_works(tmp_path, recwarn):
    path = save(tmp_path / "a.fits", STORED.astype("i2"), OBJECT="M13", BZERO=2451545, BSCALE=1e-4)
    path.write_bytes(path.read_bytes().replace(b"'M13 ", b"'M31 "))
    with pytest.raises(ValueError, match="fitscheck --force --write"):
        read(path, None)
    fitscheck.main(["--force", "--write", str(path)])
    np.testing.assert_array_equal(read(path, None), 2451545 + 1e-4 * STORED)


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
def test_a_box_has_the_values_and_a_late_blank_makes_the_image_float64(tmp_path, kind):
    stored = (np.arange(600_000).reshape(600, 1000) % 999).astype("i2")
    stored[-1, -1] = -1
    with opened(save(tmp_path / "a.fits", stored, kind, BLANK=-1), None) as loaded:
        assert loaded.field.dtype == np.float64
        np.testing.assert_array_equal(loaded.field[7:90, 500:600], stored[7:90, 500:600])
        np.testing.assert_array_equal(loaded.field[599:600, 998:1000], [[stored[-1, -2], np.nan]])


def test_a_late_tile_that_will_not_unpack_is_refused_at_the_start(tmp_path):
    fits.CompImageHDU(STORED.astype("i2"), compression_type="GZIP_1").writeto(
        path := tmp_path / "a"
    )
    before, _, after = path.read_bytes().rpartition(b"\x1f\x8b")
    path.write_bytes(before + b"no" + after)
    with pytest.raises(ValueError, match="cannot read"), opened(path, None):
        pass


def test_a_blank_checksum_is_not_checked(tmp_path):
    fits.writeto(tmp_path / "a.fits", STORED, fits.Header({"CHECKSUM": " ", "DATASUM": " "}))
    np.testing.assert_array_equal(read(tmp_path / "a.fits", None), STORED)


def test_images_of_one_name_are_told_apart_by_number(tmp_path):
    images = [fits.ImageHDU(STORED + n, name=name) for n, name in enumerate(["SCI", "3", "SCI"], 1)]
    fits.HDUList([fits.PrimaryHDU(), *images]).writeto(path := tmp_path / "a.fits")
    with pytest.raises(ValueError, match=r"2 images are named 'sci'.*: 1 \(SCI\), 3 \(SCI\)$"):
        read(path, "sci")
    with pytest.raises(ValueError, match=r"no image 'ERR'.*: 1 \(SCI\), 2 \(3\), 3 \(SCI\)$"):
        read(path, "ERR")
    np.testing.assert_array_equal(read(path, "3"), STORED + 3)


def smoothed(tmp_path, hdus, key=None, pack=bytes):
    """Return the HDUs of the main job's result."""
    fits.HDUList(hdus).writeto(source := tmp_path / "in.fits", checksum=True)
    source.write_bytes(pack(source.read_bytes()))
    options = command_line._parser().parse_args([str(source), "-o", str(tmp_path / "out.fits")])
    options.key = key
    mpjpy.run_threads(lambda comm: stages.run(comm, options), 2)
    content = (tmp_path / "out.fits").read_bytes()
    result = fits.open(io.BytesIO(content), checksum=True, lazy_load_hdus=False)
    result.verify("exception")
    return result


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
@pytest.mark.parametrize("alternate", ["", "A"])
def test_the_result_has_the_table_of_a_tabulated_axis(tmp_path, kind, pack, alternate):
    waves = np.array([400.0, 410.0, 450.0, 600.0])
    column = fits.Column("WAVES", "4D", dim="(1,4)", unit="m", array=waves.reshape(1, 4, 1))
    image = kind(STORED.astype("i2"))
    cards = {"CTYPE1": "WAVE-TAB", "CUNIT1": "m", "PS1_0": "WCS-TAB", "PS1_1": "WAVES"}
    image.header.update({card + alternate: value for card, value in cards.items()})
    tables = [fits.BinTableHDU.from_columns([column], name=name) for name in ("OTHER", "WCS-TAB")]
    result = smoothed(tmp_path, [fits.PrimaryHDU(), image, *tables], pack=pack)
    assert [hdu.name for hdu in result[1:]] == ["WCS-TAB"]
    coordinates = wcs.WCS(result[0].header, result, key=alternate or " ")
    np.testing.assert_allclose(coordinates.wcs_pix2world(range(4), [0] * 4, 0)[0], waves)


def test_the_result_has_the_lookup_tables_of_distortions(tmp_path):
    def table(shift):
        return wcs.DistortionLookupTable(np.full((2, 2), shift, "f4"), (1, 1), (1, 1), (9, 9))

    coordinates = wcs.WCS(naxis=2)
    coordinates.cpdis1, coordinates.cpdis2 = table(0.5), table(0.25)
    coordinates.det2im1, coordinates.det2im2 = table(2), table(4)
    hdus = coordinates.to_fits()
    hdus[0].data = STORED
    result = smoothed(tmp_path, hdus)
    np.testing.assert_allclose(
        wcs.WCS(result[0].header, result).pix2foc([[1, 2]], 0), [[3.5, 6.25]]
    )


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU])
@pytest.mark.parametrize("inherit", [True, False])
def test_the_result_has_the_cards_that_the_image_inherits(tmp_path, kind, inherit):
    primary, image = fits.PrimaryHDU(), kind(STORED.astype("i2"), name="SCI")
    primary.header.update(TELESCOP="HST", OBJECT="field", NEXTEND=1, DATAMAX=3, HISTORY="flat")
    primary.header["HIERARCH ESO DET GAIN"] = 2.5
    image.header.update(INHERIT=inherit, OBJECT="M13")
    header = smoothed(tmp_path, [primary, image])[0].header
    found = [header.get(card) for card in ("OBJECT", "TELESCOP", "ESO DET GAIN")]
    assert found == (["M13", "HST", 2.5] if inherit else ["M13", None, None])
    assert not {"INHERIT", "NEXTEND", "DATAMAX", "HISTORY"} & {*header}


@pytest.mark.parametrize(("name", "option"), [("in", "-o"), ("in.npy", "-o"), ("in.png", "--plot")])
def test_a_fits_input_is_not_replaced_whatever_its_name(tmp_path, name, option):
    path = save(tmp_path / name, STORED)
    options = command_line._parser().parse_args([str(path), option, str(path)])
    with pytest.raises(stages.JobError, match="it is the input"):
        mpjpy.run_threads(lambda comm: stages.run(comm, options), 1)
