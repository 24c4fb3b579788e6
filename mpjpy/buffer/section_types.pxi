# The types of sections, by the codes in their headers.
#
# Uses: no other file

cdef enum:
    NO_SECTION = -1
    PLAIN_HEADER_BYTES = 8

cdef object TYPE = Type, DTYPE = np.dtype
cdef dict TYPES = {int(each): each for each in Type}
cdef list JAVA_TYPES = [wire_type(argument_checks.section_dtype(code)) for code in range(OBJECT_CODE)]
cdef dict JAVA_CODES = {each.description: code for code, each in enumerate(JAVA_TYPES)}


cdef WireType element_type_of(described):
    """Return the element type of a section of this `Type` or dtype, or None for OBJECT."""
    cdef Py_ssize_t code = saturated(described) if type(described) is TYPE else NO_SECTION
    if 0 <= code <= OBJECT_CODE:
        return None if code == OBJECT_CODE else JAVA_TYPES[code]
    dtype = described
    if type(described) is str or type(described) is type:
        try:
            dtype = DTYPE(described)
        except TypeError:
            pass
    if isinstance(dtype, cnp.dtype) and cnp.PyDataType_ISNUMBER(dtype):
        return wire_type(dtype)
    dtype = argument_checks.section_dtype(described)
    return None if dtype is None else wire_type(dtype)


cdef Element element_for(WireType element_type, cnp.ndarray array, bint big, str where):
    """Map the elements of `array` to those of a section, or raise TypeMismatchError."""
    dtype = <object>cnp.PyArray_DESCR(array)
    try:
        return element_type.element(dtype, big)
    except TypeMismatchError:
        raise buffer_errors.wrong_dtype(element_type, dtype, where) from None
