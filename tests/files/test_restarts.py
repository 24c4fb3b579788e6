"""Fields on several grids, rows, names and attributes, in each format that holds them."""

import collections
import functools
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import mpjpy
import restarts
from mpjpy import Grid, run_threads
from mpjpy.arena import message_arena

GOLDEN = Path(__file__).parents[1] / "codec" / "golden" / "checkpoints"


@pytest.fixture(params=["mpjf", "h5", "nc"])
def path(request, tmp_path):
    if request.param != "mpjf":
        pytest.importorskip("h5netcdf")
    return tmp_path / f"restart.{request.param}"


def check_loads(path, size, root=None):
    def rank(comm):
        cells, grids = restarts.grids_of(comm, dims=(None, 1))
        expected = restarts.expected(comm, cells, grids)
        state = cells.load(path, grids=grids, root=root)
        assert_equal(state, expected)
        assert list(state) == list(expected)
        assert [type(value) for value in state.values()] == [type(v) for v in expected.values()]
        out = {k: np.zeros_like(v) if type(v) is np.ndarray else None for k, v in expected.items()}
        state = cells.load(path, out=out, grids=grids, root=root)
        assert_equal(state, expected)
        assert all(state[key] is array for key, array in out.items() if array is not None)

    run_threads(rank, size)
    assert_equal(mpjpy.load(path), restarts.WHOLE)


@pytest.mark.parametrize(("writers", "readers", "root"), [(1, 3, None), (4, 1, None), (3, 7, 1)])
def test_a_restart_comes_back_on_other_ranks(path, writers, readers, root):
    run_threads(lambda comm: restarts.dump(comm, path, root=root), writers)
    check_loads(path, readers, root)


@pytest.mark.parametrize("byteorder", ["big", "little"])
def test_the_golden_files_load(path, byteorder):
    check_loads(GOLDEN / f"restart.{byteorder}{path.suffix}", 2)


@pytest.mark.parametrize("byteorder", ["big", "little"])
def test_a_frame_has_the_golden_bytes(tmp_path, byteorder):
    run_threads(lambda comm: restarts.dump(comm, tmp_path / "state", byteorder=byteorder), 3)
    assert (tmp_path / "state").read_bytes() == (GOLDEN / f"restart.{byteorder}.mpjf").read_bytes()


def test_names_loads_only_those_entries(path):
    def rank(comm):
        restarts.dump(comm, path)
        cells, grids = restarts.grids_of(comm)
        expected = restarts.expected(comm, cells, grids)
        for names in ["id", "depth"], ["step"], ["flow", "solver"], []:
            wanted = {key: expected[key] for key in names}
            assert_equal(cells.load(path, names=names, grids=grids), wanted)
            out = {
                k: np.zeros_like(v) if type(v) is np.ndarray else None for k, v in wanted.items()
            }
            assert_equal(cells.load(path, names=names, grids=grids, out=out), wanted)
        assert_equal(cells.load(path, names="flow"), {"flow": restarts.FACES})
        for options, cause in [
            ({"names": ["deep"]}, "names has 'deep', which the file lacks; it has 'depth', 'flow'"),
            ({"grids": {"u": cells}}, "grids has 'u', which the file lacks"),
            ({"grids": {"depth": grids["flow"]}}, r"\(6, 8\) in the file; expected .* \(7, 8\)"),
            ({"names": ["id"], "out": {"id": None, "step": None}}, "out"),
        ]:
            with pytest.raises(mpjpy.ShapeMismatchError, match=cause):
                cells.load(path, **options)
        with pytest.raises(mpjpy.ShapeMismatchError, match="expected the grid's"):
            Grid(comm, (5, 5)).load(path)
        with pytest.raises(mpjpy.CollectiveMismatchError, match="names="):
            cells.load(path, names=["id", "step"][comm.rank])

    run_threads(rank, 2)


def test_rows_need_no_field_and_may_have_the_grids_length(path):
    def rank(comm):
        grid = Grid(comm, 6, halo=1)
        rows = {"a": np.arange(6 * comm.rank), "b": np.ones((comm.rank + 1, 0)), "c": np.ones(0)}
        grid.dump(path, {}, rows=rows, shared={"t": np.arange(9)})
        state = Grid(comm, 9).load(path)
        assert state["a"].tolist() == [[0, 1, 2], [3, 4, 5]][comm.rank]
        assert [state[key].shape for key in "bct"] == [(2 - comm.rank, 0), (0,), (9,)]

    run_threads(rank, 2)


