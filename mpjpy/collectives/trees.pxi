# Takes a container apart into leaves, in an order that all ranks share, and puts results together.
#
# Uses: views.pxi, call_state.pxi, signatures.pxi, progress.pxi, operators.pxi, operands.pxi,
#       numbers.pxi, leaves.pxi, batches.pxi


@cython.final
@cython.internal
cdef class Branch:
    """A container and its `slot` in `out`. It has a Leaf or a Branch for each of its `keys`."""

    cdef object path, given, slot
    cdef list keys, children


@cython.final
@cython.internal
cdef class Tree(TreeWalk):
    """The `leaves` of a container, and a `digest` of all that the ranks must agree on.

    `failure` is why `out` cannot be written. It `has_gaps` if some results have no place in it.
    Without an `op`, the container is a result already, and only has to be put into `out`.
    If it `is_bare`, its leaves keep what was given, and join no batch.
    """

    cdef Call call
    cdef Operator op
    cdef object path  # of the container that the walk is in
    cdef Branch top
    cdef list leaves, batches
    cdef uint64_t digest
    cdef bint is_bare, has_gaps, may_have_tensors
    cdef object failure

    cdef object visit(self, item, slot, const PathStep* step):
        path = (self.path, last_key(step)) if step else None
        if not step or is_container(item) and (self.op is not None or slot is not None):
            return self.add_branch(item, slot, path, step)
        try:
            return self.add_leaf(item, slot, path)
        except (Error, ValueError) as error:
            paths.blame(error, path)
            raise

    cdef Branch add_branch(self, given, slot, path, const PathStep* step):
        cdef Branch branch = Branch.__new__(Branch)
        if self.op is not None and not is_plain_container(given):
            try:
                subclasses.check_attributes(given)
            except Error as error:
                paths.blame(error, path)
                raise
        self.digest = mixed(self.digest, 4 * len(given) + 2 + isinstance(given, dict))
        if isinstance(given, dict):
            branch.keys = list(given) if self.op is None else self.sorted_keys(given, path)
        else:
            branch.keys = list(range(len(given)))
            for name in fields_of(given):
                self.digest = with_text(self.digest, name)
        if slot is not None and slot is not given and not holds_the_same(slot, given):
            self.fail(ShapeMismatchError(
                f"out has {signatures.summary(slot)}, but the result is "
                f"{signatures.summary(given)}. The result is in this error's .payload."
            ), path)
            slot = None
        self.has_gaps |= slot is None
        branch.path, branch.slot = path, slot
        branch.given = given if self.call.is_blocking or self.op is None else subclasses.with_items(given, {})
        outer, self.path = self.path, path
        if isinstance(given, dict):
            children = self.visit_items({key: given[key] for key in branch.keys}, slot, step).values()
        else:
            children = self.visit_items(given, slot, step)
        branch.children, self.path = list(children), outer
        return branch

    cdef list sorted_keys(self, given, path):
        cdef list names = list(given)
        cdef dict keys = None
        for name in names:
            if type(name) is not str:
                try:
                    keys = paths.keys_by_name(given)
                except ValueError as error:
                    paths.blame(error, path)
                    raise
                names = list(keys)
                break
        names.sort()
        for name in names:  # a file's name may have no UTF-8
            self.digest = with_text(self.digest, name if name.isascii() else ascii(name))
        return names if keys is None else [keys[name] for name in names]

    cdef Leaf add_leaf(self, item, slot, path):
        cdef Leaf leaf = Leaf.__new__(Leaf)
        leaf.path, leaf.index, leaf.slot = path, len(self.leaves), slot
        if self.op is None or self.is_bare:
            leaf.given = leaf.value = item
            is_replaced = not (functions.is_array(slot) or is_container(slot))
        else:
            self.add_contribution(leaf, item)
            is_replaced = is_scalar(slot)
        self.has_gaps |= slot is None
        # A number or a text cannot be written, so the result takes its place.
        if slot is not None and not (is_replaced and not axes_of(leaf.given)):
            leaf.out = tensors.viewed(slot) if self.may_have_tensors and not is_plain(slot) else slot
            prepare(leaf.out) if self.op is None else prepared_out(self.call, leaf.out)
            self.has_gaps |= is_container(slot) and any([part is None for part in slot])
            leaf.value = functions.for_an_array(item) if self.op is None else None
        self.leaves.append(leaf)
        return leaf

    cdef int add_contribution(self, Leaf leaf, item) except -1:
        leaf.given = given = operand_of(self.call, item)
        leaf.is_scalar = is_scalar(item)
        dtype = number_type(given)
        cdef Operator op = suited_to(given, self.op)
        cdef int i
        leaf.in_order = not op.has_loop or dtype is None and (
            depends_on_order(self.call, op, dtype_of(given).kind)
        )
        self.digest = mixed(self.digest, leaf.in_order)
        if dtype is None:
            for i in range((<cnp.ndarray>given).ndim):
                self.digest = mixed(self.digest, (<cnp.ndarray>given).shape[i] + 1)
            self.digest = mixed(self.digest, wire_type(dtype_of(given)).digest)
        if dtype is None and not leaf.in_order:
            join_batch(self.batches, leaf, op, self.call)
        elif not leaf.in_order:
            leaf.number = number_for(given, dtype, op, self.call.rank)
            leaf.number.count = ranks_in_result(self.call)
        return 0

    cdef int fail(self, error, path) except -1:
        if self.failure is None:
            self.failure = error
            if isinstance(error, (Error, OverflowError)):
                paths.blame(error, path)
        return 0


