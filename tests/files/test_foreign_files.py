"""HDF5 and netCDF files that other programs wrote, against the values of xarray and h5py."""

import collections
import tempfile
import tracemalloc
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal

import mpjpy
from grid_models import models
from mpjpy import Grid, run_threads
from mpjpy.arena import message_arena
from mpjpy.files import chunks

h5py, netCDF4, xarray, scipy, iris = map(
    pytest.importorskip, ("h5py", "netCDF4", "xarray", "scipy", "iris_sample_data")
)
# The Met Office's sample data, under the Open Government Licence, and the test files of SciPy.
SAMPLES = [
    *sorted(Path(iris.path).rglob("*.nc")),
    *sorted(Path(scipy.__path__[0]).glob("io/tests/data/*.nc")),
]
WHOLE = np.arange(-20, 43).reshape(9, 7)
CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


def by_xarray(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        data = xarray.load_dataset(
            path, engine="netcdf4", decode_times=False, decode_timedelta=False
        )
    return {name: variable.values for name, variable in data.variables.items()}


def check(path, expected, size=3, root=None):
    """Load on a grid of the largest variable's first two axes."""
    shape = max(expected.values(), key=lambda array: (array.size, array.ndim)).shape[:2]

    def rank(comm):
        grid = Grid(comm, shape)
        state = grid.load(path, root=root)
        return {
            k: grid.gather(v) if expected[k].shape[: len(shape)] == shape else v
            for k, v in state.items()
        }

    for found in run_threads(rank, size)[0], mpjpy.load(path):
        assert found.keys() == expected.keys()
        for name, values in expected.items():
            assert_array_equal(found[name], values, err_msg=name)
            assert values.dtype.kind in "OSU" or found[name].dtype == values.dtype.newbyteorder("=")


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_a_sample_file_has_the_values_that_xarray_gives(path):
    expected = by_xarray(path)
    if "var6_char" in expected:  # xarray puts a NaN among its characters
        expected["var6_char"] = np.array([b"a", b"b", b"c"])
    check(path, expected)


@pytest.mark.parametrize("file_format", ["NETCDF4", *CLASSIC])
def test_packed_and_unlimited_variables_have_the_values_that_xarray_gives(tmp_path, file_format):
    f4, f8 = np.float32, np.float64
    packings = [
        ("i2", None, {"scale_factor": f4(0.1), "add_offset": f4(3.3)}),
        ("i2", -3, {"scale_factor": f8(0.1)}),
        ("i4", 5, {"scale_factor": f4(0.1), "add_offset": f4(1)}),
        ("i4", None, {"scale_factor": f4(0.1)}),
        ("i1", -1, {"_Unsigned": "true", "add_offset": f4(0.5)}),
        ("i1", None, {"_Unsigned": "true"}),
        ("i1", 4, {}),
        ("i4", 4, {"missing_value": np.array([1, 2], "i4")}),
        ("f4", 4, {"scale_factor": f8(1 / 3), "add_offset": f4(2)}),
        ("f8", np.nan, {"valid_max": 3.0}),
    ]
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w", format=file_format) as file:
        for name, length in {"t": None, "x": 7, "letters": 3}.items():
            file.createDimension(name, length)
        for number, (dtype, fill, attrs) in enumerate(packings):
            variable = file.createVariable(f"v{number}", dtype, ("t", "x"), fill_value=fill)
            variable.set_auto_maskandscale(False)
            variable.setncatts(attrs)
            variable[:] = WHOLE
        file.createVariable("unfinished", "f4", ("t", "x"), fill_value=-9)[:2] = 1
        file.createVariable("label", "S1", ("x", "letters"))[:] = np.full((7, 3), b"a")
        file.createVariable("x", "f8", "x")[:] = WHOLE[0]
    check(path, by_xarray(path))
    check(path, by_xarray(path), root=1)


@pytest.mark.parametrize("file_format", CLASSIC)
def test_a_lone_record_variable_has_no_padding_and_a_cut_file_is_refused(tmp_path, file_format):
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w", format=file_format) as file:
        file.createDimension("t", None)
        file.createDimension("x", 7)
        file.createVariable("v", "i1", ("t", "x"))[:] = WHOLE
    check(path, {"v": WHOLE.astype("i1")})
    good = path.read_bytes()
    for size in range(4, good.index(WHOLE.astype("i1").tobytes()) + WHOLE.size):
        path.write_bytes(good[:size])
        with pytest.raises(mpjpy.FormatError, match="truncated"):
            mpjpy.load(path)
    for at in range(4, len(good) - WHOLE.size):
        path.write_bytes(good[:at] + bytes([good[at] ^ 0x81]) + good[at + 1 :])
        try:
            assert all(np.size(value) <= len(good) for value in mpjpy.load(path).values())
        except mpjpy.FormatError:
            continue


@given(models(), st.none() | st.integers(0, 11), st.data())
def test_any_chunks_load_on_any_grid_and_each_is_read_once(model, root, data):
    whole, reads, original = (
        model.whole((2,), ">i4"),
        collections.Counter(),
        h5py.Dataset.__getitem__,
    )
    shape = tuple(data.draw(st.integers(1, max(length, 1))) for length in whole.shape)

    def counted(dataset, box):
        reads.update(
            {
                tuple(cell // shape)
                for cell in np.argwhere(np.ones_like(whole[box])) + [n.start for n in box]
            }
        )
        return original(dataset, box)

    def rank(comm):
        grid, out = model.grid(comm), None
        expected = model.values(whole, comm.rank, (model.tables(comm.rank)[1] == 0).all(0))
        out = {"g": {"u": np.full(expected.shape, -1, "i4")}}
        grid.load(path, out=out, root=root and root % model.size)
        assert_array_equal(out["g"]["u"], np.where(expected == -1, out["g"]["u"], expected))
        assert (out["g"]["u"] > 0).sum() == (expected > 0).sum()

    with tempfile.TemporaryDirectory() as folder:
        with h5py.File(path := Path(folder, "a.h5"), "w") as file:
            file.create_dataset(
                "g/u", data=whole, chunks=shape, maxshape=(None,) * whole.ndim, compression="gzip"
            )
        with mock.patch.object(h5py.Dataset, "__getitem__", counted):
            run_threads(rank, model.size)
    assert set(reads.values()) <= {1}


@pytest.mark.parametrize("root", [None, 1])
def test_a_damaged_chunk_is_an_error_on_all_ranks_and_leaves_out_alone(tmp_path, root):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("u", data=WHOLE, chunks=(2, 7), compression="gzip")
        last = dataset.id.get_chunk_info(4)
    with path.open("r+b") as file:
        file.seek(last.byte_offset + 6)
        file.write(b"rot")

    def rank(comm):
        grid = Grid(comm, WHOLE.shape)
        for out in None, {"u": np.zeros(grid.local_shape, WHOLE.dtype)}:
            with pytest.raises(mpjpy.FormatError, match=r"a\.h5, on rank \d: .* damaged"):
                grid.load(path, out=out, root=root)
        assert not out["u"].any()

    run_threads(rank, 3)


def test_a_large_compressed_field_loads_in_little_memory(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset(
            "u", (64, 512, 512), "f8", chunks=(1, 512, 512), compression="lzf"
        )
        for plane in range(64):
            dataset[plane] = plane

    def rank(comm):
        grid = Grid(comm, (64, 512, 512), dims=(1, 1, 2))
        grid.load(path, out={"u": fields[comm.rank]})
        assert (np.arange(64) == fields[comm.rank].T).all()

    fields = np.zeros((2, 64, 512, 256))
    message_arena.take_peak()
    tracemalloc.start()
    try:
        run_threads(rank, 2)
        assert tracemalloc.get_traced_memory()[1] + message_arena.take_peak() < 2 * (64 << 20)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("order", "<>")
def test_a_scalar_of_either_byte_order_keeps_its_value(tmp_path, order):
    values = {"i4": 7, "f8": 0.1, "c8": 1 + 2j, "u2,f4": (3, 0.5)}
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for code, value in values.items():
            file[code] = np.array(value, np.dtype(code).newbyteorder(order))
    assert {code: value.item() for code, value in mpjpy.load(tmp_path / "a.h5").items()} == values


def test_groups_and_unusual_datasets_load_and_those_that_cannot_are_named(tmp_path):
    record = np.dtype([("a", ">i2"), ("b", "f8")], align=True)
    with h5py.File(path := tmp_path / "a.h5", "w", userblock_size=512) as file:
        file["run/0/u"], file["run/1/u"], file["run/note"] = WHOLE, -WHOLE.astype(">f4"), "text"
        file["latest"], file["nothing"] = h5py.SoftLink("/run/1"), h5py.Empty("f4")
        file["records"], file["kind"] = WHOLE.astype(record), record
        file.create_dataset("unwritten", WHOLE.shape, "i2", fillvalue=7)
        file.create_dataset("vectors", (9,), ("f4", 7))[...] = WHOLE
        narrow = h5py.h5t.STD_I16LE.copy()
        narrow.set_precision(12)
        h5py.h5d.create(file.id, b"narrow", narrow, h5py.h5s.create_simple(WHOLE.shape))
        file["narrow"][...] = WHOLE
        file["odd/far"], file["odd/lost"] = h5py.ExternalLink("b.h5", "u"), h5py.SoftLink("/no")
        file["odd/loop"], file["odd/reference"] = file["odd"], file["records"].ref

    def rank(comm):
        grid = Grid(comm, WHOLE.shape)
        own = WHOLE[grid.slices]
        expected = {
            "run": {"0": {"u": own}, "1": {"u": -own}, "note": "text"},
            "latest": {"u": -own},
            "nothing": None,
            "records": own.astype(record),
            "unwritten": np.full(own.shape, 7),
            "vectors": own,
            "narrow": own,
        }
        assert_equal(grid.load(path, names=expected), expected)
        assert_equal(grid.load(path, names=["run/1/u"]), {"run": {"1": {"u": -own}}})
        for name in "odd/far", "odd/lost", "odd/loop", "odd/reference":
            with pytest.raises(mpjpy.UnsupportedTypeError, match=f"'{name}' .* names="):
                grid.load(path, names=[name])

    run_threads(rank, 2)


@pytest.mark.parametrize("library", ["h5py", "netCDF4", "xarray", "zarr", "memmap"])
def test_read_takes_the_block_of_another_librarys_dataset(tmp_path, library):
    whole = np.where(WHOLE == 3, np.nan, WHOLE / 2)
    encoding = {"dtype": "i2", "scale_factor": 0.5, "_FillValue": 99, "chunksizes": (2, 3)}
    xarray.Dataset({"u": (("y", "x"), whole), "raw": (("y", "x"), whole)}).to_netcdf(
        path := tmp_path / "a.nc", encoding={"u": encoding}
    )
    np.save(tmp_path / "a.npy", whole.astype(">f8"))
    dataset = {
        "h5py": lambda: h5py.File(path)["raw"],
        "netCDF4": lambda: netCDF4.Dataset(path)["u"],
        "xarray": lambda: xarray.open_dataset(path)["u"],
        "zarr": lambda: pytest.importorskip("zarr").array(whole, chunks=(4, 2)),
        "memmap": lambda: np.load(tmp_path / "a.npy", mmap_mode="r"),
    }[library]()

    def rank(comm):
        cells = Grid(comm, whole.shape, halo=1, periodic=True, ranks=4)
        for grid in cells, cells.staggered(0, 1), Grid(comm, 9):
            expected, out = grid.scatter(whole), np.zeros_like(grid.scatter(whole))
            for turn in range(comm.size):  # netCDF's library takes one thread at a time
                if turn == comm.rank:
                    assert_array_equal(grid.read(dataset), expected, strict=True)
                    assert grid.read(dataset, out=out) is out
                comm.barrier()
            assert_array_equal(out, expected)

    with mock.patch.object(chunks, "PIECE_BYTES", 64):
        run_threads(rank, 5)


def test_read_refuses_what_does_not_fit_and_leaves_out_alone():
    grid = run_threads(lambda comm: Grid(comm, WHOLE.shape), 1)[0]
    out = np.zeros_like(WHOLE)
    for dataset, cause in [
        (np.ma.masked_equal(WHOLE, 42), r"cell \[8, 6\] of dataset is masked"),
        (WHOLE.T, r"shape \(7, 9\); expected .* \(9, 7\)"),
        (WHOLE.astype("f4"), "float32"),
        (WHOLE.astype(object), "Python objects"),
        ("a.nc", "use Grid.load"),
    ]:
        with pytest.raises(mpjpy.Error, match=cause):
            grid.read(dataset, out=out)
    assert not out.any()
