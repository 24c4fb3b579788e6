# What a blocking collective on plain arrays has worked out, kept for later calls of the same form.
#
# A call's form is its kind, its other arguments, and the dtypes, shapes and strides of its input and its
# `out`. The second call of a form is recorded here as it runs, and warm_calls.pxi serves those that follow.
# So arrays whose sizes change at every call cost nothing here.
#
# Uses: views.pxi, call_state.pxi, schedules.pxi

cdef enum:
    FORM_AXES = 5
    FORM_WORDS = 5 + 2 * (2 + 2 * FORM_AXES)

# mpi4py's predefined ops, once the program has used one. operators.pxi lists them here by their ids.
cdef dict MPI4PYS_OPS = {}


cdef struct Form:
    size_t words[FORM_WORDS]
    int length
    uint64_t digest


cdef struct CachedBlock:
    # A block that the call sends or receives. `layout` lies in the array of the recorded call.
    PyObject* layout
    const char* description
    size_t description_size, size
    int rank  # where it goes, or where it comes from
    bint is_whole


cdef enum Outcome:
    UNKNOWN  # the call needs more than can be kept
    NOTHING
    THE_INPUT
    THE_OUT
    A_TOTAL  # in `out`, or else in a new array
    A_SHARE  # of the total, likewise
    A_PREFIX  # which the schedule will put there


cdef class Placement:
    """The base of an argument that says where blocks lie in the arrays. It never changes its answer."""


@cython.final
@cython.internal
cdef class WarmCall:
    """All that a call of one `form` does, besides the executor's work.

    The first `sent` of its `blocks` go out, and the others come in. `input_base` and `out_base` are the
    addresses of the recorded call's arrays. If some blocks are long, `schedule` moves their data.
    For a scan it computes the result. A `share` is an array like the result of a `reduce_scatter`, which
    starts at `share_offset` in the total.
    """

    cdef Form form
    cdef Outcome outcome
    cdef uint64_t signature
    cdef mpj_reduction reduction
    cdef size_t input_size, inline_size, share_offset
    cdef cnp.ndarray share
    cdef double largest_safe  # 0, or the bound up to which integers cannot overflow
    cdef CachedBlock* blocks
    cdef int count, sent
    cdef uintptr_t input_base, out_base
    cdef uintptr_t reach  # two arrays of this form whose addresses differ by so much cannot overlap
    cdef Schedule schedule
    cdef mpj_operand* operands
    cdef list keeps

    def __dealloc__(self):
        PyMem_Free(self.blocks)
        PyMem_Free(self.operands)

    cdef int use_schedule(self, Schedule schedule) except -1:
        self.operands = <mpj_operand*>PyMem_Malloc((schedule.operand_count + 1) * sizeof(mpj_operand))
        if not self.operands:
            raise MemoryError()
        self.schedule = schedule
        return 0


cdef inline bint read_form(Form* form, Opener opener, int order, first, second, third, out) noexcept:
    """Tell whether the arguments have a form. `second` and `third` count by their addresses."""
    cdef size_t* word = form.words + 5
    form.words[0], form.words[1], form.words[2] = <size_t><void*>opener, order, first is out
    form.words[3], form.words[4] = <size_t><void*>second, <size_t><void*>third
    word = read_array(word, <PyObject*>first)
    word = read_array(word, <PyObject*>out) if word else NULL
    if not word:
        return False
    form.length, form.digest = word - form.words, 0
    while word > form.words:
        word -= 1
        form.digest = form.digest * 0x9E3779B97F4A7C15ULL + word[0]
    form.digest *= 0x9E3779B97F4A7C15ULL
    return True


