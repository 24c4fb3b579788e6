from mpjpy.collectives._collectives cimport Call
from mpjpy.engine._engine cimport Context


cdef class Comm:
    cdef readonly Context _context
    cdef readonly object _members
    cdef Call call
    cdef int order
    cdef object order_name
    cdef dict __dict__
    cdef object __weakref__
