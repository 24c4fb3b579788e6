"""A file has the format that its name promises, and `load` goes by its content."""

import gzip
import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mpjpy

ARRAY = np.arange(24.0).reshape(6, 4)
RECORD = np.dtype([("id", "i1"), ("at", ">f8", 2), ("name", "U2")], align=True)
FOREIGN = ["u.he5", "a.b.Nc4", "u.npz", "u.zarr/", "u.fits", "u.npy.gz", ".csv"]


def saved(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def streams(data):
    """Return a file that can go back cheaply, and one that cannot."""
    return io.BytesIO(data), gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(data)))


def grid_dump(payload, path, root=None):
    def rank(comm):
        grid = mpjpy.Grid(comm, ARRAY.shape)
        u = ARRAY[grid.slices]
        with pytest.raises(ValueError, match=r"cannot write .* end the name in \.mpjf"):
            grid.dump(path, {"u": u} if isinstance(payload, dict) else u, root=root)

    mpjpy.run_threads(rank, 2)


@pytest.mark.parametrize(
    ("name", "payload"),
    [*((name, ARRAY) for name in FOREIGN), ("u.npz", {"u": ARRAY}), ("u.NPY", {"u": ARRAY})],
)
def test_a_name_that_promises_another_format_is_refused(tmp_path, name, payload):
    with pytest.raises(ValueError, match=r"cannot write .* end the name in \.mpjf"):
        mpjpy.dump(payload, f"{tmp_path}/{name}")
    for root in None, 1:
        grid_dump(payload, f"{tmp_path}/{name}", root)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["h5", "u.h5.mpjf", "u.dat", "step.0100", "u.ckpt"])
def test_any_other_name_gets_a_frame(tmp_path, name):
    mpjpy.dump(ARRAY, tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(b"MPJF")


@pytest.mark.parametrize("name", ["u.h5", "u.npy"])
def test_a_frame_that_release_2_wrote_under_such_a_name_loads(tmp_path, name):
    (path := tmp_path / name).write_bytes(mpjpy.dumps({"u": ARRAY}, checksum=True))
    assert_array_equal(mpjpy.load(path)["u"], ARRAY)
    assert_array_equal(mpjpy.run_threads(lambda c: mpjpy.Grid(c, 6).load(path), 1)[0]["u"], ARRAY)


@pytest.mark.parametrize("payload", [[1, 2], 3.5, np.ma.masked_less(ARRAY, 3)])
def test_only_an_array_goes_to_a_npy_file(tmp_path, payload):
    with pytest.raises(ValueError, match="holds one array"):
        mpjpy.dump(payload, tmp_path / "u.npy")


@pytest.mark.parametrize("byteorder", ["big", "little"])
@pytest.mark.parametrize(
    "array",
    [
        *(ARRAY.astype(int).astype(dtype).T for dtype in ("?", ">c16", "g", "M8[s]", "U2", RECORD)),
        np.array(2.5),
        ARRAY[:0],
        np.arange(300_000.0).reshape(500, 600)[::-1, ::2],
    ],
    ids=lambda array: f"{array.dtype.kind}{array.shape}",
)
def test_numpy_reads_the_npy_that_dump_writes_and_load_reads_numpys(tmp_path, array, byteorder):
    mpjpy.dump(array, path := tmp_path / "u.npy", byteorder=byteorder)
    stored = np.load(path)
    assert stored.dtype == stored.dtype.newbyteorder(byteorder)
    assert np.array_equal(stored, array)
    for file in path, *streams(saved(array)):
        loaded = mpjpy.load(file)
        assert loaded.dtype.isnative and loaded.shape == array.shape
        assert_array_equal(loaded, array)


def test_load_of_a_npy_file_fills_out_only_if_the_file_is_whole_and_fits():
    out, data = np.zeros(ARRAY.shape), saved(ARRAY)
    huge = data.replace(b"(6, 4), }" + b" " * 6, b"(6000000, 4), }")
    for damaged in data[:9], data[:40], data[:-1], huge:
        for file in streams(damaged):
            with pytest.raises(mpjpy.FormatError):
                mpjpy.load(file, out=out)
    with pytest.raises(mpjpy.ShapeMismatchError):
        mpjpy.load(io.BytesIO(saved(ARRAY.T)), out=out)
    with pytest.raises(mpjpy.UnsupportedTypeError, match="pickled"):
        mpjpy.load(io.BytesIO(saved(ARRAY.astype(object))), out=out)
    assert not out.any()
    file = io.BytesIO(data + saved(-ARRAY))
    assert mpjpy.load(file, out=out) is out
    assert_array_equal([out, mpjpy.load(file)], [ARRAY, -ARRAY])


def test_npy_cells_that_straddle_the_chunks_of_a_stream_load():
    array = np.frombuffer(np.random.default_rng(0).bytes(3 * 800_000), "S3")
    for file in streams(saved(array) + saved(ARRAY)):
        assert_array_equal(mpjpy.load(file), array)
        assert_array_equal(mpjpy.load(file), ARRAY)
