# Each rank sends a parcel to each. Small ones take log P hops, as in Bruck's algorithm.


cdef object alltoall(Call call, object parts, object _, object __, object out):
    prepared = prepare(out)
    cdef Post post = post_to_each(call, one_each(parts, call.size), -1, out)
    post.go_round(call, True)
    return listed(call, post, out, prepared)


cdef object redistribute(Call call, object array, object split_axis, object concat_axis, object out):
    call.form = selection_of(array, "array")
    call.split_axis = checked_axis(split_axis, call.form, "split_axis")
    call.axis = checked_axis(concat_axis, call.form, "concat_axis")
    if call.split_axis == call.axis:
        raise ValueError(f"split_axis and concat_axis must differ, but both are {call.axis}")
    check_joined_out(out)
    cdef Post post = post_to_each(call, call.form, call.split_axis, out)
    post.go_round(call, True)
    return joined(call, post, call.axis, out)
