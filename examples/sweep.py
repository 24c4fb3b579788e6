"""A parameter sweep in which a failed run is a result like any other.

Run it with `mpiexec -n 4 python examples/sweep.py`.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

import mpjpy


@mpjpy.register
@dataclass(frozen=True)
class Setting:
    damping: float
    time_step: float


@mpjpy.register
@dataclass
class Outcome:
    amplitude: float
    path: np.ndarray


@mpjpy.register
class DivergedError(ArithmeticError):
    """The time step is too long for the spring."""


SETTINGS = [Setting(*pair) for pair in itertools.product((-1, 0.1, 0.5, 2), (0.01, 0.1, 3))]


def simulate(setting: Setting) -> Outcome:
    """Let a damped spring swing for 30 seconds."""
    if setting.damping < 0:
        raise ValueError(f"damping must not be negative, but is {setting.damping}")
    position, velocity, path = 1.0, 0.0, []
    for step in range(round(30 / setting.time_step)):
        velocity -= setting.time_step * (position + setting.damping * velocity)
        position += setting.time_step * velocity
        path.append(position)
        if abs(position) > 10:
            raise DivergedError(f"the spring broke at step {step}")
    return Outcome(math.hypot(position, velocity), np.array(path))


def attempt(setting: Setting) -> Outcome | Exception:
    try:
        return simulate(setting)
    except (ValueError, DivergedError) as error:
        return error


def sweep(comm: mpjpy.Comm, settings: list[Setting]) -> dict[Setting, Outcome | Exception]:
    """Return every result on rank 0, which hands the next setting to whichever rank is free."""
    if comm.size == 1:
        return {setting: attempt(setting) for setting in settings}
    results: dict[Setting, Outcome | Exception] = {}
    if comm.rank == 0:
        status = mpjpy.Status()
        for setting in [*settings, *[None] * (comm.size - 1)]:
            results |= comm.recv(status=status)
            assert status.source is not None
            comm.send(setting, status.source)
    else:
        comm.send({}, 0)
        while (setting := comm.recv(0)) is not None:
            comm.send({setting: attempt(setting)}, 0)
    return results


def main(comm: mpjpy.Comm) -> None:
    results = sweep(comm, SETTINGS)
    for setting in SETTINGS if comm.rank == 0 else ():
        result = results[setting]
        print(setting, f"{result.amplitude:.3e}" if isinstance(result, Outcome) else repr(result))


if __name__ == "__main__":
    main(mpjpy.world())
