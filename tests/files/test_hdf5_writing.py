"""The HDF5 and netCDF-4 files that mpjpy writes, as h5py, netCDF4, xarray and ncdump read them."""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal

import mpjpy
import restarts
from grid_models import models
from jobs import run_command
from mpjpy import Grid, run_threads
from mpjpy.files import page_aligned_file, slabs
from mpjpy.files.sparse_file import SparseFile
from system import require

h5py, netCDF4, xarray = map(pytest.importorskip, ("h5py", "netCDF4", "xarray"))
WHOLE = np.arange(20).reshape(5, 4)
RECORD = np.dtype([("id", "i1"), ("at", ">f8", 2)], align=True)


@pytest.fixture(params=["h5", "nc"])
def path(request, tmp_path):
    return tmp_path / f"state.{request.param}"


def dump(path, fields, size=2, **options):
    def rank(comm):
        grid = Grid(comm, WHOLE.shape)
        grid.dump(path, {key: array[grid.slices] for key, array in fields.items()}, **options)
        state = grid.load(path)
        return state | {key: grid.gather(state[key]) for key in fields}

    return run_threads(rank, size)[0]


@pytest.mark.parametrize("byteorder", ["big", "little"])
@pytest.mark.parametrize("engine", ["netcdf4", "h5netcdf"])
def test_xarray_sees_the_dimensions_coordinates_and_attributes(path, engine, byteorder):
    run_threads(lambda comm: restarts.dump(comm, path, byteorder=byteorder), 3)
    with xarray.open_dataset(path, engine=engine) as data:
        assert {name: data[name].dims for name in data.variables} == {
            **dict.fromkeys(["depth", "area"], ("lat", "lon")),
            **dict.fromkeys(["step", "title"], ()),
            "flow": ("lat_stag", "lon"),
            "wind": ("lat", "lon", "wind_axis_2"),
            "position": ("row", "position_axis_1"),
            "id": ("row",),
            "lat": ("lat",),
            "lat_stag": ("lat_stag",),
        }
        assert set(data.coords) == {"lat", "lat_stag"}
        for name in data.variables:
            assert_array_equal(data[name], restarts.WHOLE[name])
            data[name].attrs.pop("mpjpy")
            assert_equal(data[name].attrs, restarts.ATTRS.get(name, {}))
        assert data.attrs == {"run": 7}


@pytest.mark.parametrize("axes", [None, ("lat", "lon")])
def test_h5py_netcdf4_and_ncdump_read_it(path, axes):
    run_threads(lambda comm: restarts.dump(comm, path, axes=axes), 2)
    with h5py.File(path) as file, netCDF4.Dataset(path) as dataset:
        for name in "depth", "flow", "wind", "position", "lat", "step":
            assert_array_equal([file[name][()], dataset[name][...]], [restarts.WHOLE[name]] * 2)
        assert file["depth"].attrs["units"] == dataset["depth"].units == "m"
        assert file["title"].asstr()[()] == dataset["title"][...] == restarts.SHARED["title"]
        assert file["solver/tolerance"][()] == dataset["solver/tolerance"][...] == 1e-9
        assert axes or path.suffix == ".nc" or list(file) == list(restarts.WHOLE)
    require(shutil.which("ncdump"), "netcdf-bin")
    text = subprocess.run(
        ["ncdump", path], capture_output=True, encoding="utf-8", check=True
    ).stdout
    assert 'depth:units = "m"' in text and "lat = -25, -15, -5, 5, 15, 25 ;" in text
    assert not axes or "float flow(lat_stag, lon)" in text


@given(models(), st.none() | st.integers(0, 11), st.sampled_from([8, 200, 1 << 22]))
def test_h5py_reads_the_field_of_any_grid(model, root, slab):
    whole = model.whole((2,), ">i2")

    def rank(comm):
        field = model.owned(whole, comm.rank)
        model.grid(comm).dump(path, {"u": field}, root=root and root % model.size)

    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(slabs, "SLAB_BYTES", slab),
        mock.patch.object(page_aligned_file, "PAGE_BYTES", 64),
    ):
        path = Path(folder, "u.nc" if slab == 200 else "u.h5")
        run_threads(rank, model.size)
        with h5py.File(path) as file:
            assert_array_equal(file["u"][()], whole)


