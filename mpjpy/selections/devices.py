"""Arrays in a device's memory, and the interface through which a platform copies them.

Such an array has no address on the host, so nothing here can hand one to a CPU kernel.
"""

import dataclasses
import functools
import importlib
import math
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

_PLATFORMS = dict.fromkeys(("pyopencl", "mpjpy.device.opencl"), "mpjpy.device.opencl.arrays")
"""By the package that defines an array's class, the module whose `adopt` takes it."""


class DeviceMemory(Protocol):
    """One allocation. Both copies follow the work queued for it, and end before they return."""

    def gather(self, selection: "DeviceArray", packed: NDArray[Any]) -> None:
        """Fill `packed`, which is C-contiguous and has the selection's shape and dtype."""

    def scatter(self, selection: "DeviceArray", packed: NDArray[Any]) -> None:
        """The reverse. It writes no padding between a record's fields."""


@dataclasses.dataclass(frozen=True, eq=False)
class DeviceArray:
    """A strided view of `memory`. On `axis`, unless that is -1, it has only `indexes`."""

    memory: DeviceMemory
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    axis: int = -1
    indexes: NDArray[np.intp] | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, box: slice | tuple[slice, ...]) -> "DeviceArray":
        """Slice the leading axes of a view that has no indexes."""
        shape, strides, offset = list(self.shape), list(self.strides), self.offset
        for axis, span in enumerate(box if isinstance(box, tuple) else (box,)):
            taken = range(shape[axis])[span]
            offset += taken.start * strides[axis]
            shape[axis], strides[axis] = len(taken), taken.step * strides[axis]
        return DeviceArray(self.memory, self.dtype, tuple(shape), tuple(strides), offset)

    def indexed(self, indexes: NDArray[np.intp], axis: int) -> "DeviceArray":
        """Select checked positions of one axis."""
        shape = (*self.shape[:axis], len(indexes), *self.shape[axis + 1 :])
        return dataclasses.replace(self, shape=shape, axis=axis, indexes=indexes)

    def download(self) -> NDArray[Any]:
        """Return the elements in a new NumPy array."""
        packed = np.empty(self.shape, self.dtype)
        if packed.nbytes:
            self.memory.gather(self, packed)
        return packed

    def upload(self, values: NDArray[Any]) -> None:
        """Store `values`, of this shape and dtype. No index may occur twice."""
        if values.nbytes:
            self.memory.scatter(self, np.asarray(values, order="C"))


def device_array(value: Any, where: str) -> DeviceArray | None:
    """Return a view of `value` if it lies on a device that mpjpy can reach, or else None."""
    if type(value) is DeviceArray:
        return value
    platform = _platform_of(type(value))  # type: ignore[arg-type]
    return importlib.import_module(platform).adopt(value, where) if platform else None


@functools.lru_cache(maxsize=256)
def _platform_of(cls: type) -> str | None:
    modules = [f"{base.__module__}." for base in cls.__mro__]
    for package, platform in _PLATFORMS.items():
        if any(module.startswith(f"{package}.") for module in modules):
            return platform
    return None
