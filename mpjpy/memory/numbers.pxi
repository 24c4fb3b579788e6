# Loads and stores one number of the native byte order, at an address that need not be aligned.
# Uses: no other file

cdef enum NumberType:
    OTHER_TYPE  # NumPy reads and writes these
    BOOL
    FLOAT32
    FLOAT64
    INT8
    INT16
    INT32
    INT64
    UINT8
    UINT16
    UINT32
    UINT64


cdef union Number:
    int8_t i8
    int16_t i16
    int32_t i32
    int64_t i64
    uint8_t u8
    uint16_t u16
    uint32_t u32
    uint64_t u64
    float f32
    double f64


# Exact types, since a subclass may carry a unit, and np.timedelta64 derives from np.integer.
cdef frozenset INTEGER_TYPES = frozenset([bool, *[np.dtype(code).type for code in "bBhHiIlLqQ"]])
cdef frozenset FLOAT_TYPES = frozenset([np.float32, np.float64])


cdef NumberType number_type_of(cnp.dtype dtype) noexcept:
    cdef int number = dtype.type_num
    cdef Py_ssize_t size = dtype.itemsize
    if not cnp.PyArray_ISNBO(dtype.byteorder):
        return OTHER_TYPE
    if cnp.PyTypeNum_ISSIGNED(number):
        return INT8 if size == 1 else INT16 if size == 2 else INT32 if size == 4 else INT64
    if cnp.PyTypeNum_ISUNSIGNED(number):
        return UINT8 if size == 1 else UINT16 if size == 2 else UINT32 if size == 4 else UINT64
    if number == cnp.NPY_DOUBLE:
        return FLOAT64
    return FLOAT32 if number == cnp.NPY_FLOAT else BOOL if number == cnp.NPY_BOOL else OTHER_TYPE


cdef inline void copy_number(void* target, const void* source, NumberType kind) noexcept:
    if kind in (FLOAT64, INT64, UINT64):
        memcpy(target, source, 8)
    elif kind in (FLOAT32, INT32, UINT32):
        memcpy(target, source, 4)
    elif kind in (INT16, UINT16):
        memcpy(target, source, 2)
    else:
        memcpy(target, source, 1)


cdef inline object load_number(const char* source, NumberType kind):
    """Return a Python bool, int or float."""
    cdef Number number
    number.u64 = 0
    copy_number(&number, source, kind)
    if kind == FLOAT64:
        return number.f64
    elif kind == FLOAT32:
        return number.f32
    elif kind == BOOL:
        return number.u8 != 0
    elif kind == INT8:
        return number.i8
    elif kind == INT16:
        return number.i16
    elif kind == INT32:
        return number.i32
    elif kind == INT64:
        return number.i64
    elif kind == UINT8:
        return number.u8
    elif kind == UINT16:
        return number.u16
    elif kind == UINT32:
        return number.u32
    return number.u64


cdef inline bint store_float(char* target, NumberType kind, double value) noexcept:
    cdef float narrow
    if kind == FLOAT64:
        memcpy(target, &value, 8)
        return True
    if kind != FLOAT32 or fabs(value) > FLT_MAX:
        return False
    narrow = <float>value
    memcpy(target, &narrow, 4)
    return True


cdef inline bint store_integer(char* target, NumberType kind, int64_t value) noexcept:
    cdef Number number
    cdef bint fits
    if kind in (FLOAT32, FLOAT64):
        # A larger integer could be rounded twice on its way to a float32.
        fits = -(<int64_t>1 << 53) <= value <= <int64_t>1 << 53
        return fits and store_float(target, kind, <double>value)
    elif kind == BOOL:
        number.u8, fits = value != 0, True
    elif kind in (INT8, UINT8):
        number.u8 = <uint8_t>value
        fits = value == number.i8 if kind == INT8 else value == number.u8
    elif kind in (INT16, UINT16):
        number.u16 = <uint16_t>value
        fits = value == number.i16 if kind == INT16 else value == number.u16
    elif kind in (INT32, UINT32):
        number.u32 = <uint32_t>value
        fits = value == number.i32 if kind == INT32 else value == <int64_t>number.u32
    else:
        number.i64, fits = value, kind == INT64 or value >= 0
    if fits:
        copy_number(target, &number, kind)
    return fits


cdef inline int store_number(char* target, NumberType kind, value) except -1:
    """Store a plain number that fits. Otherwise return 0, for the caller to convert or refuse it."""
    cdef int overflow = 0
    cdef int64_t integer
    cdef object cls = type(value)
    if cls is not int:
        if cls is float or cls in FLOAT_TYPES:
            return store_float(target, kind, value)
        if cls not in INTEGER_TYPES:
            return False
    integer = PyLong_AsLongLongAndOverflow(value, &overflow)
    return not overflow and store_integer(target, kind, integer)
