"""Cuts a length into parts as `np.array_split` does. The warm calls use `share_start` instead."""


def even_edge(length: int, parts: int, part: int) -> int:
    """Return where that part starts."""
    return part * (length // parts) + min(part, length % parts)


def even_edges(length: int, parts: int) -> tuple[int, ...]:
    """Return where each part starts, and then `length`."""
    return tuple([even_edge(length, parts, part) for part in range(parts + 1)])
