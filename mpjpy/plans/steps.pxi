# Takes a step of a plan: checks the caller, finds the program, and starts its run.
#
# Uses: arguments.pxi, plan_state.pxi, actions.pxi, programs.pxi, program_cache.pxi, forms.pxi, runs.pxi

cdef extern from "Python.h":
    Py_ssize_t PyDict_GET_SIZE(dict entries)

cdef Program UNKNOWN_FORM = Program.__new__(Program)  # the result of a search that has found nothing


cdef inline object step_on_fields(Plan plan, Action action, tuple fields, timeout):
    """Take a step in place. The `fields` are the call's arguments, which may be one dict."""
    if is_one_dict(fields):
        action, fields = keyed(plan, action, dict(fields[0])), tuple(fields[0].values())
    return step_and_wait(plan, action, fields, timeout)


cdef inline bint is_one_dict(tuple fields) noexcept:
    return PyTuple_GET_SIZE(fields) == 1 and PyDict_Check(<object>PyTuple_GET_ITEM(fields, 0))


cdef object transfer(Plan plan, Action action, field, out, timeout):
    """Take a step that fills `out`, or else a new array. Both may be dicts."""
    cdef tuple fields = (field, out)
    try:
        if isinstance(field, dict):
            field = dict(field)
            if not field:
                raise ValueError("expected at least one field, but got none")
            action = keyed(plan, action, field)
            if out is None:
                out = {key: new_result(action, each, f"field[{key!r}]") for key, each in field.items()}
            fields = (*field.values(), *outs_by_key(field, out))
        elif out is None:
            out = new_result(action, field, "field")
            fields = field, out
    except Exception as error:
        action = refused(action, error)
    step_and_wait(plan, action, fields, timeout)
    return out


cdef object new_result(Action action, field, str where):
    if action.refusal is not None:
        return None
    if type(field) is not cnp.ndarray:
        field = checked_source(field, action.source_shape, where)
    if action.allocate is None and starts_with(field, action.source_shape):
        return new_rows(field, action.shape[0])
    return (action.allocate or EMPTY)(action.shape + field.shape[len(action.source_shape):], field.dtype)


cdef object result_of(Action action, tuple fields):
    """Return what the request of an unfinished step gives in the end."""
    if not action.reads:
        return None
    return fields[1] if action.step.keys is None else dict(zip(action.step.keys, fields[action.reads:]))


cdef inline object step_and_wait(Plan plan, Action action, tuple fields, timeout):
    """A warm step that ends at once needs only its program, and the addresses of its fields."""
    if timeout is not None or not may_run_warm(plan, action):
        return wait_for_step(plan, action, fields, timeout, None, None)
    cdef Program program = known_program(plan, action, fields)
    if program is None or program.stores is not None or program.collides or (
        (program.may_collide or action.reads) and share_memory(fields)
    ):
        return wait_for_step(plan, action, fields, None, UNKNOWN_FORM if program is None else program, None)
    cdef StepRun run = <StepRun>plan.idle_run
    number_step(plan, action, run)
    run.c.is_buffered = False
    run.start_program(program, fields)
    plan.queue.steps_taken += 1
    if run.spin_with_gil() and run.has_come_as_expected():
        return plan.shift(fields[-1]) if action.is_shifted else None
    plan.idle_run = None
    run.plan, run.action, run.program, run.fields, run.arrays = plan, action, program, fields, fields
    run.result = result_of(action, fields)
    return wait_for_step(plan, action, fields, None, program, run)


cdef inline bint may_run_warm(Plan plan, Action action) noexcept:
    """Tell whether no check of `enter` or `start_step` could find anything."""
    return not (
        plan.idle_run is None or plan.queue.caller or plan.queue.holder or plan.queue.had_overlap
        or action.refusal is not None or not has_nothing_due(plan.context)
        or PyDict_GET_SIZE(plan.context.dropped_steps) or PyDict_GET_SIZE(plan.context.departed)
    )


cdef object wait_for_step(Plan plan, Action action, tuple fields, timeout, Program program, StepRun run):
    """Start the step, unless it has a `run` already, and take it to its end."""
    cdef double limit = -1
    enter(plan)
    try:
        if timeout is not None:
            try:
                limit = checked_timeout(timeout)
            except ValueError as error:
                action = refused(action, error)
        if run is None:
            run = start_step(plan, action, fields, program)
        if not run.wait(limit):
            raise timed_out(run, limit, None)
        if run.context.failures or run.context.engine.has_deferred_work:
            raise_failures(run.context)
    except BaseException as error:
        if run is not None:
            leave_to_request(run, error)
        raise
    finally:
        plan.queue.caller = 0
    try:
        result = run.value()
    except BaseException as error:
        interrupt = interrupt_in(error)  # a signal's handler may run while NumPy combines
        if interrupt is None:
            raise
        interrupt.request = request_for(run)
        raise interrupt
    run.reset()
    plan.idle_run = run
    return result


cdef Request step_and_return(Plan plan, Action action, tuple fields):
    cdef Request request = new_request(plan.context)
    cdef StepRun run = None
    if is_one_dict(fields):
        action, fields = keyed(plan, action, dict(fields[0])), tuple(fields[0].values())
    enter(plan)
    try:
        run = start_step(plan, action, fields, None)
        run.destination = new_destination(plan.context.engine, run.fields, run)
        run.send_buffered()
    except BaseException as error:
        if run is not None:
            leave_to_request(run, error)
        raise
    finally:
        plan.queue.caller = 0
    bind_request(request, run)
    return return_request(request, plan.comm, None)


