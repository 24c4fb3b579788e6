"""Checkpoints and the main job on two NFS clients. These tests run within network.sh.

Each rank is a thread that has entered the mount namespace of a client: even ranks that of client 0,
and odd ranks that of client 1. What the server holds is read from its own disk.
"""

import concurrent.futures
import ctypes
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from numpy.testing import assert_array_equal, assert_equal

import mpjpy
import permissions
from mpjpy import Grid
from mpjpy.app import command_line, stages
from mpjpy.files.drafts import Draft

CLONE_FS = 0x200
LIBC = ctypes.CDLL(None)
CLIENTS = [os.open(f"/run/client{number}/mnt", os.O_RDONLY) for number in range(2)]


def enter_client(number):
    assert LIBC.unshare(CLONE_FS) == LIBC.setns(CLIENTS[number], 0) == 0


def on_client(number, function):
    with concurrent.futures.ThreadPoolExecutor(1, initializer=lambda: enter_client(number)) as pool:
        return pool.submit(function).result()


def on_clients(function, size=2):
    def rank(comm):
        enter_client(comm.rank % 2)
        return function(comm)

    return on_client(0, lambda: mpjpy.run_threads(rank, size))


@pytest.fixture(params=["3", "4.2"])
def folder(request):
    """A new folder, by its path on the clients."""
    mount = f"/mnt/{request.param}"
    made = Path(on_client(0, lambda: tempfile.mkdtemp(dir=mount)))
    on_client(0, lambda: made.chmod(0o777))
    return made


def on_server(path):
    return Path("/srv", *path.parts[3:])


def stamp_later(folder):
    """Give the folder a new time stamp, by which alone an NFSv3 client notices a change."""
    before = on_server(folder).stat().st_ctime
    while folder.parts[2] == "3" and on_server(folder).stat().st_ctime == before:
        time.sleep(0.05)
        os.utime(on_server(folder))


def field(shape, seed=0):
    return np.random.default_rng(seed).random(shape)


@pytest.mark.parametrize(
    ("shape", "dims", "name"),
    [
        ((20, 20), (2, 1), "u.npy"),
        ((20, 20), (2, 2), "state"),
        ((1000, 1001), (2, 1), "state"),
        ((1000, 1001), (1, 2), "u.npy"),
        ((20, 20), (2, 2), "state.h5"),
        ((500, 501), (2, 1), "state.nc"),
    ],
)
def test_the_server_gets_the_whole_checkpoint(folder, shape, dims, name):
    u, shared = field(shape), {"step": 3, "times": np.arange(5.0)}

    def rank(comm):
        grid = Grid(comm, shape, dims=dims)
        if name.startswith("state"):
            grid.dump(folder / name, {"u": u[grid.slices], "v": -u[grid.slices]}, shared=shared)
        else:
            grid.dump(folder / name, u[grid.slices])

    on_clients(rank, dims[0] * dims[1])
    if name.startswith("state"):
        assert_equal(mpjpy.load(on_server(folder / name)), {"u": u, "v": -u, **shared})
    else:
        assert_array_equal(np.load(on_server(folder / name)), u)
    assert os.listdir(on_server(folder)) == [name]


def test_an_hdf5_checkpoint_loads_straight_after_it_is_replaced(folder):
    def rank(comm):
        grid = Grid(comm, (20, 20))
        for step in range(2):
            state = {"u": field(grid.shape, step)[grid.slices], "ids": np.full(3, comm.rank + step)}
            grid.dump(folder / "state.h5", {"u": state["u"]}, rows={"ids": state["ids"]})
            assert_equal(grid.load(folder / "state.h5"), state)

    on_clients(rank)


@pytest.mark.parametrize("writer", ["all ranks", "root 1", "numpy on rank 0"])
def test_load_straight_after_a_write_gives_the_new_data(folder, writer):
    """The old file lives on under another name, so a client that still opens it gets no error."""
    path = Path("u.npy")

    def rank(comm):
        os.chdir(folder)
        grid = Grid(comm, (20, 20))
        for step in range(3):
            u = field(grid.shape, step)
            path.exists()
            comm.barrier()
            if step and comm.rank == 0:
                path.rename(folder / f"old{step}")
            if writer != "numpy on rank 0":
                grid.dump(path, u[grid.slices], root=1 if writer == "root 1" else None)
            elif comm.rank == 0:
                np.save(path, u)
            if writer == "all ranks":
                assert_array_equal(np.load(path), u)
            assert_array_equal(grid.load(path), u[grid.slices])

    on_clients(rank)


