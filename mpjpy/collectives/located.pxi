# The ops "minloc" and "maxloc" on arrays, which reduce pairs of a value and its rank.
#
# located.c has loops for the usual dtypes. Where `loops` is NULL, as for times, NumPy does the work.
#
# Uses: views.pxi, operators.pxi

cdef extern from "mpjpy/collectives/located.h":
    ctypedef struct LocatedLoops "mpj_located_loops":
        void (*pair_up)(char* pairs, const char* values, int32_t rank, size_t count) noexcept
        void (*take_apart)(char* values, char* ranks, const char* pairs, size_t count) noexcept
        void (*pick_winners)(Op op, char* target, const char* one, const char* other, size_t count) noexcept
    const LocatedLoops* located_loops_for "mpj_located_loops_for" (Type type)

cdef cnp.dtype RANK_DTYPE = np.dtype("i4")


@lru_cache(32)
def pair_dtype(dtype):
    return np.dtype([("value", dtype), ("rank", RANK_DTYPE)])


cdef cnp.ndarray paired(const LocatedLoops* loops, cnp.ndarray values, int rank):
    cdef cnp.dtype dtype = pair_dtype(dtype_of(values))
    cdef Block block = arena.take(cnp.PyArray_SIZE(values) * dtype.itemsize + 1)
    cdef cnp.ndarray pairs = array_over(
        block, block.data, dtype, values.ndim, values.shape, NULL, cnp.NPY_ARRAY_WRITEABLE
    )
    if loops:
        loops.pair_up(pairs.data, values.data, rank, cnp.PyArray_SIZE(values))
    else:
        pairs["value"], pairs["rank"] = values, rank
    return pairs


cdef tuple values_and_ranks(const LocatedLoops* loops, cnp.ndarray pairs, cnp.dtype dtype):
    """`dtype` is that of the values in `pairs`."""
    if not loops:
        return pairs["value"].copy(), pairs["rank"].copy()
    cdef cnp.ndarray values = array_over(None, NULL, dtype, pairs.ndim, pairs.shape, NULL, 0)
    cdef cnp.ndarray ranks = array_over(None, NULL, RANK_DTYPE, pairs.ndim, pairs.shape, NULL, 0)
    loops.take_apart(values.data, ranks.data, pairs.data, cnp.PyArray_SIZE(pairs))
    return values, ranks


cdef int pick_winners(
    const LocatedLoops* loops, Operator op, cnp.ndarray target, cnp.ndarray one, cnp.ndarray other
) except -1:
    if loops:
        loops.pick_winners(op.code, target.data, one.data, other.data, cnp.PyArray_SIZE(target))
        return 0
    in_order = one["rank"] < other["rank"]
    lower, higher = np.where(in_order, one, other), np.where(in_order, other, one)
    ours, theirs = lower["value"], higher["value"]
    beats = op.on_numbers(theirs, ours) | (theirs != theirs) & (ours == ours)
    return cnp.PyArray_CopyInto(target, cnp.PyArray_Where(beats, higher, lower))
