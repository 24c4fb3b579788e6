"""Generates the call of from_numba.pxi's function. It goes by a symbol, so it can be cached."""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, errors
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from mpjpy.compiled._entries import METHODS, ArgumentKind, numba_entry

_SYMBOL = "mpjpy_call_from_numba"
_WORD, _POINTER = ir.IntType(64), cgutils.voidptr_t
_NULL = _POINTER(None)
_ARGUMENT = ir.LiteralStructType([_WORD] * 3 + [_POINTER] * 3)
_NUMBERS = types.Boolean, types.Integer, types.Float, types.Complex

binding.add_symbol(_SYMBOL, numba_entry())


def caller(method: str) -> Callable[..., Any]:
    """Return the intrinsic `call(target, arguments, results)` for a method.

    An argument is an array, a number, a string or None. What the method returns is
    copied into those `results` that are arrays, and replaces those that are numbers.
    """

    def call(_: Any, target: Any, arguments: Any, results: Any) -> Any:
        kinds = [types.unliteral(each) for each in (*arguments, *results)]
        for kind in kinds:
            element = kind.dtype if isinstance(kind, types.Array) else kind
            if not (kind in (types.none, types.unicode_type) or isinstance(element, _NUMBERS)):
                raise errors.TypingError(f"{method} takes arrays and numbers here, not {kind}")
        given = types.Tuple(kinds[: len(arguments)]), types.Tuple(kinds[len(arguments) :])
        return given[1](target, *given), generate

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        target, arguments, results = signature.args
        kinds = [*arguments, *results]
        items = [item for each in values[1:] for item in cgutils.unpack_tuple(builder, each)]
        table = cgutils.alloca_once(builder, _ARGUMENT, size=len(items))
        slots = []
        for index, (kind, item) in enumerate(zip(kinds, items, strict=True)):
            fields = _described(context, builder, kind, item)
            slots.append(fields[3])
            row = cgutils.gep(builder, table, index)
            for position, field in enumerate(fields):
                stored = field if position < 3 else builder.bitcast(field, _POINTER)
                builder.store(stored, cgutils.gep(builder, row, 0, position))
        words = [_WORD(n) for n in (list(METHODS).index(method), len(arguments), len(results))]
        prototype = ir.FunctionType(ir.IntType(32), [_POINTER, *[_WORD] * 3, _POINTER])
        function = cgutils.get_or_insert_function(builder.module, prototype, _SYMBOL)
        owner = cgutils.create_struct_proxy(target)(context, builder, values[0]).object
        status = builder.call(function, [owner, *words, builder.bitcast(table, _POINTER)])
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
            # The request of a call that was cut short may still fill its arrays, so they must stay.
            context.nrt.incref(builder, arguments, values[1])
            context.call_conv.return_exc(builder)
        returned = [
            item if isinstance(kind, types.Array) else context.unpack_value(builder, kind, slot)
            for kind, item, slot in list(zip(kinds, items, slots, strict=True))[len(arguments) :]
        ]
        context.nrt.incref(builder, results, values[2])
        return context.make_tuple(builder, results, returned)

    call.__name__ = call.__qualname__ = f"call_{method}"
    return intrinsic(call)  # type: ignore[no-any-return]


def _described(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    """Return the members of an Argument: three numbers, and three pointers."""
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        extents = [
            cgutils.alloca_once_value(builder, each) for each in (array.shape, array.strides)
        ]
        mode = ArgumentKind.ARRAY if kind.mutable else ArgumentKind.READ_ONLY_ARRAY
        return [*map(_WORD, (int(mode), as_dtype(kind.dtype).num, kind.ndim)), array.data, *extents]
    if kind == types.unicode_type:
        text = cgutils.create_struct_proxy(kind)(context, builder, value)
        sizes = builder.zext(text.kind, _WORD), builder.zext(text.length, _WORD)
        return [_WORD(int(ArgumentKind.TEXT)), *sizes, text.data, _NULL, _NULL]
    if kind == types.none:
        return [*map(_WORD, (int(ArgumentKind.NONE), 0, 0)), _NULL, _NULL, _NULL]
    slot = cgutils.alloca_once_value(builder, context.get_value_as_data(builder, kind, value))
    return [*map(_WORD, (int(ArgumentKind.NUMBER), as_dtype(kind).num, 0)), slot, _NULL, _NULL]
