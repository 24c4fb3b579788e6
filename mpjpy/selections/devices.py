"""Arrays in a device's memory, and the interface through which a platform copies them.

Such an array has no address on the host, so nothing here can hand one to a CPU kernel.
"""

import dataclasses
import functools
import importlib
import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.memory.foreign_memory import is_off_host

_PLATFORMS = dict.fromkeys(
    ("pyopencl", "mpjpy.device.opencl"), "mpjpy.device.opencl.pyopencl_arrays"
)
"""By the package that defines an array's class, the module whose `adopt` takes it."""
_STANDARD = "mpjpy.device.array_api"
"""The module whose `adopt` takes any other array that DLPack places on a device."""


class DeviceMemory(ABC):
    """An allocation on a device. Its copies wait for the work queued on it, and are blocking."""

    compares_to_int8 = False
    """Whether its library's masks are int8."""

    @abstractmethod
    def gather(self, selection: "DeviceArray") -> NDArray[Any]:
        """Return a copy on the host of a selection that is not empty."""

    @abstractmethod
    def scatter(self, selection: "DeviceArray", packed: NDArray[Any]) -> None:
        """Store the C-contiguous `packed`. It writes no padding between a record's fields."""

    def check_writable(self, where: str) -> None:  # noqa: B027
        """Raise if `scatter` cannot work."""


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
        if not self.nbytes:
            return np.empty(self.shape, self.dtype)
        return np.require(self.memory.gather(self), requirements=["C", "W"])

    def upload(self, values: NDArray[Any]) -> None:
        """Store `values`, of this shape and dtype. No index may occur twice."""
        if values.nbytes:
            self.memory.scatter(self, np.asarray(values, order="C"))


def device_array(value: Any, where: str) -> DeviceArray | None:
    """Return a view of `value` if it lies on a device that mpjpy can reach, or else None."""
    if type(value) is DeviceArray:
        return value
    platform = _platform_of(type(value))  # type: ignore[arg-type]
    if platform is None or (platform == _STANDARD and not is_off_host(value)):
        return None
    array: DeviceArray | None = importlib.import_module(platform).adopt(value, where)
    return array


@functools.lru_cache(maxsize=256)
def _platform_of(cls: type) -> str | None:
    modules = [f"{base.__module__}." for base in cls.__mro__]
    for package, platform in _PLATFORMS.items():
        if any(module.startswith(f"{package}.") for module in modules):
            return platform
    exports = hasattr(cls, "__dlpack__") and hasattr(cls, "__dlpack_device__")
    return _STANDARD if exports and not issubclass(cls, np.ndarray) else None
