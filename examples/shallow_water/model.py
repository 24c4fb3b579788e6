"""Shallow water in a channel, with floats that drift on it. Nothing here communicates.

The channel has walls at its first and last row, and is periodic along the rows. A cell is one unit
wide, and holds the depth and the momentum along each axis. A block is a rank's part of the cells,
with one cell of halo all round.
"""

import argparse
from pathlib import Path

import numpy as np

DEPTH, ACROSS, ALONG = 0, 1, 2
GRAVITY, COURANT, CURRENT = 9.81, 0.4, 1.5
FLOAT = np.dtype([("id", "i4"), ("position", "f8", 2), ("distance", "f4")], align=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="A wave in a channel, and floats that ride it.")
    parser.add_argument("--shape", type=int, nargs=2, default=[100, 100], metavar=("ROWS", "COLS"))
    parser.add_argument("--floats", type=int, default=1000)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--report-every", type=int, default=50, metavar="STEPS")
    parser.add_argument("--output", type=Path, metavar="FILE.npz")
    return parser.parse_args()


def initial_state(shape: tuple[int, int], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells of a steady current with a hump of water in it, and scattered floats."""
    y, x = np.indices(shape) + 0.5
    water = np.zeros((*shape, 3))
    water[..., DEPTH] = 1 + np.exp(-40 * ((y / shape[0] - 0.3) ** 2 + (x / shape[1] - 0.4) ** 2))
    water[..., ALONG] = CURRENT * water[..., DEPTH]
    floats = np.zeros(count, FLOAT)
    floats["id"] = np.arange(count)
    floats["position"] = np.random.default_rng(0).uniform(0, shape, (count, 2))
    return water, floats


def reflect(block: np.ndarray, first_wall: bool, last_wall: bool) -> None:
    """Fill the halo rows that lie behind a wall with a mirror image of the water."""
    mirror = np.array([1, -1, 1])
    if first_wall:
        block[0] = block[1] * mirror
    if last_wall:
        block[-1] = block[-2] * mirror


def wave_speed(cells: np.ndarray, momentum: int) -> np.ndarray:
    depth = cells[..., DEPTH]
    speed: np.ndarray = abs(cells[..., momentum]) / depth + np.sqrt(GRAVITY * depth)
    return speed


def fastest_wave(cells: np.ndarray) -> float:
    return float(max(wave_speed(cells, ACROSS).max(), wave_speed(cells, ALONG).max()))


def face_fluxes(cells: np.ndarray, momentum: int) -> np.ndarray:
    """Return Rusanov's flux through each face between two neighbours on the first axis."""
    depth = cells[..., DEPTH]
    flux = cells * (cells[..., momentum] / depth)[..., None]
    flux[..., momentum] += GRAVITY / 2 * depth**2
    speed = wave_speed(cells, momentum)
    damping = np.maximum(speed[:-1], speed[1:])[..., None] * np.diff(cells, axis=0)
    through_faces: np.ndarray = (flux[:-1] + flux[1:] - damping) / 2
    return through_faces


def advance(block: np.ndarray, time_step: float) -> None:
    """Advance the cells of a block whose halo is filled."""
    across = np.diff(face_fluxes(block[:, 1:-1], ACROSS), axis=0)
    along = np.diff(face_fluxes(block[1:-1].swapaxes(0, 1), ALONG), axis=0).swapaxes(0, 1)
    block[1:-1, 1:-1] -= time_step * (across + along)


def drift(
    floats: np.ndarray,
    block: np.ndarray,
    origin: tuple[int, int],
    shape: tuple[int, int],
    time_step: float,
) -> None:
    """Move the floats of the block at `origin`. Interpolating reads the corners of its halo too."""
    whole, fraction = np.divmod(floats["position"] + 0.5, 1)
    rows, columns = (whole.astype(int) - origin).T
    weights = 1 - fraction, fraction
    velocity = np.zeros((len(floats), 2))
    for down, right in np.ndindex(2, 2):
        cells = block[rows + down, columns + right]
        weight = weights[down][:, 0] * weights[right][:, 1] / cells[:, DEPTH]
        velocity += weight[:, None] * cells[:, ACROSS:]
    floats["position"] += time_step * velocity
    floats["position"][:, 1] %= shape[1]
    floats["distance"] += time_step * np.sqrt((velocity**2).sum(axis=1))


def block_edges(length: int, blocks: int) -> np.ndarray:
    """Return where each block of an axis starts, and then the axis's length."""
    return np.cumsum([0, *map(len, np.array_split(np.arange(length), blocks))])


def owners(floats: np.ndarray, edges: list[np.ndarray]) -> np.ndarray:
    """Return the rank whose block holds each float."""
    coords = [
        np.searchsorted(edges[axis][1:-1], floats["position"][:, axis], "right") for axis in (0, 1)
    ]
    return np.asarray(np.ravel_multi_index(coords, [len(cuts) - 1 for cuts in edges]))


def volume_and_energy(cells: np.ndarray) -> np.ndarray:
    depth = cells[..., DEPTH]
    energy = (cells[..., ACROSS:] ** 2).sum(axis=-1) / depth + GRAVITY * depth**2
    return np.array([depth.sum(), energy.sum() / 2])


def print_report(time: float, totals: np.ndarray, crest: float, rank: int) -> None:
    volume, energy = totals
    print(f"time {time:7.3f}  volume {volume:.3f}  energy {energy:.3f}", end="  ")
    print(f"crest {crest:.5f} on rank {rank}")


def save(path: Path, water: np.ndarray, floats: np.ndarray) -> None:
    np.savez(path, water=water, floats=floats[np.argsort(floats["id"])])
