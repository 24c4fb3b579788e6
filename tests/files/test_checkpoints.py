"""Grid.dump and Grid.load on thread ranks, against mpjpy.dumps and NumPy's own files."""

import collections
import datetime
import io
import math
import os
import tempfile
import threading
import tracemalloc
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
from mpjpy.files import formats, page_aligned_file, slabs
from mpjpy.files.collective_dump import DraftTarget
from mpjpy.files.drafts import Draft

pytestmark = pytest.mark.timeout(300)
WHOLE = np.arange(1.0, 1 + 9 * 8).reshape(9, 8)
RECORD = np.dtype([("id", "i1"), ("at", ">f8", 2), ("name", "U2")], align=True)
ROOTS = st.none() | st.integers(0, 11)
SLABS = st.sampled_from([8, 40, 200, 1 << 22])


def arrived(model, whole, rank):
    """Return a rank's block of `whole`, in zeroed halos."""
    local = model.values(whole, rank, (model.tables(rank)[1] == 0).all(0))
    return np.where(local == -1, 0, local)


def on_grid(function, size=3):
    return run_threads(lambda comm: function(comm, Grid(comm, WHOLE.shape, halo=1)), size)


def npy_bytes(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@given(models(), ROOTS, SLABS, st.sampled_from(["big", "little"]))
def test_a_dump_has_the_bytes_that_one_rank_would_write(model, root, slab, byteorder):
    wholes = {"u": model.whole(), 7: model.whole((2,), ">i2")}
    shared, root = {"step": 3, "table": np.arange(50)}, root and root % model.size

    def rank(comm):
        grid = model.grid(comm)
        fields = {key: model.owned(whole, comm.rank) for key, whole in wholes.items()}
        fields["u"] = np.array(fields["u"], order="CF"[comm.rank % 2])
        options = {"byteorder": byteorder, "root": root}
        grid.dump(folder / "state", fields, shared=shared if comm.rank == 0 else None, **options)
        grid.dump(folder / "u", fields["u"], **options)
        grid.dump(folder / "v.npy", fields[7], **options)

    with (
        tempfile.TemporaryDirectory() as name,
        mock.patch.object(slabs, "SLAB_BYTES", slab),
        mock.patch.object(page_aligned_file, "PAGE_BYTES", 64),
    ):
        folder = Path(name)
        run_threads(rank, model.size)
        assert {path.name: path.read_bytes() for path in folder.iterdir()} == {
            "state": mpjpy.dumps(wholes | shared, byteorder=byteorder, checksum=True),
            "u": mpjpy.dumps(wholes["u"], byteorder=byteorder, checksum=True),
            "v.npy": npy_bytes(wholes[7].astype(np.dtype("i2").newbyteorder(byteorder))),
        }


@given(models(), ROOTS, SLABS, st.booleans(), st.data())
def test_a_file_in_any_order_of_axes_loads_on_any_grid(model, root, slab, checksum, data):
    axes = data.draw(st.permutations(range(len(model.shape) + 1)))
    u, v = model.whole(), model.whole((2,), ">i4")
    v = v.transpose(axes).copy().transpose(np.argsort(axes))
    other, root = np.ones((50, 2)), root and root % model.size

    def rank(comm):
        grid, local = model.grid(comm), [arrived(model, whole, comm.rank) for whole in (u, v)]
        expected = {"a": ("x", [local[0]]), "other": other, "v": local[1]}
        assert_equal(grid.load(folder / "state", root=root), expected)
        assert_equal(grid.load(folder / "v.npy", root=root), local[1])
        into = [np.full(each.shape, 9, each.dtype, order="CF"[comm.rank % 2]) for each in local]
        out = {"v": into[1], "a": [None, (into[0],)], "other": np.zeros((50, 2))}
        result = grid.load(folder / "state", out=out if comm.rank != 1 else None, root=root)
        for each in local if comm.rank != 1 else ():
            block = each[grid.interior].copy()
            each[...], each[grid.interior] = 9, block
        assert_equal(result, expected)
        assert comm.rank == 1 or (result["v"] is into[1] and result["other"] is out["other"])

    with tempfile.TemporaryDirectory() as name, mock.patch.object(slabs, "SLAB_BYTES", slab):
        folder = Path(name)
        mpjpy.dump({"a": ("x", [u]), "other": other, "v": v}, folder / "state", checksum=checksum)
        np.save(folder / "v.npy", np.asfortranarray(v))
        run_threads(rank, model.size)


@pytest.mark.parametrize("byteorder", ["big", "little"])
@pytest.mark.parametrize("name", ["state", "state.npy"])
@pytest.mark.parametrize("dtype", ["?", "f2", "c16", "g", "M8[s]", "S3", "U2", RECORD], ids=str)
def test_every_kind_of_element_comes_back_on_other_ranks(tmp_path, dtype, name, byteorder):
    whole = WHOLE.astype(int).astype(dtype)
    path = tmp_path / name
    on_grid(lambda comm, grid: grid.dump(path, grid.scatter(whole), byteorder=byteorder), 4)
    stored = np.load(path) if path.suffix else mpjpy.load(path)
    again = on_grid(lambda comm, grid: grid.gather(grid.load(path)), 2)[0]
    for array in stored, again:
        assert_equal(array.tolist(), whole.tolist())


def test_only_arrays_in_plain_containers_are_distributed(tmp_path):
    masked, blob = np.ma.masked_less(np.arange(70_000), 5), bytes(70_000)
    value = {"blob": blob, "masked": masked, "u": masked.data, "day": datetime.date(2026, 1, 2)}
    mpjpy.dump(value, tmp_path / "state")
    _, loaded = run_threads(lambda comm: Grid(comm, 70_000).load(tmp_path / "state"), 2)
    assert (loaded["blob"], loaded["day"], loaded["masked"].count()) == (blob, value["day"], 69_995)
    assert_array_equal(loaded["u"], np.arange(35_000, 70_000))


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_a_npy_file_with_names_beyond_latin_1_loads(tmp_path):
    np.save(tmp_path / "a.npy", WHOLE.astype([("é温", "f8")]))
    assert on_grid(lambda _, grid: grid.load(tmp_path / "a.npy"), 1)[0].dtype.names == ("é温",)


def refused(path, error, cause, out=lambda field: field, **options):
    def rank(comm, grid):
        field = np.full(grid.local_shape, 7.0)
        for given_out in out(field), None:
            with pytest.raises(error, match=cause):
                grid.load(path(comm.rank) if callable(path) else path, out=given_out, **options)
        assert (field == 7).all()
        assert comm.allreduce(1) == comm.size

    on_grid(rank, 2)


@pytest.mark.parametrize("root", [None, 1])
def test_any_flipped_or_missing_byte_is_an_error_on_every_rank(tmp_path, root):
    good = mpjpy.dumps({"u": WHOLE, "step": 3, "t": np.ones(2)}, checksum=True)
    for at in [*range(0, 170, 3), *range(len(good) - 60, len(good), 5)]:
        for bad in good[:at], good[:at] + bytes([good[at] ^ 1 << at % 8]) + good[at + 1 :]:
            (tmp_path / "state").write_bytes(bad)
            out = lambda field: {"u": field, "step": None, "t": None}  # noqa: E731
            refused(tmp_path / "state", mpjpy.Error, "state", out, root=root)


@pytest.mark.parametrize(
    ("content", "error", "cause"),
    [
        (npy_bytes(WHOLE)[:-1], mpjpy.FormatError, "truncated"),
        (npy_bytes(WHOLE)[:40], mpjpy.FormatError, "header"),
        (npy_bytes(WHOLE.astype(object)), mpjpy.UnsupportedTypeError, "pickled"),
        (npy_bytes(WHOLE.T), mpjpy.ShapeMismatchError, r"\(8, 9\); expected the grid's, \(9, 8\)"),
        (mpjpy.dumps({"u": WHOLE[1:]}), mpjpy.ShapeMismatchError, r"\(8, 8\)"),
        (mpjpy.dumps(0)[:7] + b"\1" + bytes(8), mpjpy.UnsupportedTypeError, "Buffer"),
        (b"x,y\n1,2\n" * 9, mpjpy.FormatError, "frame"),
    ],
    ids=["short", "header", "objects", "shape", "shapes", "buffer", "text"],
)
def test_a_file_that_does_not_fit_is_refused_by_name(tmp_path, content, error, cause):
    (tmp_path / "data").write_bytes(content)
    refused(tmp_path / "data", error, cause)


def test_paths_that_are_not_one_file_are_refused(tmp_path):
    paths = [tmp_path / str(rank) / "a.npy" for rank in range(2)]
    for path in paths:
        path.parent.mkdir()
    refused(paths[0], FileNotFoundError, "a.npy")
    refused(tmp_path, IsADirectoryError, "regular")
    np.save(paths[0], WHOLE)
    refused(paths.__getitem__, FileNotFoundError, "on rank 1")
    np.save(paths[1], -WHOLE)
    refused(paths.__getitem__, OSError, "different files.*root=")

    def rank(comm, grid):
        with pytest.raises(OSError, match="same file"):
            grid.dump(paths[comm.rank], grid.empty())
        with pytest.raises(mpjpy.CollectiveMismatchError, match="file="):
            grid.dump(tmp_path / f"{comm.rank}.npy", grid.empty())
        return grid.gather(grid.load(paths[comm.rank], root=1))

    assert_array_equal(on_grid(rank, 2)[0], -WHOLE)
    assert sorted(filter(Path.is_file, tmp_path.rglob("*"))) == paths
    assert_array_equal(np.load(paths[0]), WHOLE)


@pytest.mark.parametrize(
    ("bad", "error", "cause"),
    [
        ({"u": np.zeros((2, 2))}, mpjpy.ShapeMismatchError, r'out\["u"\] has shape'),
        ({"u": np.zeros((6, 10), "f4")}, mpjpy.TypeMismatchError, "float32"),
        ({"t": np.zeros(3)}, mpjpy.ShapeMismatchError, r"\(3,\)"),
        ({"extra": None}, mpjpy.ShapeMismatchError, "on rank 1"),
    ],
)
def test_an_out_that_does_not_fit_on_one_rank_changes_none(tmp_path, bad, error, cause):
    mpjpy.dump({"t": np.ones(2), "u": WHOLE}, tmp_path / "state")

    def rank(comm, grid):
        out = {"t": np.zeros(2), "u": np.zeros(grid.local_shape)} | (bad if comm.rank else {})
        with pytest.raises(error, match=cause):
            grid.load(tmp_path / "state", out=out)
        assert not any(np.any(array) for array in out.values())

    on_grid(rank, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (lambda rank, u: {"fields": u[rank:]}, "has shape"),
        (lambda rank, u: {"fields": {"ab"[rank]: u}}, r"fields\['b'\]=float64"),
        (lambda rank, u: {"fields": u.astype("fd"[rank])}, "float32"),
        (lambda rank, u: {"fields": u, "byteorder": ("big", "little")[rank]}, "byteorder="),
        (lambda rank, u: {"fields": u, "root": rank}, "root="),
        (lambda rank, u: {"fields": {}}, "empty"),
        (lambda rank, u: {"fields": u, "shared": {"a": 1}}, "dict"),
        (lambda rank, u: {"fields": {"u": u}, "shared": {"u": 1}}, "both"),
        (lambda rank, u: {"fields": {"u": u}, "shared": {"f": print}}, "register"),
    ],
)
def test_a_dump_that_fails_leaves_the_old_file_and_nothing_else(tmp_path, arguments, cause):
    (tmp_path / "state").write_bytes(b"old")

    def rank(comm, grid):
        with pytest.raises((mpjpy.Error, ValueError), match=cause):
            grid.dump(tmp_path / "state", **arguments(comm.rank, grid.empty()))
        assert comm.allreduce(1) == 2

    on_grid(rank, 2)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"state": b"old"}


