# Waits for all of several requests, or for any one.
#
# A loop of `wait_any` over n requests must not take n * n steps. So a call that scans its list notes
# each request's `position`. When such a request ends, it joins the engine's `completed_for_any`,
# where the next call finds it without a scan.
#
# Uses: engine.pxi, operations.pxi, progress.pxi, deferred_work.pxi, waiting.pxi, requests.pxi

cdef enum:
    SHORT_LIST = 32  # requests, which are always scanned

cdef double SCAN_SECONDS = 20e-9  # for each request of a list


@cython.final
@cython.internal
cdef class AnyCompletion(OperationGroup):
    """An operation that is ready when any request ends that a `wait_any` has scanned."""

    needs_any = True
    cdef Engine engine
    cdef uint64_t completions_before

    cdef bint ready(self) except -1:
        return self.engine.completions_for_any != self.completions_before


cdef list checked_requests(requests):
    requests = list(requests)
    for request in requests:
        if type(request) is not Request:
            raise engine_errors.not_a_request(request)
    return requests


cdef int raise_failures_of_contexts(list requests) except -1:
    cdef Request request
    for request in requests:
        if request.operation is not None:
            raise_failures(request.operation.context)
    return 0


def wait_all(requests, timeout=None):
    """Wait for all of `requests`, and return their values in order.

    If some failed, the first one's error is raised once all have ended, with the others as notes;
    `wait` still gives each of the other values.
    """
    cdef Request request
    cdef double limit = checked_timeout(timeout)
    cdef OperationGroup group = OperationGroup.__new__(OperationGroup)
    requests = checked_requests(requests)
    _recording = record_call((<Request>requests[0]).engine, "wait_all") if requests else None
    active = [request for request in requests if request.state == ACTIVE]
    if active:
        group.members = [request.operation for request in active]
        if not wait((<Request>active[0]).engine, group, limit):
            for request in active:
                if request.operation is not None:
                    request.operation.was_cut_short = not request.operation.done
            raise timed_out(group, limit, active[group.finished])
        raise_failures_of_contexts(active)
    for request in active:
        take_outcome(request)
    for request in requests:
        request.reported = True
        list_remove(request)
    errors = [request.outcome for request in requests if request.state == RAISED]
    if errors:
        raise engine_errors.first_of(errors)
    return [request.outcome for request in requests]


def wait_any(requests, timeout=None):
    """Wait for one of `requests`, and return (its index, its value).

    Requests whose value was already returned are passed over, so a loop gets each one once.
    """
    cdef double limit = checked_timeout(timeout), start = now()
    cdef AnyCompletion awaited = AnyCompletion.__new__(AnyCompletion)
    cdef Py_ssize_t index = -1
    if type(requests) is not list and type(requests) is not tuple:
        requests = list(requests)
    if requests and type(requests[0]) is Request:
        _recording = record_call((<Request>requests[0]).engine, "wait_any")
    awaited.peer, awaited.members = NO_RANK, []
    if len(requests) > SHORT_LIST and type(requests[0]) is Request:
        awaited.engine = (<Request>requests[0]).engine
        index = find_without_scan(awaited, requests, start + len(requests) * SCAN_SECONDS)
    while index < 0:
        index = scan_requests(awaited, checked_requests(requests))
        if index < 0 and not wait(
            awaited.engine, awaited, limit if limit < 0 else max(limit - (now() - start), 0)
        ):
            raise timed_out(awaited, limit, None)
    raise_failures_of_contexts([requests[index]])
    return index, report_outcome(requests[index])


cdef Py_ssize_t find_without_scan(AnyCompletion awaited, requests, double deadline) except -2:
    """Return the index of a request that was scanned before and ends by `deadline`, or else -1."""
    cdef Engine engine = awaited.engine
    cdef Request request
    cdef Py_ssize_t index
    while True:
        while engine.completed_for_any.first:
            request = <Request>engine.completed_for_any.first
            index = index_of_request(request, requests)
            if index >= 0:
                end_wait(engine)
                return index
            list_add(&engine.completed, request)
        if now() > deadline:
            return -1
        progress_step(engine, awaited, False, False)


cdef Py_ssize_t index_of_request(Request request, requests) noexcept:
    """Look where the last scan found it, and as far before that as the list has shrunk since."""
    cdef PyObject** items = PySequence_Fast_ITEMS(requests)
    cdef Py_ssize_t index, length = len(requests)
    if request.position < length and items[request.position] == <PyObject*>request:
        return request.position
    for index in range(
        max(request.position - max(request.list_length - length, 0), 0), min(request.position, length)
    ):
        if items[index] == <PyObject*>request:
            return index
    return -1


cdef Py_ssize_t scan_requests(AnyCompletion awaited, list requests) except -2:
    """Return the index of the first request that has ended. If none has, fill `awaited` and return -1."""
    cdef Request request
    cdef Py_ssize_t index, found = -1
    awaited.members = []
    for index in range(len(requests)):
        request = <Request>requests[index]
        if request.reported:
            continue
        request.position, request.list_length = index, len(requests)
        if request.state != ACTIVE or request.operation.done:
            list_add(&request.engine.completed_for_any, request)
            found = index if found < 0 else found
        else:
            awaited.members.append(request.operation)
            awaited.engine, awaited.context = request.engine, request.operation.context
    if found < 0 and not awaited.members:
        raise engine_errors.all_requests_returned()
    if found < 0:
        awaited.completions_before = awaited.engine.completions_for_any
    return found
