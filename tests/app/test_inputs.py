import numpy as np
import pytest
from astropy.io import fits

from mpjpy.app.inputs import read

IMAGE = np.arange(6000, dtype=">i2").reshape(60, 100)


def save(path):
    if path.suffix == ".npy":
        np.save(path, IMAGE)
    elif path.suffix == ".npz":
        np.savez_compressed(path, other=np.zeros(3), image=IMAGE)
    else:
        fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(IMAGE, name="image")]).writeto(path)
    return path


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("a.npy", None),
        ("a.npz", "image"),
        ("a.fits", None),
        ("a.fits", "1"),
        ("a.fits.gz", "image"),
    ],
)
def test_an_array_keeps_its_values_and_dtype(tmp_path, name, key):
    array = read(save(tmp_path / name), key)
    np.testing.assert_array_equal(array, IMAGE, strict=True)


@pytest.mark.parametrize(
    ("name", "key", "cause"),
    [
        ("a.npy", "image", "leave out --key"),
        ("a.npz", None, "choose one with --key: other, image"),
        ("a.npz", "typo", "no array 'typo'.*other, image"),
        ("a.fits", "typo", "no image 'typo'.*IMAGE"),
    ],
)
def test_a_wrong_key_is_answered_with_the_choices(tmp_path, name, key, cause):
    with pytest.raises(ValueError, match=cause):
        read(save(tmp_path / name), key)


@pytest.mark.parametrize(("name", "key"), [("a.npy", None), ("a.npz", "image"), ("a.fits", None)])
def test_a_truncated_file_is_refused(tmp_path, name, key):
    path = save(tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=f"cannot read .*{name}"):
        read(path, key)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(3, complex), "complex128; expected integers or real"),
        (np.array(["a"]), "U1; expected"),
        (np.array([None]), "Object arrays"),
        (np.zeros(()), "0-D"),
        (np.zeros((1,) * 5), "5-D"),
        (np.zeros((0, 3)), "no cells"),
    ],
)
def test_an_unsuitable_array_is_refused_with_the_reason(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match=cause):
        read(tmp_path / "a.npy", None)


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"1,2,3\n", "not a .npy")])
def test_a_file_of_another_kind_is_refused(tmp_path, content, cause):
    (tmp_path / "a.npy").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        read(tmp_path / "a.npy", None)