@pytest.mark.parametrize("byteorder", ["big", "little"])
@pytest.mark.parametrize(
    "dtype", ["?", "u1", ">i8", "f4", "c16", "M8[s]", "m8[ms]", "S1", RECORD], ids=str
)
def test_each_dtype_comes_back_and_xarray_reads_its_values(path, dtype, byteorder):
    whole = (WHOLE % 7).astype(dtype)
    state = dump(path, {"u": whole}, shared={"v": whole}, byteorder=byteorder, axes=("y", "x"))
    for array in *state.values(), *mpjpy.load(path).values():
        assert_array_equal(array, whole)
        assert array.dtype.isnative and array.dtype.kind == whole.dtype.kind
    options = {"decode_timedelta": True, "concat_characters": False}
    with xarray.open_dataset(path, engine="h5netcdf", **options) as data:
        assert_array_equal(data["u"].values, whole)
    with netCDF4.Dataset(path) as dataset:
        assert dataset["u"].dimensions == ("y", "x")


def test_shared_values_keep_their_types(path):
    shared = {
        "flag": True, "z": 1j, "text": "", "bytes": b"a\0", "small": np.float32(2),
        "names": ["a", "bé"],
        "pair": (1.5, 2.5), "none": [], "zero-d": np.array(3), "words": np.array(["x", "yz"]),
        "day": np.datetime64("2026-01-02"), "groups": {"a": {"b": 1}, "empty": {}}, "2 m wind": 5,
    }  # fmt: skip
    for state in dump(path, {"u": WHOLE}, shared=shared), mpjpy.load(path):
        assert repr({key: state[key] for key in shared}) == repr(shared)


def test_one_array_and_a_serial_dump_come_back(path):
    mpjpy.dump({"u": WHOLE, "step": 3}, path)
    assert_equal(mpjpy.load(io.BytesIO(path.read_bytes())), {"u": WHOLE, "step": 3})
    assert_equal(run_threads(lambda comm: Grid(comm, 5).load(path), 2)[1]["u"], WHOLE[3:])
    run_threads(lambda comm: Grid(comm, 4).dump(path, np.arange(2) + 2 * comm.rank), 2)
    assert run_threads(lambda comm: Grid(comm, 4).load(path), 2)[1].tolist() == [2, 3]
    with h5py.File(path) as file:
        assert file["data"][()].tolist() == mpjpy.load(path).tolist() == [0, 1, 2, 3]


def test_packing_attributes_serve_other_readers_and_load_gives_what_was_dumped(path):
    attrs = {"u": {"_FillValue": 7, "scale_factor": 0.5, "flags": [1, 2.5], "tags": ["a", "b"]}}
    assert_array_equal(dump(path, {"u": WHOLE.astype("i2")}, attrs=attrs)["u"], WHOLE)
    with xarray.open_dataset(path, engine="netcdf4") as data:
        assert_array_equal(data["u"], np.where(WHOLE == 7, np.nan, WHOLE / 2))
        assert_equal([data["u"].attrs[name] for name in ("flags", "tags")], [[1, 2.5], ["a", "b"]])