def test_a_folder_and_a_link_that_another_client_has_just_made_are_found(folder):
    def rank(comm):
        grid = Grid(comm, 10)
        for step in range(2):
            assert not (folder / str(step)).exists()
            comm.barrier()
            if comm.rank == 0:
                (folder / str(step)).mkdir()
                (folder / "latest").unlink(missing_ok=True)
                (folder / "latest").symlink_to(str(step))
                stamp_later(folder)
            grid.dump(folder / "latest" / "state", np.full(5, step))
            assert grid.load(folder / "latest" / "state").tolist() == [step] * 5

    on_clients(rank)


def test_mpjpy_load_finds_what_another_client_has_dumped(folder):
    for step in range(2):
        on_client(1, (folder / "state").exists)
        on_client(0, lambda: mpjpy.dump(step, folder / "state"))  # noqa: B023
        os.link(on_server(folder / "state"), on_server(folder / f"kept{step}"))
        stamp_later(folder)
        assert on_client(1, lambda: mpjpy.load(folder / "state")) == step


def test_a_full_disk_is_an_error_on_every_rank_and_leaves_only_the_old_file(folder):
    on_server(folder / "state").write_bytes(b"old")
    status = os.statvfs("/srv")

    def rank(comm):
        grid = Grid(comm, (1000, 500))
        with pytest.raises(OSError, match="No space"):
            grid.dump(folder / "state", np.ones(grid.local_shape))

    with tempfile.TemporaryFile(dir="/srv") as filler:
        os.posix_fallocate(filler.fileno(), 0, status.f_bavail * status.f_frsize - (1 << 20))
        on_clients(rank)
    left = {path.name: path.read_bytes()[:9] for path in on_server(folder).iterdir()}
    assert left == {"state": b"old"}


def test_a_dump_removes_a_dead_jobs_draft_and_spares_that_of_a_job_on_another_client(folder):
    def start():
        living = Draft(folder / "state")
        os.write(living.fd, b"half")
        os.fsync(living.fd)
        (folder / f".state.{'0' * 16}.part").write_bytes(b"half")
        return living

    living = on_client(1, start)
    stamp_later(folder)
    on_clients(lambda comm: Grid(comm, 4).dump(folder / "state", np.ones(2)))
    assert {*os.listdir(on_server(folder))} == {"state", living.path.name}
    on_client(1, living.close)


@pytest.mark.parametrize("name", ["in.npy", "in.fits"])
def test_the_main_job_reads_and_writes_in_parallel(folder, name):
    def rank(comm):
        for step in range(2):
            cells = np.round(field((150, 201), step) * 99)
            if comm.rank == 0:
                if step:
                    (folder / name).rename(folder / "old")
                (np.save if name == "in.npy" else fits.writeto)(folder / name, cells)
                stamp_later(folder)
            words = folder / name, "-o", folder / "out.npy", "--steps", 1, "--parallel-io"
            report = stages.run(comm, command_line._parser().parse_args([*map(str, words)]))
            assert comm.rank or report.verified
        return cells

    cells, _ = on_clients(rank)
    sums = sum(np.roll(cells, (y, x), (0, 1)) for y in (-1, 0, 1) for x in (-1, 0, 1))
    assert_array_equal(np.load(on_server(folder / "out.npy")), sums / 9)
    assert {*os.listdir(on_server(folder))} == {name, "old", "out.npy"}


@pytest.mark.parametrize("groups", [[permissions.LOGIN, permissions.PROJECT], [permissions.LOGIN]])
def test_nobody_gains_access_to_a_replaced_file(folder, groups):
    for case in permissions.CASES:
        path = folder / f"{case}" / "state"
        on_client(0, lambda: (path.parent.mkdir(), path.parent.chmod(0o777)))  # noqa: B023
        permissions.make_old_file(on_server(path), case)
        before = permissions.rights(on_server(path))

        def replace(path=path):
            with permissions.acting_as(permissions.OWNER, groups):
                mpjpy.dump(1, path)

        on_client(0, replace)
        after = permissions.rights(on_server(path))
        assert after == before if permissions.PROJECT in groups else after <= before, case