def test_a_frame_with_rows_takes_pickles_and_any_keys(tmp_path):
    shared = {n: collections.UserList([n]) for n in range(20)}

    def rank(comm):
        comm.pickle, grid = True, Grid(comm, 4)
        grid.dump(
            tmp_path / "a", {("u", 1): np.ones(2)}, rows={2.5: np.ones(3)}, shared=shared, axes="x"
        )
        assert_equal(
            grid.load(tmp_path / "a", names=[("u", 1), 2.5, 7]),
            {("u", 1): [1, 1], 2.5: [1, 1, 1], 7: shared[7]},
        )

    run_threads(rank, 2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (lambda comm: {"rows": {"p": np.ones((2, comm.rank + 1))}}, "trailing axes"),
        (lambda comm: {"rows": {"p": np.float64(1)}}, r"rows\['p'\]"),
        (lambda comm: {"rows": {"u": np.ones(1)}}, "both fields and rows"),
        (lambda comm: {"grids": {"v": Grid(comm, 4)}}, "'v', which fields lacks"),
        (lambda comm: {"grids": {"u": Grid(comm, 8)}}, "has shape"),
        (lambda comm: {"grids": {"u": Grid(comm.dup(), 4)}}, "same Comm"),
        (lambda comm: {"axes": ("x", "y")}, "1 different names"),
        (lambda comm: {"axes": ["xy"[comm.rank]]}, "axes="),
        (lambda comm: {"axes": ["x"], "shared": {"x": np.ones(3)}}, "3 values, but .* needs 4"),
        (lambda comm: {"attrs": {"units": "K"}}, 'under the key ""'),
        (lambda comm: {"attrs": {"u": "K"}}, "must be a dict"),
    ],
)
def test_bad_arguments_are_refused_on_all_ranks_and_leave_the_old_file(path, options, cause):
    path.write_bytes(b"old")

    def rank(comm):
        with pytest.raises((ValueError, TypeError), match=cause):
            Grid(comm, 4).dump(path, {"u": np.ones(2)}, **options(comm))

    run_threads(rank, 2)
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == {path: b"old"}


def outcome(comm, path):
    """Return whether the file is refused. If it is not, all its values must be right."""
    cells, grids = restarts.grids_of(comm)
    expected = restarts.expected(comm, cells, grids)
    out = {k: np.zeros_like(v) if type(v) is np.ndarray else None for k, v in expected.items()}
    try:
        assert_equal(cells.load(path, out=out, grids=grids), expected)
    except mpjpy.Error as error:
        assert path.name in str(error)
        assert not any(np.any(array) for array in out.values())
        return True
    return False


@pytest.mark.parametrize("step", [397, pytest.param(7, marks=pytest.mark.heavy)])
@pytest.mark.timeout(3600)
def test_damage_never_gives_a_wrong_value_and_leaves_out_alone(path, step):
    run_threads(lambda comm: restarts.dump(comm, path), 2)
    good, refused = path.read_bytes(), functools.partial(run_threads, lambda c: outcome(c, path), 2)
    in_values = [
        good.index(np.asarray(each).tobytes()) + 3
        for each in (
            restarts.FACES,
            restarts.ROWS["position"],
            restarts.SHARED["lat"],
            np.bytes_("Höhe".encode()),
        )
    ]
    for at in [*in_values, *range(0, len(good), step)]:
        path.write_bytes(good[:at] + bytes([good[at] ^ 1 << at % 8]) + good[at + 1 :])
        assert refused() in [[True, True]] + [[False, False]] * (at not in in_values)
    for size in [*range(0, len(good), 9 * step), len(good) - 1]:
        path.write_bytes(good[:size])
        assert refused() == [True, True]


@pytest.mark.parametrize("root", [None, 0])
def test_large_fields_and_rows_need_a_few_slabs(path, root):
    def rank(comm):
        grid = Grid(comm, (128, 256, 256), dims=(1, 1, 2))
        field, rows = np.full(grid.local_shape, comm.rank + 1.0), np.full((3 << 20, 2), comm.rank)
        comm.barrier()
        if comm.rank == 0:
            message_arena.take_peak()
            tracemalloc.start()
        comm.barrier()
        grid.dump(path, {"u": field}, rows={"p": rows}, root=root)
        field[...] = rows[...] = -1
        grid.load(path, out={"u": field, "p": rows}, root=root)
        assert field.min() - 1 == field.max() - 1 == rows.min() == rows.max() == comm.rank

    try:
        run_threads(rank, 2)
        assert tracemalloc.get_traced_memory()[1] + message_arena.take_peak() < 64 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("has_out", [False, True])
@pytest.mark.parametrize("halo", [0, 1])
def test_damage_deep_in_a_long_field_is_seen(path, halo, has_out):
    whole = np.arange(3e6).reshape(1500, 2000)

    def rank(comm):
        grid = Grid(comm, whole.shape, halo=halo)
        grid.dump(path, {"u": grid.scatter(whole)})
        out = {"u": np.zeros(grid.local_shape)} if has_out else None
        assert_array_equal(grid.load(path, out=out)["u"], grid.scatter(whole))
        if comm.rank == 0:
            with path.open("r+b") as file:
                file.seek(20_000_000)
                file.write(b"rot")
        with pytest.raises(mpjpy.FormatError, match="checksum"):
            grid.load(path, out=out)

    run_threads(rank, 2)