def test_a_copy_that_xarray_has_changed_loads_and_a_change_in_place_is_named(tmp_path):
    dump(tmp_path / "a.nc", {"u": WHOLE}, shared={"v": WHOLE})
    data = xarray.load_dataset(tmp_path / "a.nc")
    data["u"].values[...] *= 2
    data.to_netcdf(tmp_path / "b.nc")
    state = run_threads(lambda comm: Grid(comm, 5).load(tmp_path / "b.nc"), 2)[1]
    assert_equal(state, {"u": 2 * WHOLE[3:], "v": WHOLE})
    with h5py.File(tmp_path / "a.nc", "r+") as file:
        file["u"][0, 0] = 9
    with pytest.raises(mpjpy.FormatError, match=r"'u' is damaged.* delete its attribute"):
        mpjpy.load(tmp_path / "a.nc")
    with h5py.File(tmp_path / "a.nc", "r+") as file:
        del file["u"].attrs["mpjpy"]
    assert mpjpy.load(tmp_path / "a.nc")["u"][0, 0] == 9


def refused(path, cause, fields=None, **options):
    def rank(comm):
        grid = Grid(comm, 4)
        with pytest.raises(mpjpy.UnsupportedTypeError, match=cause):
            grid.dump(path, fields or {"u": np.ones(2)}, **options)

    run_threads(rank, 2)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("name", ["a/b", "", ".", 7, ("u", 0), "a\0b", "\udcff", "x" * 256])
def test_a_name_that_would_change_is_refused(path, name):
    refused(path, "cannot hold the name", {name: np.ones(2)})
    refused(path, "cannot hold the name", shared={"group": {name: 1}})


@pytest.mark.parametrize("name", [" u", "u ", "-u", "a\nb", "e\u0301"])
def test_hdf5_takes_names_that_netcdf_refuses(tmp_path, name):
    refused(tmp_path / "a.nc", "cannot hold the name", {name: np.ones(2)})
    assert list(dump(tmp_path / "a.h5", {name: WHOLE})) == [name]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(
            ({"shared": {"v": value}}, r'cannot hold shared\["v"\]')
            for value in (None, 2**64, {1}, [1, "a"], [[1]], "a\0", np.ma.masked_less(WHOLE, 3))
        ),
        *(
            ({"fields": {"u": np.ones(2, dtype)}}, "whose dtype is")
            for dtype in ("U2", "g", "m8[M]", [("a", "U1")], "V3")
        ),
        *(
            ({"attrs": {"u": {"a": value}}}, r'attrs\["u"\]\["a"\]')
            for value in (None, {}, b"x", 2**70)
        ),
        ({"attrs": {"u": {"CLASS": "x"}}}, "reserved"),
        ({"fields": {"u": np.ones(2, "u1")}, "attrs": {"u": {"_FillValue": -1}}}, "_FillValue"),
        ({"fields": {"u": np.ones(2, "m8[s]")}, "attrs": {"u": {"units": "days"}}}, "'seconds'"),
        ({"axes": ["x"], "rows": {"x": np.ones(3)}}, "both an axis and an entry"),
    ],
)
def test_a_value_that_the_format_cannot_hold_is_refused(path, options, cause):
    refused(path, cause, **options)


def test_without_the_extra_the_error_names_it(tmp_path):
    mpjpy.dump(WHOLE, tmp_path / "a.h5")
    for call in "dump([1], 'b.nc')", "load('a.h5')":
        code = f"import sys; sys.modules['h5py'] = None; import mpjpy; mpjpy.{call}"
        run = run_command([sys.executable, "-c", code], cwd=tmp_path)
        assert 'pip install "mpjpy[hdf5]"' in run.stderr.splitlines()[-1]


@given(st.lists(st.tuples(st.integers(0, 60), st.binary(min_size=1, max_size=20))))
def test_a_sparse_file_holds_what_a_dense_one_does(writes):
    sparse, dense = SparseFile(), io.BytesIO()
    for offset, data in writes:
        for file in sparse, dense:
            file.seek(offset)
            file.write(data)
    sparse.seek(0)
    assert sparse.read(sparse.size) == dense.getvalue()
    sparse.erase(25, 35)
    kept = [(at + n, byte) for at, data in sparse.extents for n, byte in enumerate(data)]
    written = {at + n for at, data in writes for n in range(len(data))} - set(range(25, 35))
    assert kept == [(at, dense.getvalue()[at]) for at in sorted(written)]
