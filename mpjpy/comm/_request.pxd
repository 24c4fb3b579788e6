from mpjpy.comm._context cimport Pending, Receive
from mpjpy.comm._engine cimport Engine


cdef class Request:
    cdef Engine engine
    cdef Pending pending
    cdef int state
    cdef bint reported
    cdef bint has_last_step  # `out` is whole only once the value has been taken
    cdef object outcome
    cdef object __weakref__


cdef class Group(Pending):
    cdef readonly list members
    cdef Py_ssize_t finished
    cdef object finish


cdef Request request_for(Engine engine, Pending pending)
cdef Group group_of(list members, object finish)
cdef object timed_out(Pending pending, double timeout, Request request)