cdef Tree tree_of(Call call, given, Operator op, out, bint is_bare=False):
    cdef Tree tree = Tree.__new__(Tree)
    tree.call, tree.op, tree.leaves, tree.batches = call, op, [], []
    tree.may_have_tensors = "torch" in sys.modules
    tree.is_bare = is_bare
    tree.top = tree.run(given, out, "the container")
    return tree


cdef inline tuple fields_of(sequence):
    return () if type(sequence) in (list, tuple) else tuple(getattr(sequence, "_fields", ()))


cdef bint holds_the_same(slot, given) except -1:
    if isinstance(given, dict):
        return isinstance(slot, dict) and slot.keys() == given.keys()
    return isinstance(slot, (list, tuple)) and len(slot) == len(given) and (
        not fields_of(slot) or not fields_of(given) or fields_of(slot) == fields_of(given)
    )


cdef dict contents_of(node, dict contents):
    """Add what lies at each path below `node`, in words."""
    if type(node) is Leaf:
        given = (<Leaf>node).given
        words = "a number" if number_type(given) is not None else signatures.summary(given)
        contents[paths.in_words((<Leaf>node).path)] = words
        return contents
    cdef Branch branch = node
    words = "a dict" if isinstance(branch.given, dict) else "a sequence"
    if fields_of(branch.given):
        words = f"a namedtuple of {', '.join(fields_of(branch.given))}"
    contents[paths.in_words(branch.path)] = words
    for child in branch.children:
        contents_of(child, contents)
    return contents


cdef object rebuilt(node):
    """Return the results in new containers, of the types and orders that were given."""
    if type(node) is Leaf:
        return (<Leaf>node).value
    cdef Branch branch = node
    cdef list items = [rebuilt(child) for child in branch.children]
    if type(branch.given) is list:
        return items
    if type(branch.given) is tuple:
        return tuple(items)
    if type(branch.given) is not dict:
        return subclasses.with_items(branch.given, dict(zip(branch.keys, items)))
    cdef dict result = dict(branch.given)
    for key, item in zip(branch.keys, items):
        result[key] = item
    return result


cdef object refilled(node):
    """Return the node's slot, with results in place of its numbers. A tuple of them is made anew."""
    cdef Leaf leaf
    if type(node) is Leaf:
        leaf = <Leaf>node
        return leaf.value if leaf.out is None and leaf.slot is not None else leaf.slot
    cdef Branch branch = node
    cdef dict changed = {}
    slot = branch.slot
    if slot is None:
        return None
    for key, child in zip(branch.keys, branch.children):
        item = refilled(child)
        if item is not slot[key]:
            changed[key] = item
    if changed and isinstance(slot, tuple):
        return subclasses.with_items(slot, changed)
    if is_plain_container(slot):
        for key, item in changed.items():
            slot[key] = item
    else:
        subclasses.store_items(slot, changed)
    return slot
