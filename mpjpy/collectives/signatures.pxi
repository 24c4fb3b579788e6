# What the ranks of a collective compare: as a number, alike on every processor, and in words.
#
# The `form` of a call is an array, whose dtype and shape count, but not its length along `axis`.
#
# Uses: views.pxi, call_state.pxi

cdef extern from "Python.h":
    const char* PyUnicode_AsUTF8AndSize(object text, Py_ssize_t* size) except NULL


cdef inline uint64_t mixed(uint64_t digest, uint64_t word) noexcept:
    digest = (digest ^ word) * 0x9E3779B97F4A7C15ULL
    return digest ^ digest >> 32


cdef inline uint64_t with_text(uint64_t digest, str text) except? 0:
    cdef Py_ssize_t size, i
    cdef const char* letters = PyUnicode_AsUTF8AndSize(text, &size)
    for i in range(size):
        digest = digest * 131 + <unsigned char>letters[i]
    return mixed(digest, size)


cdef uint64_t signature_of(Call call) except? 0:
    cdef uint64_t digest = with_text(0, call.name)
    cdef int i
    digest = mixed(digest, <uint64_t>(call.root + 1) << 16 | (call.split_axis + 1) << 8 | call.axis + 1)
    if call.op is not None:
        digest = with_text(digest, call.op)
    if call.more:
        digest = with_text(digest, call.more)
    if type(call.form) is cnp.ndarray:
        for i in range((<cnp.ndarray>call.form).ndim):
            digest = mixed(digest, 0 if i == call.axis else (<cnp.ndarray>call.form).shape[i] + 1)
        return with_type(digest, call, dtype_of(call.form))
    if call.form is not None:
        for i, length in enumerate(call.form.shape):
            digest = mixed(digest, 0 if i == call.axis else length + 1)
        return with_type(digest, call, call.form.dtype)
    return digest


cdef inline uint64_t with_type(uint64_t digest, Call call, cnp.dtype dtype) except? 0:
    shared = shared_of(call, dtype)
    return mixed(digest, wire_type(dtype).digest) if shared is dtype else with_text(digest, shared)


cdef inline object shared_of(Call call, cnp.dtype dtype):
    """Return `dtype`, or in words the part of it that the parts of a concatenation must share."""
    if call.axis < 0 or cnp.PyTypeNum_ISNUMBER(dtype.type_num):
        return dtype
    if dtype.kind == b"U" or dtype.kind == b"S":
        return "text" if dtype.kind == b"U" else "bytes"
    return str((<object>dtype).names or dtype) if dtype.hasobject else dtype  # C's names may be NULL


cdef str in_words(Call call, str operand=None):
    cdef list parts = [] if call.op is None else ["op=", call.op]
    if call.split_axis >= 0:
        parts += ["split_axis=", call.split_axis]
    if call.axis >= 0:
        parts += ["axis=" if call.split_axis < 0 else "concat_axis=", call.axis]
    if call.form is not None:
        shape = call.form.shape if call.axis < 0 else with_length(call.form.shape, call.axis, "n")
        parts += [shared_of(call, call.form.dtype), shape]
    elif operand or call.op is not None:
        parts.append(operand or "a number")
    if call.root >= 0:
        parts += ["root=", call.root]
    if call.more:
        parts.append(call.more)
    return f"{call.name}({signatures.in_words(parts)})"