@pytest.mark.parametrize("root", [None, 0])
def test_a_dump_into_the_callers_draft_leaves_the_old_file_until_the_commit(tmp_path, root):
    (path := tmp_path / "out").write_bytes(b"old")

    def rank(comm, grid):
        target = DraftTarget(str(path), formats.NPY, None if comm.rank else draft)
        grid.dump(target, grid.scatter(WHOLE), root=root)

    with Draft(path) as draft:
        on_grid(rank)
        assert (path.read_bytes(), draft.path.read_bytes()) == (b"old", npy_bytes(WHOLE))
        draft.commit()
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {
        "out": npy_bytes(WHOLE)
    }


def test_a_dump_keeps_the_files_mode_and_follows_a_link(tmp_path):
    (tmp_path / "real").touch(0o440)
    (tmp_path / "link").symlink_to("real")
    on_grid(lambda _, grid: grid.dump(tmp_path / "link", grid.scatter(WHOLE)))
    assert_array_equal(mpjpy.load(tmp_path / "real"), WHOLE)
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o440


@pytest.mark.parametrize("root", [None, 0])
@pytest.mark.parametrize("dims", [(4, 1, 1), (1, 1, 4)])
def test_the_ranks_need_a_few_slabs_beyond_their_blocks(tmp_path, dims, root):
    def rank(comm):
        grid = Grid(comm, (256, 256, 256), dims=dims)
        field = np.ones(grid.local_shape)
        comm.barrier()
        if comm.rank == 0:
            message_arena.take_peak()
            tracemalloc.start()
        comm.barrier()
        grid.dump(tmp_path / "state", field, byteorder="big", root=root)
        grid.load(tmp_path / "state", out=field, root=root)
        assert field.all()

    try:
        run_threads(rank, 4)
        assert tracemalloc.get_traced_memory()[1] + message_arena.take_peak() < 64 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["state", "state.npy", "state.h5", "state.nc"])
