# Matches the tree of a message with `out`, and gives each array the memory that will receive it.
#
# Nothing is written here, so a message that does not fit leaves `out` unchanged.
#
# Uses: constants.pxi, value_kinds.pxi, key_paths.pxi, tree_walk.pxi, class_codecs.pxi, preparing.pxi,
#   parsing.pxi

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        type subtype, cnp.dtype descr, int ndim, cnp.npy_intp* shape, cnp.npy_intp* strides,
        void* data, int flags, void* parent,
    )


cdef tuple MAPPINGS = ("mpjpy.OrderedDict", "mpjpy.Counter")


cdef bint bind(root, out) except -1:
    """Give every array below `root` its memory, which is in the prepared `out` or is new.

    Tell whether `out` has a 0-d array for some scalar. Those are staged.
    """
    cdef BindingWalk walk = BindingWalk.__new__(BindingWalk)
    walk.skips_scalars = True
    walk.run(root, out, None)
    return walk.has_scalars


@cython.final
@cython.internal
cdef class BindingWalk(TreeWalk):
    """The walk of `bind`. A node's partner is its `out`."""

    cdef bint has_scalars

    cdef object visit(self, node, out, const PathStep* path):
        if type(node) is ArrayNode:
            bind_array(node, out, path)
        elif is_plain_container(node):
            if out is not None and not has_same_keys(node, out):
                raise mismatch(ShapeMismatchError, node, out, path)
            self.visit_items(node, out, path)
        elif type(node) is MarkedNode:
            self.visit_marked(node, out, path)
        elif type(node) is SharedNode:
            self.visit_shared(node, out, path)
        elif out is not None:
            fitting_scalar(node, out, path)
            self.has_scalars = True
        return node

    cdef object visit_marked(self, MarkedNode node, out, const PathStep* path):
        if node.codec is not None and node.codec.form != FUNCTIONS and out is None:
            return self.visit(node.parts[1], None, path) if node.holds_nodes else None
        if node.mark == NAME_MARK and node.parts[0] == STRUCT:
            return self.visit_structs(node, out, path)
        if node.mark == NAME_MARK and out is not None:
            name, parts = node.parts
            if name == PICKLE or name == DICT and type(out) is dict or name == STRINGS and holds_objects(out):
                raise NeedsStaging()
            if type(parts) is list and (
                name == WHOLE and len(parts) == 1 or name == CHECKPOINT and len(parts) == 5
                or name in MAPPINGS and len(parts) == 2 and type(out) is dict
            ):  # `out` stands for the first part
                self.visit(parts[0], out, path)
                return self.visit(parts[1:], None, path)
        if out is not None:
            if node.mark != BUFFER_MARK or not is_buffer(out):
                raise mismatch(ShapeMismatchError, node, out, path)
            out._check_room((<ArrayNode>node.parts[0]).header.nbytes)
        node.out = out
        if node.mark == BYTES_MARK:
            return bind_bytes(node, path)
        if node.mark == NAME_MARK and node.codec is None and node.parts[0] != PICKLE:
            raise frame_errors.unregistered_name(node.parts[0])
        return self.visit(node.parts, None, path) if node.holds_nodes else None

    cdef object visit_shared(self, SharedNode node, out, const PathStep* path):
        cdef SharedNode definition = node if node.is_definition else node.definition
        if out is None:
            return self.visit(node.tree, node.out, path) if node.is_definition else None
        if type(out) is OutTarget or definition.out is not None and definition.out is not out:
            raise NeedsStaging()  # `out` cannot serve as the one shared object, so it gets a copy
        definition.out = out
        return self.visit(definition.tree, out, path)

    cdef object visit_structs(self, MarkedNode node, out, const PathStep* path):
        """Receive the records of structs in place, unless C strings or pointers' data come with them."""
        parts = node.parts[1]
        if type(parts) is not list or [type(part) for part in parts] not in (
            [str, ArrayNode, dict], [type(None), ArrayNode, dict]
        ):
            raise FormatError(frame_errors.MALFORMED_STRUCT)
        cdef ArrayNode records = parts[1]
        if parts[2] and out is not None:
            raise mismatch(TypeMismatchError, node, out, path)
        if not parts[2] and out is None:
            dtype = records.header.wire_type.dtype
            out = prepare(struct_encoding.allocated(parts[0], dtype, records.header.shape))
        node.out = out
        self.visit(parts[2], None, path)
        return bind_array(records, out, path)


cdef bint has_same_keys(container, out) except -1:
    """Tell whether the plain container `out` has a place for each item of `container`, and no more."""
    if type(out) is not dict:
        return type(out) in (list, tuple) and type(container) in (list, tuple) and len(out) == len(container)
    if not isinstance(container, dict) or len(container) != len(out):
        return False
    for key in <dict>out:
        if key not in <dict>container:
            return False
    return True


