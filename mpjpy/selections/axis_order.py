"""Advice for an array whose axes are in another order than a call needs."""

Shape = tuple[int, ...]


def reordering(shape: Shape, leading: Shape, name: str) -> str:
    """Return advice, for an error's text, on viewing `name` with a shape that starts `leading`.

    It is empty if no other order of the axes would do.
    """
    count, ndim = len(leading), len(shape)
    if shape[:count] == leading:
        return ""
    for first in range(1, ndim):
        moved = shape[first:] + shape[:first]
        if moved[:count] == leading:
            axes = "0, -1" if first == 1 else f"range({first}), range(-{first}, 0)"
            return _clause(f"np.moveaxis({name}, {axes})")
    unused, order = list(range(ndim)), []
    for extent in leading:
        if (axis := next((axis for axis in unused if shape[axis] == extent), None)) is None:
            return ""
        unused.remove(axis)
        order.append(axis)
    return _clause(f"np.transpose({name}, {(*order, *unused)})")


def _clause(view: str) -> str:
    return f". If its axes are in another order, pass {view}, which is a view and copies nothing"