cdef int leave_to_request(StepRun run, error) except -1:
    """Let a step go on whose call is about to raise `error`, and no longer read the fields."""
    try:
        run.send_buffered()
    except MemoryError:
        error.add_note(PAYLOAD_IN_USE)
    error.request = request_for(run)
    return 0


cdef inline int enter(Plan plan) except -1:
    plan.context.check_usable()
    if plan.queue.holder:
        plan.queue.check_not_held()
    if plan.queue.caller:
        plan.queue.had_overlap = True
        raise step_errors.overlapping_threads()
    plan.queue.caller = PyThread_get_thread_ident()
    return 0


cdef inline void number_step(Plan plan, Action action, StepRun run) noexcept:
    run.c.number = run.step_number = plan.queue.steps_taken + 1
    run.c.code = action.code | MPJ_ON_ANOTHER_THREAD * (PyThread_get_thread_ident() != plan.queue.maker)
    run.c.reduction.op = action.op


cdef inline StepRun start_step(Plan plan, Action action, tuple fields, Program program):
    """If this fails with an Exception, the step counts, and the peers are told."""
    cdef StepRun run = <StepRun>plan.idle_run
    plan.idle_run = None
    if run is None:
        run = StepRun.__new__(StepRun)
        run.attach(plan.queue)
    run.plan, run.action = plan, action
    number_step(plan, action, run)
    try:
        if action.refusal is not None:
            raise action.refusal
        if plan.queue.had_overlap and plan.queue.caller != plan.queue.maker:
            raise step_errors.overlapping_threads()
        if plan.context.dropped_steps and plan.context.dropped_steps.pop(plan.queue.tag, None) is not None:
            raise step_never_waited_for()
        run.result = result_of(action, fields)
        find_program(plan, run, fields, program)
        run.c.is_buffered = run.program.collides or run.program.may_collide and share_memory(run.fields)
        run.start_program(run.program, run.arrays)
    except Exception as error:
        give_up_step(plan, action, error)
        raise
    plan.queue.steps_taken += 1
    if len(plan.context.departed):
        note_departed_readers(run)
    return run


cdef inline int find_program(Plan plan, StepRun run, tuple fields, Program program) except -1:
    """`program` is what the caller has found for `fields`, or None if it has not looked."""
    if plan.programs is None:
        plan.programs = ProgramCache.__new__(ProgramCache)
    elif program is None:
        program = known_program(plan, run.action, fields)
    program = None if program is UNKNOWN_FORM else program
    if program is None and not are_ordinary(fields, plan._leading_shape, run.action):
        fields = tuple(plan._checked(run.action.step, fields))
        program = known_program(plan, run.action, fields)
    if run.action.reads and share_memory(fields):
        fields = tuple([field.copy() for field in fields[:run.action.reads]]) + fields[run.action.reads:]
        program = known_program(plan, run.action, fields)
    run.fields = run.arrays = fields
    if program is not None and program.stores is not None:
        staging, program.staging = program.staging, None  # a run that overlaps this one gets its own
        run.arrays += staging or tuple([np.empty(shape, dtype) for shape, dtype in program.staging_forms])
    check_step(plan.context.engine, run, fields)
    if program is None:
        run.arrays = tuple(run.built_views().operands)
        program = compile_step(plan, run.views, run.arrays)
        keep_program(plan, run.action, fields, program)
    run.program = program
    return 0


cdef bint are_ordinary(tuple fields, tuple leading, Action action) except -1:
    """Tell quickly that the fields would pass the plan's `_checked` as they are."""
    cdef cnp.ndarray array
    cdef Py_ssize_t number
    cdef int i
    for number, field in enumerate(fields):
        if not action.reads or number < action.reads:
            if not starts_with(field, action.source_shape if action.reads else leading):
                return False
        elif not is_result_for(field, fields[number - action.reads], action):
            return False
        array = field
        if has_metadata(<cnp.dtype>cnp.PyArray_DESCR(array)) or not (
            array.ndim and cnp.PyArray_ISWRITEABLE(array) and cnp.PyArray_ISNUMBER(array)
        ) or action.combines and cnp.PyArray_ISCOMPLEX(array):
            return False
        for i in range(array.ndim):
            if not array.strides[i]:
                return False
    return len(fields) > 0


cdef bint is_result_for(out, cnp.ndarray field, Action action) except -1:
    cdef Py_ssize_t axes = len(action.shape)
    return starts_with(out, action.shape) and out.dtype is field.dtype and (
        (<cnp.ndarray>out).ndim == field.ndim and not memcmp(
            (<cnp.ndarray>out).shape + axes, field.shape + axes, (field.ndim - axes) * sizeof(cnp.npy_intp)
        )
    )


cdef int give_up_step(Plan plan, Action action, error) except -1:
    """Send the peers a notice in place of the data, and drop their messages as those come."""
    cdef StepRun run = StepRun.__new__(StepRun)
    plan.queue.steps_taken += 1
    plan.queue.last_failed_step = plan.queue.steps_taken
    dests, sources = plan._peers(action.step)
    notice = stream_to_send(step_errors.notice_of_failure(action.step.name, error), AS_STORED, False)
    run.attach(plan.queue)
    builder = step_schedules.messages(0, tuple(dests), tuple(sources))
    run.program = new_program(plan, builder, [notice] * len(dests), [])
    run.c.number, run.c.code = plan.queue.steps_taken, FAILED
    run.start_program(run.program, ())
    run.send_buffered()
    wake_progress_thread(plan.context.engine)
    return 0
