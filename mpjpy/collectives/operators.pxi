# The ops of reductions, under all the names that they have, and the types of numbers that they take.
#
# Uses: forms.pxi

cdef const char* KINDS = "bifc"
cdef tuple CLASSES = (bool, int, float, complex)
cdef list DTYPES = [None, *map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split())]
cdef enum:
    PYTHON = 0
    BOOLEAN = 1
    INT64 = 5
    FLOAT16 = 10
    FLOAT32 = 11
    FLOAT64 = 12
    COMPLEX64 = 13
    COMPLEX128 = 14

cdef dict NUMBERS = {np.dtype(code).type: DTYPES.index(code) for code in "?bBhHiIlLqQefdFD"}
NUMBERS.update(dict.fromkeys(CLASSES, PYTHON))
cdef list RANGES = [None, (0, 1)] + [(np.iinfo(d).min, np.iinfo(d).max) for d in DTYPES[2:FLOAT16]]
cdef list LARGEST = [65504.0, FLT_MAX, DBL_MAX, FLT_MAX, DBL_MAX]  # np.finfo warns under flush-to-zero


@cython.final
@cython.internal
cdef class Operator:
    """`kinds` are those of the dtypes that it takes. A `function` is the user's.

    A `logical` op works on whether values are 0, and a `located` one gives the winning ranks too. An
    op that `is_exact` raises for integers that leave their dtype. If it `has_loop`, `code` is that.
    One that `averages` divides the sum. If it `takes_payloads`, it does not go leaf by leaf.
    """

    cdef str name
    cdef bytes kinds
    cdef Op code
    cdef bint has_loop, logical, located, is_exact, averages, takes_payloads, is_mpi4pys
    cdef object ufunc, on_numbers, function


cdef inline bint takes(Operator op, char kind) noexcept:
    return kind and strchr(op.kinds, kind) != NULL


cdef Operator define(str name, Op code, str kinds, ufunc, on_numbers):
    cdef Operator op = Operator.__new__(Operator)
    op.name, op.code, op.ufunc, op.on_numbers = name, code, ufunc, on_numbers
    op.has_loop, op.is_exact = True, name in ("sum", "prod")
    op.logical, op.located = name in ("land", "lor", "lxor"), name in ("minloc", "maxloc")
    op.averages = name == "mean"
    op.kinds = b"biufc" if op.logical or op.averages else kinds.encode()
    op.function = ufunc if name == ufunc.__name__ else None
    return op


cdef dict NAMED = {}, UFUNCS = {}
for _names, _code, _kinds, _ufunc, _on_numbers in [
    ("sum mean add", SUM, "biufcm", np.add, operator.add),
    ("prod multiply", PROD, "biufc", np.multiply, operator.mul),
    ("min minloc minimum", MIN, "biufmM", np.minimum, operator.lt),
    ("max maxloc maximum", MAX, "biufmM", np.maximum, operator.gt),
    ("land band bitwise_and", AND, "biu", np.bitwise_and, operator.and_),
    ("lor bor bitwise_or", OR, "biu", np.bitwise_or, operator.or_),
    ("lxor bxor bitwise_xor", XOR, "biu", np.bitwise_xor, operator.xor),
]:
    UFUNCS[_ufunc] = define(_names.split()[-1], _code, _kinds, _ufunc, _on_numbers)
    for _name in _names.split()[:-1]:
        NAMED[_name] = define(_name, _code, _kinds, _ufunc, _on_numbers)

# On arrays of booleans, these ufuncs are the named ops.
cdef dict LOGICAL_UFUNCS = {np.logical_and: NAMED["land"], np.logical_or: NAMED["lor"]}
LOGICAL_UFUNCS[np.logical_xor] = NAMED["lxor"]


cdef Operator operator_for(op, given):
    cdef Operator found
    if isinstance(op, str):
        found = NAMED.get(op)
        if found is None:
            raise ValueError(f"op must be a function or one of {', '.join(NAMED)}; not {op!r}")
        return found
    if type(op) is np.ufunc:
        return UFUNCS.get(op) or users_operator(op)
    if is_mpi4pys_op(op):
        return mpi4pys_operator(op, given)
    if not callable(op):
        raise ValueError(f"op must be a name or a function of two payloads, not {op!r}")
    return users_operator(op)


cdef Operator users_operator(function):
    cdef Operator op = Operator.__new__(Operator)
    op.name, op.function = f"{getattr(function, '__name__', type(function).__name__)}()", function
    op.takes_payloads = type(function) is not np.ufunc
    return op


cdef tuple PREDEFINED = (*[name.upper() for name in NAMED if name != "mean"], "REPLACE", "NO_OP")


cdef bint is_mpi4pys_op(op) except -1:
    if id(op) in MPI4PYS_OPS:
        return True
    mpi = sys.modules.get("mpi4py.MPI")
    if not isinstance(op, getattr(mpi, "Op", ())):
        return False
    cdef Operator on_objects
    for name in PREDEFINED:
        on_objects = users_operator(getattr(mpi, name))
        on_objects.name, on_objects.is_mpi4pys = f"MPI.{name}", True
        MPI4PYS_OPS.setdefault(id(on_objects.function), (NAMED.get(name.lower()), on_objects))
    return True


cdef Operator mpi4pys_operator(op, given):
    cdef Operator on_numbers, on_objects
    on_numbers, on_objects = MPI4PYS_OPS.get(id(op)) or equal_predefined(op)
    if on_numbers is None or type(given) is tuple or type(given) is list:
        return on_objects
    if type(given) is cnp.ndarray or type(given) in NUMBERS or type(given) is dict:
        return on_numbers
    return on_objects if functions.is_one_object(given) else on_numbers


cdef tuple equal_predefined(op):
    for both in MPI4PYS_OPS.values():
        if op == (<Operator>both[1]).function:
            return both
    raise ValueError(
        "op is not one of MPI's predefined ops. An op from MPI.Op.Create works on MPI's buffers "
        "and datatypes; pass a function that returns the result, as in `op=lambda a, b: a + b`, "
        "or use that op in comm.mpi.Allreduce"
    )
