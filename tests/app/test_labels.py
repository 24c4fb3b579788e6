"""The main job on HDF5 and netCDF files and frames, and what its result keeps of them."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import mpjpy
import restarts
from mpjpy.app import command_line, stages

h5py, xarray, iris = map(pytest.importorskip, ("h5py", "xarray", "iris_sample_data"))
SAMPLES = Path(iris.path)


def run(*words):
    options = command_line._parser().parse_args([*map(str, words), "--steps", "1"])
    assert mpjpy.run_threads(lambda comm: stages.run(comm, options), 3)[0].verified


def box_means(cells):
    cells = np.asarray(cells, float)
    for axis in range(cells.ndim):
        cells = sum(np.roll(cells, shift, axis) for shift in (-1, 0, 1)) / 3
    return cells


def opened(path):
    return xarray.load_dataset(path, engine="netcdf4", decode_times=False, decode_coords="all")


@pytest.mark.parametrize(
    ("sample", "key", "names", "more"),
    [
        ("A1B_north_america.nc", "air_temperature", ["out.nc"], []),
        ("ostia_monthly.nc", "surface_temperature", ["out.h5"], ["--parallel-io"]),
        ("rotated_pole.nc", "air_pressure_at_sea_level", ["a.mpjf", "b.hdf5", "out.nc"], []),
    ],
)
def test_the_result_has_the_variables_coordinates_and_attributes(
    tmp_path, sample, key, names, more
):
    path, given = SAMPLES / sample, opened(SAMPLES / sample)
    expected = given[key].values
    for name in names:
        run(path, "-o", path := tmp_path / name, *more)
        expected = box_means(expected)
    result = opened(path)
    assert_allclose(result[key].values, expected, rtol=1e-13)
    assert (result[key].dims, set(result.coords)) == (given[key].dims, set(given.coords))
    assert_equal(result.attrs, given.attrs)
    for name, variable in given.variables.items():
        del result[name].attrs["mpjpy"]
        assert_equal(result[name].attrs, variable.attrs)
        if name != key:
            assert_array_equal(result[name].values, variable.values)


def test_a_packed_variable_is_written_without_its_packing(tmp_path):
    cells = np.arange(30.0).reshape(5, 6) / 4
    cells[0, 0] = np.nan
    packing = {"dtype": "i2", "scale_factor": 0.25, "_FillValue": -1}
    data = xarray.Dataset({"t": (("y", "x"), cells, {"units": "K", "valid_max": 99})})
    data.to_netcdf(tmp_path / "in.nc", format="NETCDF3_CLASSIC", encoding={"t": packing})
    run(tmp_path / "in.nc", "-o", tmp_path / "out.nc")
    result = opened(tmp_path / "out.nc")["t"]
    assert_allclose(result.values, box_means(cells), rtol=1e-13)
    assert result.attrs.keys() == {"units", "mpjpy"}


def test_key_names_a_dataset_in_a_group(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("run/u", data=restarts.DEPTH.astype(">f4"), compression="gzip")
        file["run/v"] = restarts.FACES
    for words, cause in ([], "--key: run/u, run/v"), (["--key", "u"], "--key can be: run/u"):
        with pytest.raises(stages.JobError, match=cause):
            run(tmp_path / "in.h5", *words)
    run(tmp_path / "in.h5", "--key", "/run/u", "-o", tmp_path / "out.npy")
    assert_allclose(np.load(tmp_path / "out.npy"), box_means(restarts.DEPTH), rtol=1e-13)


@pytest.mark.parametrize("ending", ["mpjf", "h5", "nc"])
@pytest.mark.parametrize("key", ["flow", "position", "area"])
def test_any_array_of_a_checkpoint_is_an_input(tmp_path, ending, key):
    path = tmp_path / f"in.{ending}"
    mpjpy.run_threads(lambda comm: restarts.dump(comm, path), 2)
    run(path, "--key", key, "-o", tmp_path / "out.mpjf")
    assert_allclose(mpjpy.load(tmp_path / "out.mpjf")[key], box_means(restarts.WHOLE[key]))


@pytest.mark.parametrize("ending", ["mpjf", "h5", "nc"])
def test_a_damaged_input_or_one_that_would_be_replaced_is_refused(tmp_path, ending):
    mpjpy.dump(restarts.DEPTH, path := tmp_path / f"in.{ending}")
    with pytest.raises(stages.JobError, match="it is the input"):
        run(path, "-o", path)
    path.write_bytes(path.read_bytes().replace(np.float64(9.75).tobytes(), bytes(8)))
    with pytest.raises(stages.JobError, match=f"in.{ending}: .*checksum"):
        run(path, "-o", tmp_path / "out.nc")
    assert list(tmp_path.iterdir()) == [path]
