"""Particles drift in a periodic unit square, and migrate to the rank whose strip they enter.

Run it with `mpiexec -n 4 python examples/particles.py`.
"""

import numpy as np

import mpjpy

PARTICLE = np.dtype([("id", "i8"), ("position", "f8", 2), ("velocity", "f8", 2)])
STEPS, TIME_STEP = 10, 0.05


def migrate(comm: mpjpy.Comm, particles: np.ndarray) -> np.ndarray:
    """Hand each particle to the owner of its strip, and return those in this rank's."""
    owners = (particles["position"][:, 0] * comm.size).astype(int) % comm.size
    # Indexed packs the chosen records straight into the message; no rank needs a count.
    leaving = [mpjpy.Indexed(particles, owners == rank) for rank in range(comm.size)]
    return np.concatenate(comm.alltoall(leaving))


def simulate(comm: mpjpy.Comm, particles: np.ndarray) -> np.ndarray:
    """Advance particles that start on any rank, and return those that end in this rank's strip."""
    for _ in range(STEPS):
        particles["position"] += TIME_STEP * particles["velocity"]
        particles["position"] %= 1.0
        particles = migrate(comm, particles)
    return particles


def cloud(count: int = 1000) -> np.ndarray:
    """Return particles that start in one corner and spread out."""
    random = np.random.default_rng(0)
    particles = np.empty(count, PARTICLE)
    particles["id"] = np.arange(count)
    particles["position"] = random.uniform(0, 0.1, (count, 2))
    particles["velocity"] = random.normal(0, 0.4, (count, 2))
    return particles


def main(comm: mpjpy.Comm) -> None:
    particles = simulate(comm, comm.scatter(cloud() if comm.rank == 0 else None, axis=0))
    counts = comm.gather(len(particles))
    if comm.rank == 0:
        print("particles in each strip:", *counts)


if __name__ == "__main__":
    main(mpjpy.world())