def test_a_file_may_pass_4_gib(tmp_path, name):
    shape = (4200, 1 << 17)

    def rank(comm):
        grid = Grid(comm, shape, dims=(1, 2))
        field = np.broadcast_to(np.arange(4200.0)[:, None] + comm.rank / 2, grid.local_shape)
        grid.dump(tmp_path / name, field)
        rows = Grid(comm, shape, dims=(2, 1))
        back = rows.load(tmp_path / name)
        for ends, half in (back[:, : 1 << 16], 0), (back[:, 1 << 16 :], 0.5):
            assert_array_equal([ends.min(1), ends.max(1)], [np.r_[rows.slices[0]] + half] * 2)

    run_threads(rank, 2)
    assert os.path.getsize(tmp_path / name) > 8 * math.prod(shape) > 1 << 32
    os.unlink(tmp_path / name)


def test_the_lone_face_of_an_empty_periodic_axis_is_zeroed_in_out_too(tmp_path):
    def rank(comm):
        faces = mpjpy.Grid(comm, (0, 2), periodic=True).staggered(0)
        faces.dump(tmp_path / "state", faces.empty())
        assert faces.load(tmp_path / "state", out=np.ones((1, 2))).tolist() == [[0, 0]]

    mpjpy.run_threads(rank, 1)


