# Takes a step of a plan: checks the caller, finds the program, and starts its run.
#
# Uses: arguments.pxi, plan_state.pxi, actions.pxi, programs.pxi, program_cache.pxi, forms.pxi, runs.pxi

cdef extern from "Python.h":
    Py_ssize_t PyDict_GET_SIZE(dict entries)

cdef Program UNKNOWN_FORM = Program.__new__(Program)  # the result of a search that has found nothing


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
    plan.steps_taken += 1
    if run.spin_with_gil() and run.has_come_as_expected():
        return fields[1] if action.reads else None
    plan.idle_run = None
    run.plan, run.action, run.program, run.fields, run.arrays = plan, action, program, fields, fields
    run.result = fields[1] if action.reads else None
    return wait_for_step(plan, action, fields, None, program, run)


cdef inline bint may_run_warm(Plan plan, Action action) noexcept:
    """Tell whether no check of `enter` or `start_step` could find anything."""
    return not (
        plan.idle_run is None or plan.caller or plan.queue.holder or plan.was_contested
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
        plan.caller = 0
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
        plan.caller = 0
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
    if plan.caller:
        plan.was_contested = True
        raise step_errors.contested()
    plan.caller = PyThread_get_thread_ident()
    return 0


cdef inline void number_step(Plan plan, Action action, StepRun run) noexcept:
    run.c.number = run.step_number = plan.steps_taken + 1
    run.c.code = action.code | MPJ_ON_ANOTHER_THREAD * (PyThread_get_thread_ident() != plan.maker)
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
        if plan.was_contested and plan.caller != plan.maker:
            raise step_errors.contested()
        if plan.context.dropped_steps and plan.context.dropped_steps.pop(plan.tag, None) is not None:
            raise step_never_waited_for()
        run.result = fields[1] if action.reads else None
        find_program(plan, run, fields, program)
        run.c.is_buffered = run.program.collides or run.program.may_collide and share_memory(run.fields)
        run.start_program(run.program, run.arrays)
    except Exception as error:
        give_up_step(plan, action, error)
        raise
    plan.steps_taken += 1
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
        fields = fields[0].copy(), fields[1]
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
    cdef int i
    for field in fields:
        if not starts_with(field, leading):
            return False
        array = field
        if has_metadata(<cnp.dtype>cnp.PyArray_DESCR(array)) or not (
            array.ndim and cnp.PyArray_ISWRITEABLE(array) and cnp.PyArray_ISNUMBER(array)
        ) or action.combines and cnp.PyArray_ISCOMPLEX(array):
            return False
        for i in range(array.ndim):
            if not array.strides[i]:
                return False
    return len(fields) and not action.reads


cdef int give_up_step(Plan plan, Action action, error) except -1:
    """Send the peers a notice in place of the data, and drop their messages as those come."""
    cdef StepRun run = StepRun.__new__(StepRun)
    plan.steps_taken += 1
    plan.last_failed_step = plan.steps_taken
    dests, sources = plan._peers(action.step)
    notice = stream_to_send(step_errors.notice_of_failure(action.step.name, error), AS_STORED, False)
    run.attach(plan.queue)
    builder = step_schedules.messages(0, tuple(dests), tuple(sources))
    run.program = new_program(plan, builder, [notice] * len(dests), [])
    run.c.number, run.c.code = plan.steps_taken, FAILED
    run.start_program(run.program, ())
    run.send_buffered()
    wake_progress_thread(plan.context.engine)
    return 0
