"""A restart file with every kind of entry, and what each rank must get from it."""

import numpy as np

from mpjpy import Grid

SHAPE, COUNT = (6, 8), 11
DEPTH = np.arange(48.0).reshape(SHAPE) / 4
FACES = np.arange(56, dtype="f4").reshape(7, 8)
WIND = np.arange(96, dtype="i2").reshape(*SHAPE, 2)
ROWS = {"position": np.arange(22.0).reshape(COUNT, 2), "id": np.arange(COUNT, dtype="i8")}
SHARED = {
    "lat": np.linspace(-25, 25, 6),
    "lat_stag": np.linspace(-30, 30, 7),
    "area": DEPTH + 1,
    "step": 40,
    "title": "Höhe 温度",
    "solver": {"tolerance": 1e-9, "levels": [1, 2, 3]},
}
ATTRS = {
    "depth": {"units": "m", "range": np.array([0.0, 12.0])},
    "lat": {"units": "degrees_north"},
    "": {"run": 7},
}
WHOLE = {"depth": DEPTH, "flow": FACES, "wind": WIND} | ROWS | SHARED


def grids_of(comm, **options):
    cells = Grid(comm, SHAPE, halo=1, periodic=(False, True), **options)
    return cells, {"flow": cells.staggered(0)}


def fields_of(cells, grids):
    return {key: grids.get(key, cells).scatter(WHOLE[key]) for key in ("depth", "flow", "wind")}


def dump(comm, path, **options):
    """Rank 0 has no rows, unless it is alone."""
    cells, grids = grids_of(comm)
    own = np.array_split(np.arange(COUNT), max(comm.size - 1, 1))[comm.rank - 1]
    rows = {
        key: array[own if comm.rank or comm.size == 1 else own[:0]] for key, array in ROWS.items()
    }
    labels = {"axes": ("lat", "lon"), "attrs": ATTRS} | options
    cells.dump(path, fields_of(cells, grids), grids=grids, rows=rows, shared=SHARED, **labels)


def expected(comm, cells, grids):
    rows = {key: np.array_split(array, comm.size)[comm.rank] for key, array in ROWS.items()}
    return fields_of(cells, grids) | rows | SHARED