@pytest.mark.parametrize(
    ("shape", "dims", "slab", "name"),
    [
        ((20, 20), (2, 1), 1 << 22, "u.npy"),
        ((500, 1001), (3, 1), 1 << 22, "state"),
        ((500, 1001), (2, 2), 50_000, "state"),
        ((40, 20_001), (1, 3), 100_000, "u.npy"),
        ((2, 3), (5, 1), 1 << 22, "state"),
        ((500, 1001), (3, 1), 1 << 22, "state.h5"),
        ((500, 1001), (2, 2), 50_000, "state.nc"),
        *(((cells,), (3,), 1 << 22, "ending") for cells in range(2 * 65_536 - 48, 2 * 65_536 - 38)),
    ],
)
def test_no_page_of_64_kib_has_two_writers(tmp_path, monkeypatch, shape, dims, slab, name):
    """In the files named "ending", the checksum lies before, across and after a page's end."""
    whole = (
        np.random.default_rng(0).integers(1, 99, shape).astype("u1" if name == "ending" else "f8")
    )
    shared = {"step": 3, "long": np.arange(30_000.0)} if name.startswith("state") else None
    if name.startswith("state."):
        pytest.importorskip("h5netcdf")
    writers, pwrite = collections.defaultdict(set), os.pwrite

    def recorded(fd, data, offset):
        for page in range(offset >> 16, (offset + len(data) - 1 >> 16) + 1):
            writers[page].add(threading.get_ident())
        return pwrite(fd, data, offset)

    def rank(comm):
        grid = Grid(comm, shape, dims=dims)
        u = whole[grid.slices]
        grid.dump(tmp_path / name, {"u": u, "v": -u} if shared else u, shared=shared)

    monkeypatch.setattr(os, "pwrite", recorded)
    monkeypatch.setattr(slabs, "SLAB_BYTES", slab)
    run_threads(rank, math.prod(dims))
    size = (tmp_path / name).stat().st_size
    assert [len(writers[page]) for page in range(-(-size >> 16))] == [1] * -(-size >> 16)
    assert_equal(
        mpjpy.load(tmp_path / name), {"u": whole, "v": -whole, **shared} if shared else whole
    )


