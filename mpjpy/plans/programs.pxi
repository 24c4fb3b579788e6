# A step's schedule with its operands, for one form of fields: their dtypes, shapes and strides.
#
# The operands lie in the step's *arrays*: the fields, and then staging arrays, in which messages wait
# to be stored in rank order. Their addresses are relative to those arrays, so a program serves any
# fields of its form. Where a field is on a device, or NumPy must combine it, it serves only one step.
#
# Uses: plan_state.pxi, step_views.pxi

cdef enum:
    KEPT_BINDINGS = 4  # for one peer, which may change its layout or byte order at any step
    KEPT_SCHEDULES = 64
    # About what a program takes for itself, and for each array that it reads or writes.
    PROGRAM_BYTES = 1024
    PART_BYTES = 768

cdef int COPIED = step_schedules.COPIED, COPY_TARGET = step_schedules.COPY_TARGET, SENT = step_schedules.SENT


@cython.final
@cython.internal
cdef class Program:
    """The `schedule` of a step's messages, and if it `is_reusable` that of its `stores`.

    bindings   for each operand that receives, the streams for what its peer has sent so far
    nbytes     an estimate of the memory that it keeps alive
    staging    arrays that no run is using, or None
    halves     the staged float16 terms of a sum, their targets, and the number of each one's cell
    """

    cdef Schedule schedule, stores
    cdef mpj_operand* operands
    cdef mpj_operand store_operands[2]
    cdef list streams, form_owners
    cdef dict bindings
    cdef bytes form
    cdef Program next_in_bucket
    cdef uint64_t nbytes
    cdef tuple staging, staging_forms, halves
    cdef bint is_reusable, is_long, collides, may_collide

    def __dealloc__(self):
        PyMem_Free(self.operands)


cdef Schedule schedule_of(Plan plan, builder):
    schedule = plan.queue.schedules.get(builder)
    if schedule is None:
        if len(plan.queue.schedules) >= KEPT_SCHEDULES:
            plan.queue.schedules.clear()
        schedule = plan.queue.schedules[builder] = plan.queue.compile(builder)
    return schedule


cdef Program new_program(Plan plan, builder, list sent, list copies):
    """`sent` has a stream for each send, and `copies` a pair for each copy."""
    cdef Program program = Program.__new__(Program)
    cdef OperandName name
    cdef Stream stream
    cdef uint64_t nbytes = 0
    cdef int i
    program.schedule, program.streams, program.bindings = schedule_of(plan, builder), [sent, copies], {}
    program.operands = <mpj_operand*>PyMem_Calloc(program.schedule.operand_count + 1, sizeof(mpj_operand))
    if not program.operands:
        raise MemoryError()
    for i in range(program.schedule.operand_count):
        name = program.schedule.names[i]
        if name.buffer == SENT or name.buffer == COPIED or name.buffer == COPY_TARGET:
            stream = sent[name.rank] if name.buffer == SENT else copies[name.rank][name.buffer == COPY_TARGET]
            program.operands[i] = stream.c
            nbytes += stream.c.size
        else:
            program.operands[i].binding = MPJ_UNBOUND
    program.is_long = nbytes >= LONG_SCHEDULE
    return program


cdef Stream stream_to_send(payload, int order, bint is_kept):
    cdef Outgoing frame = encode(payload, order)
    description = frame.description
    frame.skip(len(description))
    cdef Stream stream = stream_of(frame, False)
    describe(stream, description, is_kept)
    return stream


cdef Program compile_step(Plan plan, StepViews views, tuple arrays):
    """Return the program of `views`, on its operands `arrays`. If it is not reusable, copy locally now."""
    cdef bint is_reusable = not views.stores or has_loops(views)
    cdef list copies = []
    for array in arrays:
        is_reusable &= type(array) is cnp.ndarray
    for sources, targets in views.copies:
        copies.append(streams_of_copy(sources, targets)) if is_reusable else assign(sources, targets)
    cdef list sent = [stream_to_send(payload, plan.comm.order, True) for _, payload in views.sends]
    builder = step_schedules.messages(
        len(copies), tuple([r for r, _ in views.sends]), tuple([r for r, _ in views.receives])
    )
    if is_reusable:
        for stream in sent + [each for pair in copies for each in pair]:
            make_relative(stream, arrays, views.origins)
    cdef Program program = new_program(plan, builder, sent, copies)
    program.is_reusable, program.collides = is_reusable, views.collides or not is_reusable
    program.may_collide = views.may_collide
    program.nbytes = PROGRAM_BYTES + PART_BYTES * len(views.origins) + views.nbytes
    if is_reusable and views.stores:
        program.staging_forms = tuple([(array.shape, array.dtype) for array in arrays[len(views.fields):]])
        compile_stores(plan, program, views, arrays)
    return program


