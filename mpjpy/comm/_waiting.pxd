from mpjpy.comm._context cimport Pending
from mpjpy.comm._engine cimport Engine

cdef enum:
    FOREVER = -1


cdef class Condition(Pending):
    cdef object check


cpdef double seconds(object timeout) except? -2
cdef bint wait(Engine engine, Pending pending, double timeout) except -1
cdef bint test(Engine engine, Pending pending) except -1
