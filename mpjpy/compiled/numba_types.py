"""Teaches numba the types Comm, Grid and Exchange. A value of each is a reference to the object."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_constant
from numba.extending import (
    NativeValue,
    box,
    make_attribute_wrapper,
    models,
    register_model,
    unbox,
)

import mpjpy


class ObjectType(types.Type):
    """The base of the three. Its name has the release, so a new release compiles again."""

    def __init__(self) -> None:
        super().__init__(f"mpjpy.{type(self).__name__.removesuffix('Type')}[{mpjpy.__version__}]")


class CommType(ObjectType):
    """numba's type of a Comm."""


class GridType(ObjectType):
    """numba's type of a Grid."""


class ExchangeType(ObjectType):
    """numba's type of an Exchange."""


class ObjectModel(models.StructModel):
    """The `owner` counts the references to the `object`. Only a Comm has a `rank` and a `size`."""

    def __init__(self, manager: Any, kind: ObjectType) -> None:
        owner, address = types.MemInfoPointer(types.voidptr), types.voidptr
        members = [
            ("owner", owner),
            ("object", address),
            ("rank", types.int64),
            ("size", types.int64),
        ]
        super().__init__(manager, kind, members)


def _unbox(kind: ObjectType, given: Any, c: Any) -> Any:
    value = cgutils.create_struct_proxy(kind)(c.context, c.builder)
    value.owner, value.object = c.pyapi.nrt_meminfo_new_from_pyobject(given, given), given
    for name in ("rank", "size") if isinstance(kind, CommType) else ():
        number = c.pyapi.object_getattr_string(given, name)
        setattr(value, name, c.pyapi.long_as_longlong(number))
        c.pyapi.decref(number)
    return NativeValue(value._getvalue())


def _box(kind: ObjectType, value: Any, c: Any) -> Any:
    found = cgutils.create_struct_proxy(kind)(c.context, c.builder, value).object
    c.pyapi.incref(found)
    c.context.nrt.decref(c.builder, kind, value)
    return found


_frozen: list[object] = []
"""The globals that compiled code refers to."""


def _constant(context: Any, builder: Any, kind: ObjectType, given: Any) -> Any:
    _frozen.append(given)
    value = cgutils.create_struct_proxy(kind)(context, builder)
    value.object = context.add_dynamic_addr(builder, id(given), info=str(kind))
    for name in ("rank", "size") if isinstance(kind, CommType) else ():
        setattr(value, name, context.get_constant(types.int64, getattr(given, name)))
    return value._getvalue()


for _kind in CommType, GridType, ExchangeType:
    register_model(_kind)(ObjectModel)
    unbox(_kind)(_unbox)
    box(_kind)(_box)
    lower_constant(_kind)(_constant)
for _name in "rank", "size":
    make_attribute_wrapper(CommType, _name, _name)
