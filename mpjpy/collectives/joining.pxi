# Makes one result of a parcel from each rank: a list, or a concatenation.
#
# Parcels land in `out` directly only if all are known to fit, so a mismatch leaves it untouched.


cdef list headers_of(list parcels):
    """Return the header of each parcel's array, or None for one that is not a single array."""
    return [header_in((<Parcel>parcel).data, (<Parcel>parcel).size) for parcel in parcels]


cdef bint all_fit(list headers, outs) except -1:
    cdef Py_ssize_t i
    if type(outs) is not list and type(outs) is not tuple or len(outs) != len(headers):
        return False
    for i in range(len(headers)):
        if headers[i] is None or not fits(headers[i], outs[i]):
            return False
    return True


cdef object listed(Call call, Post post, out, prepared):
    """Return the list of what each rank sent; or `out`, if that is an array with a row for each."""
    cdef list parcels = post.by_source(call.size)
    if out is None:
        return unwrap(call, post, parcels, None)
    stacked = out if type(out) is cnp.ndarray else foreign.stacked(out)
    cdef bint is_array = type(stacked) is cnp.ndarray and (<cnp.ndarray>stacked).ndim
    items = rows_of(stacked) if is_array else out if stacked is None else stacked
    if stacked is not None:
        prepared = items if is_array else prepare(items)
    if all_fit(headers_of(parcels), prepared):
        values = unwrap(call, post, parcels, prepared)
    else:
        values = unwrap(call, post, parcels, None)
        if is_array and (<cnp.ndarray>stacked).ndim == 1:
            values = [np.asarray(one) if isinstance(one, np.ScalarType) else one for one in values]
        values = assign(values, items)
    if stacked is None:
        return values
    return foreign.stored(stacked, out) if stacked is not out else out


cdef object joined(Call call, Post post, int axis, out):
    """Return what each rank sent, as `np.concatenate` joins it."""
    cdef list parcels = post.by_source(call.size), headers = headers_of(parcels), lengths = []
    cdef ArrayHeader header, first = headers[0]
    cdef Py_ssize_t total = 0
    for header in headers:
        if header is None or first is None or (
            header.wire_type.description != first.wire_type.description
        ):  # texts of several widths, or structs with strings or data
            whole = np.concatenate(unwrap(call, post, parcels, None), axis)
            return deliver(whole.view(Records) if whole.dtype.hasobject else whole, out)
        lengths.append(header.extents[axis])
        total += header.extents[axis]
    target = out if out is None or type(out) is cnp.ndarray else foreign.host_target(out)
    if target is not None and has_length(target, first.ndim, axis, total):
        parts = cut(target, axis, lengths)
        parts = parts if type(target) is cnp.ndarray else prepare(parts)
        if all_fit(headers, parts):
            unwrap(call, post, parcels, parts)
            return out
    whole = np.empty(with_length(first.shape, axis, total), first.wire_type.dtype)
    unwrap(call, post, parcels, cut(whole, axis, lengths))
    return deliver(whole, out)


cdef inline bint has_length(target, int ndim, int axis, Py_ssize_t length) except -1:
    if type(target) is cnp.ndarray:
        return (<cnp.ndarray>target).ndim == ndim and (<cnp.ndarray>target).shape[axis] == length
    return len(target.shape) == ndim and target.shape[axis] == length


cdef object joinable(cnp.dtype dtype):
    """Return what the parts of a concatenation must share of their dtypes."""
    if dtype.kind == b"U" or dtype.kind == b"S":
        return "text" if dtype.kind == b"U" else "bytes"
    return dtype.names if dtype.hasobject else dtype


cdef int check_joined_out(out) except -1:
    if out is not None and prepare(out) is not out:
        foreign.host_target(out)
    return 0
