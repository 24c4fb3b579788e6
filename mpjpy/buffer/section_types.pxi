# The types of sections, by the codes in their headers.
#
# Uses: no other file

cdef enum:
    NO_SECTION = -1
    PLAIN_HEADER_BYTES = 8

cdef object TYPE = Type, DTYPE = np.dtype
cdef list TYPES = [Type(code) if code in list(Type) else None for code in range(OTHER_CODE + 1)]
cdef list JAVA_TYPES = [wire_type(argument_checks.section_dtype(code)) for code in range(OBJECT_CODE)]
cdef dict JAVA_CODES = {each.description: code for code, each in enumerate(JAVA_TYPES)}


cdef inline WireType element_type_of(described, int* code):
    """Return the element type of a section of this `Type` or dtype, or None for OBJECT, and set `code`."""
    code[0] = saturated(described) if type(described) is TYPE else NO_SECTION
    if 0 <= code[0] < OBJECT_CODE:
        return <WireType>JAVA_TYPES[code[0]]
    dtype = described
    if type(described) is str or type(described) is type:
        try:
            dtype = DTYPE(described)
        except TypeError:
            pass
    if not (isinstance(dtype, cnp.dtype) and cnp.PyDataType_ISNUMBER(dtype)):
        dtype = None if code[0] == OBJECT_CODE else argument_checks.section_dtype(described)
    cdef WireType element_type = None if dtype is None else wire_type(dtype)
    code[0] = OBJECT_CODE if dtype is None else JAVA_CODES.get(element_type.description, OTHER_CODE)
    return element_type


cdef inline Element element_for(WireType element_type, cnp.ndarray array, bint big, str where):
    """Map the elements of `array` to those of a section, or raise TypeMismatchError."""
    dtype = <object>cnp.PyArray_DESCR(array)
    try:
        return element_type.element(dtype, big)
    except TypeMismatchError:
        raise buffer_errors.wrong_dtype(element_type, dtype, where) from None
