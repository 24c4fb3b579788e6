"""A 3-D FFT of an array that is spread over the ranks in slabs.

Run it with `mpiexec -n 4 python examples/fft.py`.
"""

import numpy as np

import mpjpy


def fftn(comm: mpjpy.Comm, slab: np.ndarray) -> np.ndarray:
    """Transform an array that is spread along axis 0. The result is spread along axis 1."""
    planes = np.fft.fft2(slab, axes=(1, 2))
    columns = comm.redistribute(planes, split_axis=1, concat_axis=0)
    return np.fft.fft(columns, axis=0)


def ifftn(comm: mpjpy.Comm, spectrum: np.ndarray) -> np.ndarray:
    """Undo `fftn`."""
    columns = np.fft.ifft(spectrum, axis=0)
    planes = comm.redistribute(columns, split_axis=0, concat_axis=1)
    return np.fft.ifft2(planes, axes=(1, 2))


def noisy_wave() -> np.ndarray:
    """Return a plane wave with wave numbers (2, 3, 4), under noise."""
    x, y, z = np.ogrid[:30, :25, :16]
    wave = np.exp(2j * np.pi * (2 * x / 30 + 3 * y / 25 + 4 * z / 16))
    return np.asarray(wave + np.random.default_rng(0).normal(size=wave.shape))


def main(comm: mpjpy.Comm) -> None:
    slab = comm.scatter(noisy_wave() if comm.rank == 0 else None, axis=0)
    spectrum = fftn(comm, slab)
    error = comm.reduce(abs(ifftn(comm, spectrum) - slab).max(initial=0), "max")
    amplitudes = comm.gather(abs(spectrum), axis=1)
    if comm.rank == 0:
        peak = np.unravel_index(amplitudes.argmax(), amplitudes.shape)
        print("strongest mode", *peak, f"has amplitude {amplitudes[peak]:.6f}")
        print(f"largest error after the inverse: {error:.1e}")


if __name__ == "__main__":
    main(mpjpy.world())