cdef inline size_t* read_array(size_t* word, PyObject* value) noexcept:
    cdef int i, ndim
    if value == <PyObject*>None:
        word[0] = 0
        return word + 1
    if value.ob_type != <PyTypeObject*>cnp.ndarray:
        return NULL
    ndim = (<cnp.ndarray>value).ndim
    if ndim > FORM_AXES:
        return NULL
    word[0] = <size_t>cnp.PyArray_DESCR(<cnp.ndarray>value)
    word[1] = ndim | (cnp.PyArray_FLAGS(<cnp.ndarray>value) & cnp.NPY_ARRAY_BEHAVED)
    for i in range(ndim):
        word[2 + 2 * i], word[3 + 2 * i] = (<cnp.ndarray>value).shape[i], (<cnp.ndarray>value).strides[i]
    return word + 2 + 2 * ndim


cdef inline uintptr_t address_of(value) noexcept:
    return 0 if value is None else <uintptr_t>(<cnp.ndarray>value).data


cdef bint is_constant(argument) except -1:
    return (
        argument is None or type(argument) in (int, str, np.ufunc) or isinstance(argument, Placement)
        or id(argument) in MPI4PYS_OPS
    )


cdef WarmCall new_recording(Form* form, first, second, third, out):
    """Return an empty record, or None if an object whose address is in the form could change."""
    cdef WarmCall warm = WarmCall.__new__(WarmCall)
    dtypes = [dtype_of(array) for array in (first, out) if array is not None]
    for dtype in dtypes:
        if not cnp.PyTypeNum_ISNUMBER((<cnp.dtype>dtype).type_num) or has_metadata(dtype):
            return None
    if not (is_constant(second) and is_constant(third)):
        return None
    warm.form, warm.keeps = form[0], [dtypes, second, third]
    warm.input_size = 0 if first is None else first.nbytes
    warm.input_base, warm.out_base = address_of(first), address_of(out)
    for array in (first, out) if len(dtypes) == 2 else ():
        warm.reach += array.itemsize + sum([abs(step) * n for step, n in zip(array.strides, array.shape)])
    return warm


cdef int record_block(Call call, mpj_block block, ArrayHeader header, View view, bint is_sent) except -1:
    cdef WarmCall warm = <WarmCall>call.recording
    cdef Layout layout = header.layout_of(None, view)
    cdef bytes description = block.data[:FRAME_BYTES + header.size]
    if not warm.blocks:
        warm.blocks = <CachedBlock*>PyMem_Malloc(2 * call.size * sizeof(CachedBlock))
        if not warm.blocks:
            raise MemoryError()
    warm.keeps += layout, description
    warm.blocks[warm.count] = CachedBlock(
        <PyObject*>layout, description, len(description), block.size, block.dest if is_sent else block.source,
        block.is_whole,
    )
    warm.count += 1
    warm.sent += is_sent
    return 0


cdef inline void record_outcome(Call call, Outcome outcome) noexcept:
    if call.recording is not None:
        (<WarmCall>call.recording).outcome, (<WarmCall>call.recording).signature = outcome, call.c.signature


cdef inline void stop_recording(Call call) noexcept:
    record_outcome(call, UNKNOWN)
    call.recording = None


cdef int record_schedule(WarmCall warm, Schedule schedule) except -1:
    """Keep the operands of the long blocks, relative to the input as base 1 and to `out` as base 2."""
    cdef CachedBlock* block
    cdef mpj_operand* operand
    cdef int i
    cdef dict places = {(i < warm.sent, warm.blocks[i].rank): i for i in range(warm.count)}
    warm.use_schedule(schedule)
    for i in range(schedule.operand_count):
        operand, is_sent = &warm.operands[i], schedule.names[i].buffer == OUTGOING
        place = places.get((is_sent, schedule.names[i].rank))
        block = NULL if place is None else &warm.blocks[<int>place]
        if not block or block.is_whole:
            operand.binding = MPJ_ABSENT
        else:
            set_layout(operand, <Layout>block.layout)
            operand.only.base = 1 if is_sent else 2
            operand.only.offset -= warm.input_base if is_sent else warm.out_base
    return 0