@pytest.mark.parametrize("name", ["state", "state.npy"])
@pytest.mark.parametrize("dtype", ["f8", ">f8"])
def test_out_keeps_its_halos_in_load_and_scatter(tmp_path, name, dtype):
    def rank(comm, grid):
        expected = np.full(grid.local_shape, 7.0)
        expected[grid.interior] = WHOLE[grid.slices]
        grid.dump(tmp_path / name, expected)
        for call, source in (grid.load, tmp_path / name), (grid.scatter, WHOLE):
            out = np.full(grid.local_shape, 7.0, dtype)
            assert call(source, out=out) is out
            assert_array_equal(out, expected)

    on_grid(rank)


def test_an_out_that_does_not_fit_a_scatter_is_left_alone():
    def rank(comm, grid):
        for out in np.zeros(3), np.zeros(grid.local_shape, "f4"), {"u": None}:
            with pytest.raises((mpjpy.ShapeMismatchError, mpjpy.TypeMismatchError)) as caught:
                grid.scatter(WHOLE, out=out)
            assert_array_equal(caught.value.payload[grid.interior], WHOLE[grid.slices])
            assert isinstance(out, dict) or not out.any()

    on_grid(rank)


@pytest.mark.parametrize("name", ["state.mpjf", "state.npy"])
@pytest.mark.parametrize("root", [None, 2])
def test_a_grid_of_fewer_ranks_dumps_and_loads(tmp_path, name, root):
    def program(comm, full):
        few = Grid(comm, WHOLE.shape, halo=1, ranks=2)
        few.dump(tmp_path / name, few.scatter(WHOLE), root=root)
        assert_array_equal(few.load(tmp_path / name, root=root), few.scatter(WHOLE))
        assert_array_equal(full.load(tmp_path / name), full.scatter(WHOLE))

    on_grid(program)


def test_particles_among_the_fields_are_refused_with_the_argument_that_takes_them(tmp_path):
    def rank(comm):
        with pytest.raises(mpjpy.ShapeMismatchError, match=r"fields\['x'\] has shape .* as rows="):
            mpjpy.Grid(comm, (4, 4)).dump(tmp_path / "state", {"x": np.zeros((7, 2))})

    mpjpy.run_threads(rank, 1)
