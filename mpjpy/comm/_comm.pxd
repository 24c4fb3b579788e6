from mpjpy.collectives._collectives cimport Collectives
from mpjpy.engine._engine cimport Context


cdef class Comm:
    cdef readonly Context _context
    cdef readonly object _members
    cdef Collectives collectives
    cdef int order
    cdef object order_name
    cdef dict __dict__
    cdef object __weakref__
