"""An unsuitable field gets an error that names the cause and the cure."""

import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import mpjpy
from mpjpy import Exchange, Grid, run_threads


def calls_of(comm, folder):
    """Return the calls that write a field, and those that read one, on a grid of 4 x 6 cells."""
    grid, cells = Grid(comm, (4, 6)), np.zeros((4, 6, 3))
    mesh = Exchange.from_ids(comm, [0, 1, 2], [0])
    grid.dump(folder / "cells", cells)
    writers = [
        grid.exchange, grid.start_exchange, grid.accumulate, mesh.run, mesh.start, mesh.reverse,
        Exchange(comm, {0: [3]}, {0: [0]}).run,
        Exchange(comm, {0: np.s_[3, :]}, {0: np.s_[0, :]}).run,
        lambda field: grid.redistribute(cells, grid, out=field),
        lambda field: grid.scatter(cells, out=field),
        lambda field: grid.gather(cells, out=field),
        lambda field: grid.load(folder / "cells", out=field),
    ]  # fmt: skip
    readers = [
        grid.gather, grid.scatter, lambda field: grid.redistribute(field, grid),
        lambda field: grid.dump(folder / "other", field),
    ]  # fmt: skip
    return writers, readers


def assert_refused(field, words, folder, readers_too=False):
    def rank(comm):
        writers, readers = calls_of(comm, folder)
        for call in writers + readers * readers_too:
            with pytest.raises((mpjpy.Error, ValueError, IndexError), match=words):
                call(field)

    run_threads(rank, 1)


def test_components_that_come_first_are_told_of_moveaxis(tmp_path):
    assert_refused(np.zeros((3, 4, 6)), r"np\.moveaxis\(\w+, 0, -1\)", tmp_path, True)


@pytest.mark.parametrize("shape", [(3, 4, 6), (2, 3, 4, 6), (6, 4), (6, 4, 3), (4, 3, 6)])
def test_the_view_that_an_error_names_is_accepted(shape):
    def rank(comm):
        grid, field = Grid(comm, (4, 6)), np.zeros(shape)
        with pytest.raises(mpjpy.ShapeMismatchError) as caught:
            grid.exchange(field)
        view = re.search(r"pass (np\..*), which", str(caught.value))[1]
        grid.exchange(eval(view, {"np": np, "field": field}))

    run_threads(rank, 1)


class Immutable:
    """Like JAX's array, it gives NumPy read-only memory."""

    def __init__(self, array):
        array.flags.writeable = False
        self.array, self.__array_interface__ = array, array.__array_interface__


def test_a_jax_array_is_called_immutable(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace(Array=Immutable))
    assert_refused(Immutable(np.zeros((4, 6, 3))), r"JAX.*immutable.*np\.array", tmp_path)


def test_a_read_only_array_is_told_to_be_copied(tmp_path):
    assert_refused(Immutable(np.zeros((4, 6, 3))).array, r"read-only.*np\.array", tmp_path)


def test_a_labelled_array_is_told_of_its_values(tmp_path):
    field = pytest.importorskip("xarray").DataArray(np.zeros((4, 6, 3)))
    assert_refused(field, r"DataArray.*value\.values", tmp_path, True)


@pytest.mark.parametrize(
    ("field", "cure"), [([1.0], r"np\.array"), ([np.ones(1)] * 2, r"\*fields, or pass one dict")]
)
def test_a_container_is_told_to_be_converted_or_spread(field, cure):
    with pytest.raises(mpjpy.UnsupportedTypeError, match=cure):
        run_threads(lambda comm: Grid(comm, 1).exchange(field), 1)
