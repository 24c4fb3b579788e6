# A grid's scatter and gather: the collectives of those names, on the blocks of a global array.
#
# Uses: plan_state.pxi, actions.pxi


@cython.final
@cython.internal
cdef class GridBlocks:
    """Where the blocks lie in a global array of `shape`, which may include the outer halo.

    `own` indexes this rank's local array. Only a root needs `placed`, an index for each rank.
    """

    cdef str signature
    cdef tuple shape, local_shape, own
    cdef object place
    cdef list placed

    cdef list views(self, array, int size):
        if self.placed is None:
            self.placed = [self.place(rank) for rank in range(size)]
        return [array[index] for index in self.placed]


cdef GridBlocks blocks_of(Plan plan, str name, bint halo):
    cdef GridBlocks blocks = plan.actions.get((name, halo))
    if blocks is None:
        blocks = GridBlocks.__new__(GridBlocks)
        blocks.signature, blocks.shape, blocks.own, blocks.place = plan._blocks(name, halo)
        blocks.local_shape = plan.local_shape
        kept(plan, (name, halo), blocks)
    return blocks


ctypedef object (*BlockMover)(Call, GridBlocks, object, object, object)


cdef object move_blocks(Plan plan, str name, BlockMover mover, array, root, halo, out, timeout):
    cdef Call call = begin(plan.comm.collectives, plan.comm.order, name, timeout)
    try:
        result = mover(call, blocks_of(plan, name, halo), array, root, out)
    except BaseException as error:
        finish_call(call, error)
        raise
    finish_call(call, None)
    return result


cdef cnp.ndarray source_of(value, tuple leading, str where):
    cdef cnp.dtype dtype
    if type(value) is cnp.ndarray and value.shape[:len(leading)] == leading:
        dtype = <cnp.dtype>cnp.PyArray_DESCR(value)
        if not has_metadata(dtype) and not (<object>dtype).hasobject:
            return value
    return checked_source(value, leading, where)


cdef object scatter_grid(Call call, GridBlocks blocks, array, root, out):
    cdef list views = None
    call.root, call.more = checked_root(root, call.size), blocks.signature
    prepare(out)
    if call.rank == call.root:
        views = blocks.views(source_of(array, blocks.shape, "the root's array"), call.size)
    cdef ArrayHeader header = announce_shares(call, views)
    local = np.zeros(blocks.local_shape + header.shape[len(blocks.shape):], header.wire_type.dtype)
    take_share(call, local[blocks.own])
    if out is not None and local.shape != local[blocks.own].shape:
        return deliver_block(local, blocks.own, out)
    return deliver(local, out)


cdef object deliver_block(cnp.ndarray local, tuple own, out):
    """Like `deliver`, but an array `out` keeps its cells outside `own`."""
    if type(out) is cnp.ndarray and out.shape == (<object>local).shape and (
        out.dtype == local.dtype or out.dtype == (<object>local).dtype.newbyteorder()
    ):
        out[own] = local[own]
        return out
    return deliver(with_halos_of(out, local, own), out)


cdef object gather_grid(Call call, GridBlocks blocks, local, root, out):
    cdef WireType element
    call.root, call.more = checked_root(root, call.size), blocks.signature
    local = source_of(local, blocks.local_shape, "local")
    cell, element = local.shape[len(blocks.shape):], wire_type(local.dtype)
    call.form = np.empty(cell, element.dtype)
    if call.rank != call.root:
        return complete(call, gather, local[blocks.own], root, None, None)
    array = prepare(out)
    if type(array) is not cnp.ndarray or array.shape != blocks.shape + cell or (
        wire_type(array.dtype).digest != element.digest
    ):
        array = np.empty(blocks.shape + cell, element.dtype)
    complete(call, gather, local[blocks.own], root, None, blocks.views(array, call.size))
    return deliver(array, out)
