"""Reads the main job's input files whole."""

from mpjpy.app import inputs
from mpjpy.decomposition import box_math


def read(path, key):
    """Return all cells of an input."""
    with inputs.opened(path, key) as loaded:
        return loaded.field[box_math.whole(loaded.field.shape)]
