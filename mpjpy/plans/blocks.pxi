# A grid's scatter and gather: the collectives of those names, on the blocks of a global array.
#
# Each first finds the arrays that it reads and writes. The rest depends only on the forms of those, so
# the collectives record it, and later calls skip the opener.
#
# Uses: arguments.pxi, plan_state.pxi

cdef str SCATTER = "Grid.scatter", GATHER = "Grid.gather"


@cython.final
@cython.internal
cdef class GridBlocks(Placement):
    """Where the blocks lie in a global array of `shape`, which may include the outer halo.

    own          indexes this rank's local array
    placed       an index into the global array for each rank. Only a root needs it
    has_copies   one of those has lists of indexes, and so gives no view
    last_result  the shape and dtype of the last new array of numbers that a scatter has returned
    """

    cdef str signature
    cdef tuple shape, local_shape, own, last_result
    cdef object place
    cdef list placed
    cdef bint has_copies

    cdef list views(self, array, int size):
        if self.placed is None:
            placed = [self.place(rank) for rank in range(size)]
            self.has_copies = any([type(index[0]) is not slice for index in placed])
            self.placed = placed
        return [array[index] for index in self.placed]


cdef GridBlocks blocks_of(Plan plan, str name, bint halo):
    cdef int kind = 2 * (name is GATHER) + halo
    if plan.blocks is None:
        plan.blocks = [None] * 4
    cdef GridBlocks blocks = plan.blocks[kind]
    if blocks is None:
        blocks = GridBlocks.__new__(GridBlocks)
        blocks.signature, blocks.shape, blocks.own, blocks.place = plan._blocks(name, halo)
        blocks.local_shape = plan.local_shape
        plan.blocks[kind] = blocks
    return blocks


cdef int refuse_call(Plan plan, str name, timeout, error) except -1:
    """Take part in the collective, so that the other ranks learn of a bad argument on this one."""
    return finish_call(begin(plan.comm.collectives, plan.comm.order, name, timeout), error)


cdef inline bint is_root(Plan plan, root) except -1:
    return checked_root(root, plan.context.size) == plan.context.rank


cdef cnp.ndarray source_of(value, tuple leading, str where):
    cdef cnp.dtype dtype
    if starts_with(value, leading):
        dtype = <cnp.dtype>cnp.PyArray_DESCR(value)
        if not has_metadata(dtype) and (cnp.PyArray_ISNUMBER(value) or not (<object>dtype).hasobject):
            return value
    return checked_source(value, leading, where)


cdef object scatter_grid(Plan plan, array, root, halo, out, timeout):
    """Only the root knows the dtype. So a rank expects that of `out`, or else that of the last call."""
    cdef GridBlocks blocks
    try:
        blocks, local = blocks_of(plan, SCATTER, halo), prepare(out)
        array = source_of(array, blocks.shape, "the root's array") if is_root(plan, root) else None
        if out is None and blocks.last_result is not None:
            local = np.zeros(blocks.last_result[0], blocks.last_result[1])
        elif not starts_with(local, blocks.local_shape):
            local = None
    except Exception as error:
        refuse_call(plan, SCATTER, timeout, error)
        raise
    local = run_call(
        plan.comm.collectives, plan.comm.order, SCATTER, timeout, open_scatter, array, root, blocks, local
    )
    if out is None or local is out:
        return local
    has_halo = local.shape != local[blocks.own].shape
    return deliver(with_halos_of(out, local, blocks.own) if has_halo else local, out)


cdef int open_scatter(Call call, array, root, placement, local) except -1:
    cdef GridBlocks blocks = placement
    cdef list views = None if array is None else blocks.views(array, call.size)
    call.root, call.more, call.data = checked_root(root, call.size), blocks.signature, [blocks, local]
    if blocks.has_copies:
        call.recording = None
    return scatter_views(call, views, None if local is None else local[blocks.own], place_share)


cdef object place_share(Call call):
    """Have this rank's block go where it was expected, or else into a new array."""
    cdef GridBlocks blocks = call.data[0]
    cdef ArrayHeader header = share_header(call)
    view = call.prepared
    if view is None or not header.suits(view_of(view)):
        form = blocks.local_shape + header.shape[len(blocks.shape):], header.wire_type.dtype
        call.data[1] = local = np.zeros(form[0], form[1])
        blocks.last_result = form if cnp.PyArray_ISNUMBER(local) else None
        view, call.recording = local[blocks.own], None
    take_share(call, view)
    if call.then:
        call.otherwise, call.then = call.then, after_long_share
    return call.data[1]


cdef object after_long_share(Call call):
    call.otherwise(call)
    return call.data[1]


cdef object gather_grid(Plan plan, local, root, halo, out, timeout):
    cdef GridBlocks blocks
    try:
        blocks, has_result = blocks_of(plan, GATHER, halo), is_root(plan, root)
        local = source_of(local, blocks.local_shape, "local")
        array = global_array(blocks, local, prepare(out)) if has_result else None
    except Exception as error:
        refuse_call(plan, GATHER, timeout, error)
        raise
    run_call(plan.comm.collectives, plan.comm.order, GATHER, timeout, open_gather, local, root, blocks, array)
    return array if array is None or array is out else deliver(array, out)


cdef object global_array(GridBlocks blocks, cnp.ndarray local, prepared):
    """Return the prepared `out` if the blocks can go straight into it, or else a new array."""
    cdef WireType element = wire_type(<object>cnp.PyArray_DESCR(local))
    cdef tuple shape = blocks.shape
    if local.ndim > len(shape):
        shape += (<object>local).shape[len(shape):]
    if starts_with(prepared, shape) and (<cnp.ndarray>prepared).ndim == local.ndim and (
        wire_type(<object>cnp.PyArray_DESCR(prepared)).digest == element.digest
    ):
        return prepared
    return np.empty(shape, element.dtype)


cdef int open_gather(Call call, local, root, placement, array) except -1:
    cdef GridBlocks blocks = placement
    call.root, call.more = checked_root(root, call.size), blocks.signature
    call.form = np.empty(local.shape[len(blocks.shape):], wire_type(local.dtype).dtype)
    return gather_views(call, local[blocks.own], None if array is None else blocks.views(array, call.size))
