# Each rank sends a parcel to each. Small ones take log P hops, as in Bruck's algorithm.


cdef object alltoall(Call call, object parts, object _, object __, object out):
    prepared = prepare(out)
    cdef Post post = post_to_each(call, one_each(parts, call.size), out)
    agree(call, (), post)
    return listed(call, post, out, prepared)


cdef object redistribute(Call call, object array, object split_axis, object concat_axis, object out):
    source = selection_of(array, "array")
    cdef tuple shape = source.shape
    cdef int split = checked_axis(split_axis, shape, "split_axis")
    cdef int concat = checked_axis(concat_axis, shape, "concat_axis")
    if split == concat:
        raise ValueError(f"split_axis and concat_axis must differ, but both are {split}")
    check_joined_out(out)
    cdef Post post = post_to_each(call, cut(source, split, shares(shape[split], call.size)), out)
    common = joinable(source.dtype), with_length(shape, concat, "n")
    agree(call, ("split_axis=", split, "concat_axis=", concat) + common, post)
    return joined(call, post, concat, out)
