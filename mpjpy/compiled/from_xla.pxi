# The handler that XLA calls. Its one attribute is the number of an XlaCall.
#
# Uses: views.pxi

cdef extern from "mpjpy/compiled/xla_ffi.h" nogil:
    ctypedef struct mpj_xla_buffer:
        void* data
    ctypedef struct mpj_xla_buffers:
        mpj_xla_buffer** buffers
    ctypedef struct mpj_xla_scalar:
        void* value
    ctypedef struct mpj_xla_attributes:
        mpj_xla_scalar** scalars
    ctypedef struct mpj_xla_frame:
        mpj_xla_buffers operands, results
        mpj_xla_attributes attributes
    bint mpj_xla_answer_query(const mpj_xla_frame* frame)
    void* mpj_xla_fail(const mpj_xla_frame* frame, const char* message)

cdef extern from *:
    "static _Thread_local int mpj_keeps_thread_state;"
    bint keeps_thread_state "mpj_keeps_thread_state"

cdef dict xla_calls = {}  # by number
cdef int64_t xla_calls_made = 0


@cython.final
cdef class XlaCall:
    """One call in a compiled program, which lives until `release`.

    `function` gets a list of the inputs and a list of the outputs. Each of `inputs` and `outputs` has an
    array of that shape and dtype. If it fails, `on_error` gets the exception.
    """

    cdef readonly int64_t number
    cdef object function, on_error
    cdef list inputs, outputs

    def __init__(self, function, list inputs, list outputs, on_error):
        global xla_calls_made
        self.function, self.inputs, self.outputs, self.on_error = function, inputs, outputs, on_error
        self.number = xla_calls_made = xla_calls_made + 1
        xla_calls[self.number] = self

    def release(self):
        del xla_calls[self.number]


cdef list views_of(list models, mpj_xla_buffer** buffers, bint is_writable):
    cdef list arrays = []
    cdef cnp.ndarray model
    for model in models:
        buffers += 1  # the first is the token that keeps the calls in order
        dtype = <cnp.dtype>cnp.PyArray_DESCR(model)
        arrays.append(view(dtype, model.ndim, model.shape, NULL, buffers[0].data, is_writable))
    return arrays


cdef void* run_for_xla(const mpj_xla_frame* frame) noexcept with gil:
    global keeps_thread_state
    cdef XlaCall call = None
    if not keeps_thread_state:  # making one for each call would take longer than the call
        PyGILState_Ensure()
        keeps_thread_state = True
    set_in_xla(True)
    try:
        call = xla_calls[(<int64_t*>frame.attributes.scalars[0].value)[0]]
        call.function(
            views_of(call.inputs, frame.operands.buffers, False),
            views_of(call.outputs, frame.results.buffers, True),
        )
        return NULL
    except BaseException as error:
        lines = traceback.format_exception_only(error)
        try:
            if call is not None:
                call.on_error(error)
        except BaseException as later:
            lines += traceback.format_exception_only(later)
        text = "".join(lines).strip().encode(errors="backslashreplace")
        return mpj_xla_fail(frame, text)
    finally:
        set_in_xla(False)


cdef void* handle_xla(const mpj_xla_frame* frame) noexcept nogil:
    return NULL if mpj_xla_answer_query(frame) else run_for_xla(frame)


def xla_handler():
    """Return the capsule for `jax.ffi.register_ffi_target`."""
    return PyCapsule_New(<void*>handle_xla, NULL, NULL)
