from mpjpy.comm._context cimport Context, Pending, Receive
from mpjpy.comm._engine cimport Engine


cdef int abandon(Engine engine, error, Pending pending, Pending receive) except -1
cdef bint withdraw(Engine engine, Pending receive) except -1
cdef object unfinished(Engine engine, Pending pending, Pending receive)
cdef Pending abandoned(Context context, int source, int tag)
cdef Receive original(Pending earlier)
cdef Pending take_over(Pending earlier, out, status)
