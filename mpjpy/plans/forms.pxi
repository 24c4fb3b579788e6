# Finds the program for a step's fields, by comparing their dtypes, shapes and strides.
#
# Uses: plan_state.pxi, actions.pxi, programs.pxi, program_cache.pxi


cdef inline Program known_program(Plan plan, Action action, tuple fields):
    if not read_form(&plan.form, action, plan.comm.order, fields, None):
        return None
    return (<ProgramCache>plan.programs).find(&plan.form)


cdef int keep_program(Plan plan, Action action, tuple fields, Program program) except -1:
    program.form_owners = []
    if program.is_reusable and read_form(&plan.form, action, plan.comm.order, fields, program.form_owners):
        program.form = (<char*>plan.form.words)[:plan.form.length * sizeof(Py_ssize_t)]
        (<ProgramCache>plan.programs).add(program)
    return 0


cdef inline bint read_form(Form* form, Action action, int order, tuple fields, list owners) except -1:
    """Describe `fields`, and tell whether all are plain arrays, and writable if need be.

    `owners`, unless it is None, gets the objects whose addresses are in the form.
    """
    cdef PyObject* dtype
    cdef Py_ssize_t* word
    cdef Py_ssize_t number
    cdef int i, ndim
    form.length = 0
    for number in range(PyTuple_GET_SIZE(fields)):
        field = <object>PyTuple_GET_ITEM(fields, number)
        if type(field) is not cnp.ndarray:
            return False
        if not cnp.PyArray_ISWRITEABLE(<cnp.ndarray>field) and number >= action.reads:
            return False
        dtype, ndim = <PyObject*>cnp.PyArray_DESCR(<cnp.ndarray>field), (<cnp.ndarray>field).ndim
        if has_metadata(<cnp.dtype>dtype):
            return False
        if form.length + 3 + 2 * ndim > form.capacity:
            grow_form(form)
        word = form.words + form.length
        word[0] = action.serial << 10 | ndim << 2 | order + 1
        if cnp.PyArray_ISNUMBER(<cnp.ndarray>field):
            word[1] = cnp.PyArray_TYPE(<cnp.ndarray>field)
            word[2] = cnp.PyArray_ISNOTSWAPPED(<cnp.ndarray>field)
        elif not read_dtype(word + 1, <object>dtype, owners):
            return False
        for i in range(ndim):
            word[3 + 2 * i], word[4 + 2 * i] = (<cnp.ndarray>field).shape[i], (<cnp.ndarray>field).strides[i]
        form.length += 3 + 2 * ndim
    return form.length


cdef int grow_form(Form* form) except -1:
    cdef Py_ssize_t capacity = 2 * form.length + 256
    cdef void* words = PyMem_Realloc(form.words, capacity * sizeof(Py_ssize_t))
    if not words:
        raise MemoryError()
    form.words, form.capacity = <Py_ssize_t*>words, capacity
    return 0


cdef bint read_dtype(Py_ssize_t* words, dtype, list owners) except -1:
    """Equal dtypes need not be one object, and one object's names may change. So take its contents."""
    if dtype.hasobject:
        return False
    cdef WireType on_wire = wire_type(dtype)
    in_memory = on_wire.element(dtype, False)
    words[0], words[1] = <Py_ssize_t><void*>on_wire, <Py_ssize_t><void*>in_memory
    if owners is not None:
        owners += on_wire, in_memory
    return True
