# Reductions of lists, tuples and dicts, leaf by leaf.
#
# Numbers and small batches go inline with the handshake. All that can fail comes next, and only then
# do the large batches stream into `out`: so it is written whole or not at all.
#
# Uses: views.pxi, call_state.pxi, signatures.pxi, handshake.pxi, operators.pxi, operands.pxi,
#       arrays.pxi, slabs.pxi, scan.pxi, in_order.pxi, leaves.pxi, batches.pxi, trees.pxi,
#       number_vectors.pxi


cdef int open_container(Call call, given, Operator op, out) except -1:
    cdef NumberVector vector = number_vector(call, given, op, out)
    call.payload = tree_of(call, given, op, out) if vector is None else vector
    call.op, call.explainer = op.name, reduce_after_disagreement
    if vector is not None:
        return start_vector(call, vector)
    call.then = container_result
    return start_tree(call, call.payload)


cdef int start_tree(Call call, Tree tree) except -1:
    cdef Leaf leaf
    cdef Batch batch
    cdef list inline = [leaf.number.started() for leaf in tree.leaves if leaf.number is not None]
    call.c.any = False
    for batch in tree.batches:
        batch.get_ready(True)
        if batch.array.is_inline:
            inline.append(batch.array)
    signature = mixed(signature_of(call), tree.digest) | 2
    return start_inline(call, call.owner.handshake, signature, hooks_of(call, Bundle(inline)))


cdef object container_result(Call call):
    call.coroutine = reduce_container(call, call.payload)


async def reduce_container(Call call, Tree tree):
    cdef Leaf leaf
    cdef Batch batch
    cdef list numbers = [], in_order = []
    for batch in tree.batches:
        batch.array.is_in_doubt = batch.array.may_overflow and call.c.any
    for leaf in tree.leaves:
        if leaf.number is not None:
            if leaf.number.has_clashed():
                await raise_disagreement(call, leaf.number.clash(call, f" at {paths.in_words(leaf.path)}"))
            leaf.in_order = depends_on_order(call, tree.op, KINDS[class_of(leaf.number.total)])
        if leaf.in_order or leaf.number is not None:
            (in_order if leaf.in_order else numbers).append(leaf)
    if in_order:
        await reduce_leaves_in_order(call, tree.op, in_order)
    await find_totals(call, tree, numbers)
    await check_overflow(call, tree, numbers)
    if not gets_nothing(call):
        finish_totals(tree, numbers)
        check_out(tree)
    cdef list batches = [batch for batch in tree.batches if batch.streams()]
    cdef list targets = [target_of(call, tree, batch) for batch in batches]
    if batches:
        protect_inputs([leaf for batch in batches for leaf in batch.leaves])
    for batch, target in zip(batches, targets):
        await stream_batch(batch, target)
    call.settled = True
    return None if gets_nothing(call) else stored(tree)


async def reduce_after_disagreement(Call call):
    """Some ranks may have had a NumberVector, so all try again leaf by leaf."""
    await check_same_call(call)
    cdef NumberVector vector = call.payload if type(call.payload) is NumberVector else None
    if vector is not None:
        call.payload = tree_of(call, vector.given, vector.op, call.out)
    start_tree(call, call.payload)
    await call
    if call.c.signature == DISAGREED:
        await raise_difference(call)
    return await reduce_container(call, call.payload)


async def check_same_call(Call call):
    accounts = await explain(call, in_words(call, "a container"))
    if len(accounts) > 1:
        raise signatures.disagreement(accounts)
    call.settled = False


async def raise_difference(Call call):
    """Say what each rank has called; if that is the same, what it has where the ranks differ."""
    await check_same_call(call)
    cdef dict contents = contents_of((<Tree>call.payload).top, {})
    path = await folded(call, contents, paths.first_difference)
    if type(path) is not str:  # numbers, of which only some have a loop for this function
        await raise_disagreement(call, in_words(call, "a container whose numbers differ in kind"))
    await raise_disagreement(call, in_words(call, f"{contents.get(path, 'nothing')} at {path or 'the top'}"))


async def reduce_leaves_in_order(Call call, Operator op, list leaves):
    cdef Leaf leaf
    cdef OrderedReduction ordered = new_ordered(call, op, [leaf.given for leaf in leaves])
    ordered.paths = [leaf.path for leaf in leaves]
    values = await result_in_order(call, ordered)
    call.settled = False
    if not gets_nothing(call):
        for leaf, value in zip(leaves, values):
            value = own_share(call, value) if call.dest == EACH_A_SHARE else value
            if leaf.out is None:
                leaf.value = functions.in_form_of(leaf.given, leaf.is_scalar, value, None)
            else:
                leaf.value = np.array(value, order="C")


async def find_totals(Call call, Tree tree, list numbers):
    """Reduce the numbers, each to its leaf's `value`, and the batches that do not stream."""
    cdef Leaf leaf
    cdef Batch batch
    cdef list small = [batch for batch in tree.batches if batch.is_small]
    cdef list members = [leaf.number for leaf in numbers] + [batch.array for batch in small]
    if call.dest >= EACH_A_SHARE or not members:
        totals = [(<Contribution>member).inline_total() for member in members]
    else:
        totals = await scanned(call, Bundle(members))
    if totals is not None:
        for leaf, total in zip(numbers, totals):
            leaf.value = total
        for batch, total in zip(small, totals[len(numbers):]):
            batch.total = total
    for batch in tree.batches:
        if not batch.is_small and not batch.streams():
            await reduce_whole(batch)


