from mpjpy.engine._engine cimport Context


cdef class Endpoint:
    cdef public Context _context
    cdef int order
    cdef object order_name
