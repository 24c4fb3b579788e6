# The state of one collective call, on which all the later files work.
#
# Uses: no other file

cdef tuple ONCE = (None,)


cdef class Call(Run):
    """One collective call, which runs one schedule after another. A coroutine awaits it for each.

    begun, settled   the handshake has started; no more packets are due
    is_resumed       the handshake has started before the opener, in warm_calls.pxi
    recording        None, or the WarmCall that this call fills in
    warm             None, or the WarmCall whose operands it uses
    explainer        the coroutine function that words a disagreement, if not `raise_disagreement`
    otherwise        the continuation, if MPI's own collective is not used
    dest             who gets the result: a rank, EVERYONE, or a constant of reductions
    tensors          the `out` that the program gave, if it may hold PyTorch's tensors
    pending_outs     what a non-blocking call will write
    """

    def __dealloc__(self):
        free(self.held.data)
        PyMem_Free(self.arrived)
        PyMem_Free(self.operands)

    def __await__(self):
        return iter(ONCE)
