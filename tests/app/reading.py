from mpjpy.app import boxes, inputs


def read(path, key):
    """Return all cells of an input."""
    with inputs.opened(path, key) as loaded:
        return loaded.field[boxes.whole(loaded.field.shape)]
