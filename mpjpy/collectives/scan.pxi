# Results over the lower ranks. Both ways return them without this rank's value, and with it.


cdef tuple scan_by_doubling(Call call, Operand operand):
    """Hillis and Steele's algorithm: the reach of each result doubles in each round."""
    cdef int reach = 1
    cdef Receive receive
    before, total = None, operand.value
    while reach < call.size:
        if call.rank + reach < call.size:
            send(call, call.rank + reach, total)
        receive = expect(call, call.rank - reach, None) if call.rank >= reach else None
        finish_round(call)
        if receive is not None:
            lower = receive.value()
            before = lower if before is None else operand.join(lower, before)
            total = operand.join(lower, total)
        reach *= 2
    return before, total


cdef tuple scan_in_turn(Call call, apply, value):
    """One rank after another, since a user's function may not be associative."""
    cdef Receive receive
    before = failure = None
    if call.rank:
        receive = expect(call, call.rank - 1, None)
        finish_round(call)
        before = receive.value()
        try:
            value = apply(before, value)
        except Exception as error:  # the later ranks still wait for this one
            failure = error
    if call.rank + 1 < call.size:
        send(call, call.rank + 1, value)
        finish_round(call)
    if on_any_rank(call, failure is not None):
        accounts = explain(call, call.name + f", whose op raised {failure!r}" * (failure is not None))
        raise failure or signatures.disagreement(accounts)
    return before, value