async def check_overflow(Call call, Tree tree, list numbers):
    """Raise on every rank, for the first leaf whose integers have left their dtype on any."""
    cdef Leaf leaf
    cdef Batch batch
    cdef Py_ssize_t first = len(tree.leaves)
    cdef bint all_know = True
    for leaf in numbers:
        all_know &= call.dest >= EACH_A_SHARE or not 0 < leaf.number.dtype < FLOAT16
        if leaf.value is not None and leaf.number.overflows(leaf.value):
            first = min(first, leaf.index)
    for batch in tree.batches:
        if batch.array.is_in_doubt:
            all_know, leaf = False, await first_wrapped(batch)
            first = first if leaf is None else min(first, leaf.index)
    if not all_know:
        first = await folded(call, first, min)
    if first < len(tree.leaves):
        call.settled, leaf = True, tree.leaves[first]
        dtype = leaf.given.dtype.name if leaf.number is None else DTYPES[leaf.number.dtype]
        error = overflow_error(tree.op, dtype)
        paths.blame(error, leaf.path)
        raise error


cdef int finish_totals(Tree tree, list numbers) except -1:
    """Give each leaf its result, or a stand-in if that will stream."""
    cdef Leaf leaf
    cdef Batch batch
    cdef cnp.ndarray given, part
    cdef cnp.npy_intp no_strides[MAX_AXES]
    cdef char* data
    memset(no_strides, 0, sizeof(no_strides))
    for leaf in numbers:
        finish_leaf(tree, leaf, leaf.number, leaf.value)
    for batch in tree.batches:
        owner = scratch(batch.array.dtype, 1) if batch.streams() else batch.total
        data = (<cnp.ndarray>owner).data
        for leaf in batch.leaves:
            given = <cnp.ndarray>leaf.given
            part = array_over(
                owner, data, dtype_of(owner), given.ndim, given.shape,
                &no_strides[0] if batch.streams() else NULL, cnp.NPY_ARRAY_WRITEABLE,
            )
            data += 0 if batch.streams() else cnp.PyArray_NBYTES(part)
            leaf.value = part = own_share(tree.call, part) if tree.call.dest == EACH_A_SHARE else part
            if not batch.streams():
                finish_leaf(tree, leaf, batch.array, part)
    return 0


cdef int check_out(Tree tree) except -1:
    """Note the first result that does not fit its place in `out`."""
    cdef Leaf leaf
    for leaf in tree.leaves:
        if tree.failure is None and leaf.out is not None and not is_like(leaf.out, leaf.value):
            try:
                error = assignment(encode(leaf.value, HOST_BIG), prepare(leaf.out)).error
            except Error as refusal:
                error = refusal
            if error is not None:
                tree.fail(error.worded(None) if type(error) is Mismatch else error, leaf.path)
    return 0


cdef int finish_leaf(Tree tree, Leaf leaf, Contribution contribution, total) except -1:
    try:
        leaf.value = contribution.finished(total, leaf.out)
    except Exception as error:  # the other ranks still need this one for the large batches
        leaf.value = error.payload if isinstance(error, Error) else None
        tree.fail(error, leaf.path)
    return 0


cdef Cursor target_of(Call call, Tree tree, Batch batch):
    """Replace the stand-ins by memory, and return a cursor that drops what is not this rank's."""
    cdef Cursor cursor = Cursor.__new__(Cursor)
    cdef Leaf leaf
    cdef Stretch wanted
    cdef Py_ssize_t width = batch.array.dtype.itemsize
    for leaf in [] if gets_nothing(call) else batch.leaves:
        is_direct = tree.failure is None and type(leaf.out) is cnp.ndarray
        leaf.value = leaf.out if is_direct else new_like(leaf.value)
        if cnp.PyArray_SIZE(leaf.given):
            wanted = share_of_elements(call, leaf.given, call.rank if call.dest == EACH_A_SHARE else -1)
            cursor.add_constant(None, "", wanted.start * width)
            add_native(cursor, leaf.value)
            cursor.add_constant(None, "", (cnp.PyArray_SIZE(leaf.given) - wanted.stop) * width)
    return cursor


cdef object stored(Tree tree):
    """Write the results that are not yet in `out`, and return them all."""
    cdef Leaf leaf
    for leaf in tree.leaves:
        if leaf.out is None or tree.failure is not None:
            leaf.value = handed_over(leaf)
            continue
        if leaf.value is not leaf.out and is_plain_copy(leaf.out, leaf.value):
            leaf.value = copy_plainly(leaf.out, leaf.value)
        else:
            leaf.value = deliver(leaf.value, leaf.out)
        if leaf.out is not leaf.slot:
            leaf.value = tensors.written(leaf.value, leaf.slot)
    if tree.failure is not None:
        if isinstance(tree.failure, Error):
            tree.failure.payload = rebuilt(tree.top)
        try:
            raise tree.failure
        finally:
            tree.failure = None
    out = refilled(tree.top)
    return rebuilt(tree.top) if tree.has_gaps else out


cdef object handed_over(Leaf leaf):
    """Return a leaf's result with memory of its own, and as a scalar if its input was one."""
    value = leaf.value
    if leaf.is_scalar and leaf.number is None and not leaf.in_order:
        return as_scalars(value)
    if type(value) is cnp.ndarray and not cnp.PyArray_CHKFLAGS(value, cnp.NPY_ARRAY_OWNDATA):
        return cnp.PyArray_NewCopy(value, cnp.NPY_CORDER)
    return value
