"""Draws a trace's timeline and its matrix of bytes. Needs the `plot` extra."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.app.outputs import Writer
from mpjpy.diagnostics.tracing import Profile, TracedCall

_COLUMNS, _MOST_ROWS = 1000, 512
_COLORS = {
    "outside the calls": (0.88, 0.89, 0.91),
    "waiting for a late peer": (0.91, 0.53, 0.16),
    "moving data": (0.12, 0.44, 0.82),
}


def _share_in(edges: NDArray[Any], starts: NDArray[Any], seconds: NDArray[Any]) -> NDArray[Any]:
    """Return the share of each column that lies in those stretches."""
    times = np.concatenate([starts, starts + seconds])
    order = times.argsort(kind="stable")
    depth = np.repeat([1, -1], len(starts))[order].cumsum()
    covered = np.append(0, (np.diff(times[order]) * (depth[:-1] > 0)).cumsum())
    shares: NDArray[Any] = np.diff(np.interp(edges, times[order], covered)) / np.diff(edges)
    return shares


def span_of(profile: Profile, slices: Sequence[TracedCall]) -> tuple[float, float]:
    """Return the first and last time between which the trace has all calls of all ranks."""
    starts: dict[int, float] = {}
    for call in slices:
        starts[call.rank] = min(call.start, starts.get(call.rank, call.start))
    cut = [r.rank for r in profile.ranks if r.kept < sum(line.calls for line in r.lines)]
    first = max((starts.get(rank, 0) for rank in cut), default=0)
    return first, max([first + 1e-6, *(call.start + call.seconds for call in slices)])


def _timeline(
    profile: Profile, slices: Sequence[TracedCall], edges: NDArray[Any], group: int
) -> NDArray[Any]:
    """Return pixels that mix the colours by their shares, so that no short call is lost."""
    rows = [(call.rank, call.start, call.seconds, call.waiting) for call in slices]
    rank, start, seconds, waiting = np.array(rows, float).reshape(-1, 4).T
    shares = np.zeros((-(-profile.size // group), _COLUMNS, 3))
    for each in np.unique(rank):
        own = rank == each
        inside, late = (_share_in(edges, start[own], n[own]) for n in (seconds, waiting))
        shares[int(each) // group, :, 1:] += np.stack([late, inside - late], axis=1) / group
    shares[..., 0] = 1 - shares.sum(axis=2)
    pixels: NDArray[Any] = (shares @ np.array(list(_COLORS.values()))).clip(0, 1)
    return pixels


def picture(
    profile: Profile, slices: Sequence[TracedCall], span: tuple[float, float], path: Path
) -> Writer:
    """Return what writes the picture in the format of that name."""
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch
    from matplotlib.ticker import EngFormatter, MaxNLocator

    # In a large job, each row of pixels stands for a group of ranks.
    group = -(-profile.size // _MOST_ROWS)
    edges = np.linspace(*span, _COLUMNS + 1)
    pixels = _timeline(profile, slices, edges, group)
    matrix, ranks = np.zeros((len(pixels),) * 2), (len(pixels) * group - 0.5, -0.5)
    for rank in profile.ranks:
        for peer, count in rank.sent_to:
            matrix[rank.rank // group, peer // group] += count
    figure = Figure(figsize=(13, 4.6), layout="constrained")
    timeline, traffic = figure.subplots(1, 2, width_ratios=[2, 1])
    timeline.imshow(
        pixels, aspect="auto", interpolation="nearest", extent=(*edges[[0, -1]], *ranks)
    )
    timeline.set(title="Timeline" + " of a part of the run" * bool(edges[0]))
    timeline.set(xlabel="seconds", ylabel="rank")
    if profile.size <= 32:
        timeline.hlines(np.arange(profile.size - 1) + 0.5, *edges[[0, -1]], "white", linewidth=2)
    patches = [Patch(color=color, label=label) for label, color in _COLORS.items()]
    figure.legend(handles=patches, loc="outside lower left", ncols=3, frameon=False)
    image = traffic.imshow(
        matrix,
        "Blues",
        vmin=0,
        vmax=max(matrix.max(), 1),
        interpolation="nearest",
        extent=(*ranks[::-1], *ranks),
    )
    traffic.set(title="Bytes sent in the whole run", xlabel="to rank", ylabel="from rank")
    figure.colorbar(image, format=EngFormatter("B"), shrink=0.8)
    for axis in timeline.yaxis, traffic.xaxis, traffic.yaxis:
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return lambda file: figure.savefig(file, format=path.suffix[1:].lower(), dpi=100)
