"""Cuts a length into parts as `np.array_split` does. The warm calls use `share_start` instead."""


def even_edges(length: int, parts: int) -> tuple[int, ...]:
    """Return where each part starts, and then `length`."""
    each, extra = divmod(length, parts)
    return tuple([part * each + min(part, extra) for part in range(parts + 1)])
