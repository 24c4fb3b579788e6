"""The memory behind structs: who frees it, and how C and NumPy reach it."""

from typing import Any, NoReturn, Self

from numpy.typing import NDArray

from mpjpy.errors import WrongStateError
from mpjpy.memory import pointer_members
from mpjpy.memory._access import StructBase
from mpjpy.memory.pointer import Pointer


class StructStorage(StructBase):
    """The base class of a struct and of an array of structs: a place in memory, maybe owned."""

    __slots__ = ()

    def _records(self) -> NDArray[Any]:
        raise NotImplementedError

    def _item_ctype(self) -> Any:
        raise NotImplementedError

    @property
    def pointer(self) -> Pointer:
        """A pointer to these structs, for C calls. A struct also passes into ctypes as it is."""
        records = self._records()
        if not records.flags.c_contiguous:
            raise ValueError("a pointer needs contiguous structs, but this slice has a step")
        pointer = self._memory._derived(self.address)
        pointer._retype(records.dtype)
        pointer.capacity = records.size
        return pointer

    def free(self) -> None:
        """Release what `malloc` or `calloc` gave. Later use raises; NumPy views stay valid."""
        self.__enter__().__exit__()

    def __enter__(self) -> Self:
        self._memory._live()
        if not self._owns:
            raise WrongStateError(
                "only the result of malloc or calloc without a stack can be freed; this memory is "
                "borrowed, or is released by the collector or with its frame"
            )
        return self

    def __exit__(self, *exception: object) -> None:
        self._memory.__exit__()

    @property
    def _as_parameter_(self) -> Any:
        return self.pointer._as_parameter_

    @property
    def __array_interface__(self) -> dict[str, Any]:
        records = self._records()
        return {
            "version": 3,
            "shape": records.shape,
            "strides": records.strides,
            "typestr": f"|V{records.itemsize}",
            "descr": records.dtype,
            "data": self._memory._bytes(0, None),
            "offset": self._offset,
        }

    def __reduce__(self) -> NoReturn:
        raise TypeError("structs cannot be pickled or copied like that; use set or mpjpy.dumps")


def contents(structs: StructStorage) -> tuple[Any, NDArray[Any], pointer_members.Held]:
    """Return the ctypes type of one struct, the records, and what their pointers keep alive."""
    return structs._item_ctype(), structs._records(), structs._held