cdef cnp.ndarray fitting_scalar(scalar, out, const PathStep* path):
    """Return `scalar` as an array that fits the prepared `out`, or raise Mismatch."""
    array = (<OutTarget>out).array if type(out) is OutTarget else out
    if scalar is None or not is_scalar(scalar) or type(array) is not cnp.ndarray or array.ndim:
        raise mismatch(ShapeMismatchError, scalar, out, path)
    cell = staging.scalar_as_array(scalar, array.dtype)
    if holds_objects(cell) or not fits(header_of(cell, -1, None, AS_STORED, False), out):
        raise mismatch(TypeMismatchError, scalar, out, path)
    return cell


cdef int bind_to_new_memory(root, dict shared) except -1:
    """Forget what a failed `bind` has taken from `out`."""
    cdef SharedNode definition
    for definition in shared.values() if shared else ():
        definition.out = None
    return bind(root, None)


cdef int bind_bytes(MarkedNode node, const PathStep* path) except -1:
    """Receive the data straight into a new bytes object, which nobody sees before it is full."""
    cdef ArrayNode data = node.parts[0]
    try:
        node.out = PyBytes_FromStringAndSize(NULL, data.header.extents[0])
    except (MemoryError, OverflowError):
        raise frame_errors.no_memory_for_bytes(data.header.nbytes) from None
    return bind_array(data, np.frombuffer(node.out, np.uint8), path)


cdef bint fits(ArrayHeader header, object prepared) except -1:
    """Tell whether the array that `header` describes can be received into a prepared `out`."""
    return prepared is None or mismatch_kind(header, prepared) is None


cdef object mismatch_kind(ArrayHeader header, object out):
    """Return the class of the error for an `out` that does not fit, or else None."""
    cdef cnp.ndarray array
    cdef int i, axis = -1
    indexes = None
    if type(out) is cnp.ndarray:
        array = out
    elif type(out) is OutTarget:
        array, axis, indexes = (<OutTarget>out).array, (<OutTarget>out).axis, (<OutTarget>out).indexes
    else:
        return ShapeMismatchError
    try:
        header.element_for(<object>cnp.PyArray_DESCR(array))
    except TypeMismatchError:
        return TypeMismatchError
    if cnp.PyArray_NDIM(array) != header.ndim:
        return ShapeMismatchError
    for i in range(header.ndim):
        if header.extents[i] != (len(indexes) if i == axis else cnp.PyArray_DIM(array, i)):
            return ShapeMismatchError
    return None


cdef int bind_array(ArrayNode node, object out, const PathStep* path) except -1:
    cdef ArrayHeader header = node.header
    cdef cnp.ndarray array = None
    cdef OutTarget target = None
    cdef int axis = -1
    node.target = indexes = None
    kind = None if out is None else mismatch_kind(header, out)
    if kind is not None:
        if kind is TypeMismatchError:
            _ = header.wire_type.dtype  # raises if this rank lacks the type, which is the real cause
        raise mismatch(kind, node, out, path)
    if type(out) is OutTarget:
        node.target = target = out
        array, axis, indexes = target.array, target.axis, target.indexes
    else:
        array = out
    if out is None:
        array = allocate(header, header.wire_type.dtype)
    elif target is not None and target.deferred is not None:
        array, axis, indexes = allocate(header, array.dtype), -1, None
    node.value, node.layout = array, header.layout(array, axis, indexes)
    return 0


cdef cnp.ndarray allocate(ArrayHeader header, cnp.dtype dtype):
    cdef cnp.ndarray array
    try:
        if not header.wire_type.itemsize:
            return np.ndarray(header.shape, dtype)  # the C call widens strings of length 0
        Py_INCREF(dtype)  # NumPy steals the reference
        array = PyArray_NewFromDescr(
            cnp.ndarray, dtype, header.ndim, <cnp.npy_intp*>header.extents, NULL, NULL, 0, NULL
        )
    except (ValueError, MemoryError) as error:
        # A template, not a function, since the fast path must run no Python code.
        raise LimitError(frame_errors.NO_MEMORY_FOR_ARRAY.format(header.shape, error)) from None
    if <size_t>cnp.PyArray_ITEMSIZE(array) != header.wire_type.itemsize:
        memset(cnp.PyArray_DATA(array), 0, cnp.PyArray_NBYTES(array))
    return array


cdef object mismatch(kind, node, out, const PathStep* path):
    array = (<OutTarget>out).array if type(out) is OutTarget else out
    advice = ""
    if kind is ShapeMismatchError and type(node) is ArrayNode and type(array) is cnp.ndarray:
        advice = reordering(array.shape, (<ArrayNode>node).header.shape, path_text("out", path))
    return Mismatch(kind, summary_of(out), path_text("out", path), summary_of(node), advice)


cdef str summary_of(value):
    """Like `summary`, which cannot see into the compiled types."""
    cdef OutTarget target
    if type(value) is MarkedNode:
        mark = extensions.Mark((<MarkedNode>value).mark)
        return frame_errors.marked_summary(mark, (<MarkedNode>value).parts[0])
    if type(value) is OutTarget:
        target = value
        return summary(target.given if target.axis >= 0 else target.array)
    return summary((<ArrayNode>value).header if type(value) is ArrayNode else value)