cdef bint has_loops(StepViews views) except -1:
    """Tell whether the kernels can do the step's arithmetic."""
    cdef cnp.dtype dtype
    for source, _ in views.stores if views.step.op else ():
        dtype = <cnp.dtype>cnp.PyArray_DESCR(source)
        if cnp.PyArray_ISUSERDEF(source) or type_of(dtype.kind, dtype.itemsize) == NO_TYPE:
            return False
    return True


cdef tuple streams_of_copy(list sources, list targets):
    """Each source is an array or an Indexed, with the type and the shape of its target."""
    cdef Cursor giving = Cursor.__new__(Cursor), taking = Cursor.__new__(Cursor)
    cdef ArrayHeader header
    for source, target in zip(sources, targets):
        array, indexes, axis = parts_of(source)
        header = header_of(array, axis, indexes, AS_STORED, False)
        giving.add_layout(header.layout(array, axis, indexes))
        array, indexes, axis = parts_of(target)
        taking.add_layout(header.layout(array, axis, indexes))
    return stream_of(giving, False), stream_of(taking, False)


cdef int compile_stores(Plan plan, Program program, StepViews views, tuple arrays) except -1:
    """A sum of float16 is kept apart, since each cell's total must be rounded only once."""
    cdef Stream source, target
    cdef cnp.dtype dtype
    cdef list halves = [], others = [], types = []
    for pair in views.stores:
        dtype = <cnp.dtype>cnp.PyArray_DESCR(pair[0])
        if not cnp.PyArray_NBYTES(pair[0]):
            continue
        if views.step.op == "sum" and dtype.kind == b"f" and dtype.itemsize == 2:
            halves.append(pair)
        else:
            others.append(pair)
            types.append(type_of(dtype.kind, dtype.itemsize))
    source, target = streams_of_copy([pair[0] for pair in others], [pair[1] for pair in others])
    if views.step.op:
        set_types(target, source, bytes(types))
    streams = [source, target]
    if halves:
        terms, cells = map(list, zip(*halves))
        program.halves = (*streams_of_copy(terms, cells), cell_numbers(cells, views.origins))
        streams += program.halves[:2]
    for stream in streams:
        make_relative(stream, arrays, views.origins)
    program.streams.append(streams)
    program.store_operands[0], program.store_operands[1] = source.c, target.c
    program.stores = schedule_of(plan, step_schedules.stores(views.step.op is not None))
    program.is_long |= source.c.size >= LONG_SCHEDULE
    return 0


cdef int add_binding(Program program, int operand, Stream stream) except -1:
    """Let the executor find `stream` for the peer's later messages with the same description."""
    cdef list streams = [stream]
    if operand in program.bindings:
        streams += program.bindings[operand][:KEPT_BINDINGS - 1]
    cdef mpj_operand* previous = &program.operands[operand]
    program.bindings[operand] = streams
    program.is_long |= stream.c.size >= LONG_SCHEDULE
    for stream in streams:
        previous.alternative = &stream.c
        previous = &stream.c
    previous.alternative = NULL
    return 0


cdef bint store(Run run, Program program) except -1:
    """Write or combine what has arrived into the fields.

    If an integer wraps on the way, change nothing and return False: its total may still fit.
    """
    if program.halves is None:
        return run.run_locally(program.stores, program.store_operands)
    cdef Stream cells = program.halves[1], packed = Stream.__new__(Stream)
    cdef Py_ssize_t size = cells.c.size
    cdef bytearray values = bytearray(2 * size)
    set_bytes(&packed.c, <char*>values + size, size)
    copy_stream(packed, program.halves[0], run.c.bases)
    set_bytes(&packed.c, <char*>values, size)
    copy_stream(packed, cells, run.c.bases)
    cdef FloatMode mode = use_default_float_mode()
    try:
        add_halves(values, <char*>values + size, size // 2, program.halves[2])
    finally:
        restore_float_mode(mode)
    if not run.run_locally(program.stores, program.store_operands):
        return False
    copy_stream(cells, packed, run.c.bases)
    return True
