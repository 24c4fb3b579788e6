# What a step does: a call on a plan with its arguments, checked once.
#
# Its `code` goes into the header of each packet: the kind of call, and a detail that tells most other
# arguments apart. The shapes in the messages tell the rest.
#
# Uses: plan_state.pxi

cdef enum:
    FAILED = 0  # the code of a rank that could not take the step
    KIND_BITS = 0xf
    DETAIL_SHIFT = 4
    DETAILS = 1 << 11
    KEPT_ACTIONS = 64

cdef list KINDS = [None]
cdef Py_ssize_t actions_made = 0


@cython.final
@cython.internal
cdef class Action:
    """One kind of step, with the arguments other than its fields.

    If those were bad, it fails with its `refusal`. A *transfer*, such as a redistribution, only
    `reads` so many of its fields, whose shapes start with `source_shape`. The others are their results,
    whose shapes start with `shape`. Those come from `allocate`, or without that are pooled rows.
    """

    cdef object step, refusal, allocate
    cdef tuple source_shape, shape
    cdef int code
    cdef Py_ssize_t serial, reads
    cdef bint combines, is_shifted
    cdef Op op


cdef Action action_of(step, int code):
    global actions_made
    cdef Action action = Action.__new__(Action)
    actions_made += 1
    action.step, action.code, action.serial = step, code, actions_made
    action.reads, action.combines = step.to is not None, step.op is not None
    action.op = MIN if step.op == "min" else MAX if step.op == "max" else SUM
    return action


cdef Action new_kind(step):
    KINDS.append(step.name)
    return action_of(step, len(KINDS) - 1)


cdef Action FACES = new_kind(Step("exchange(corners=False)"))
cdef Action CORNERS = new_kind(Step("exchange", corners=True))
cdef Action FORWARD = new_kind(Step("run")), TRANSFER = new_kind(Step("redistribute"))
cdef Action POSITIONS = new_kind(Step("positions")), EXTENSION = new_kind(Step("extend"))
cdef dict REVERSALS = {}, ACCUMULATIONS = {}
for name in "sum", "min", "max":
    REVERSALS[name] = new_kind(Step(f"reverse(op={name!r})", op=name))
    ACCUMULATIONS[name] = new_kind(Step(f"accumulate(op={name!r})", op=name))
del name


cdef Action refused(Action action, error):
    cdef Action refusing = action_of(action.step, action.code)
    refusing.refusal = error
    return refusing


cdef Action combining(dict actions, op):
    if isinstance(op, str) and op in actions:
        return actions[op]
    return refused(actions["sum"], ValueError(f'op must be "sum", "min" or "max", not {op!r}'))


cdef object kept(Plan plan, key, action):
    if len(plan.actions) >= KEPT_ACTIONS:
        plan.actions.clear()
    return plan.actions.setdefault(key, action)


cdef Action keyed(Plan plan, Action plain, dict fields):
    """Return the action for fields that have come as one dict. Its messages are dicts too."""
    if plain.refusal is not None:
        return plain
    key = tuple(fields), plain.serial
    cdef Action action = plan.actions.get(key)
    if action is None:
        action = action_of(plain.step._replace(keys=key[0]), plain.code)
        action.reads, action.allocate = plain.reads * len(fields), plain.allocate
        action.source_shape, action.shape = plain.source_shape, plain.shape
        kept(plan, key, action)
    return action


cdef Action narrowed(Plan plan, Action full, width):
    key = full.code, width
    try:
        if type(width) is int or type(width) is tuple:
            return plan.actions[key]
    except (KeyError, TypeError):
        pass
    try:
        step = plan._narrowed(full.step, width)
    except Exception as error:
        return refused(full, error)
    cdef Action action = full
    if step != plan._narrowed(full.step, plan.halo):
        detail = 1 + zlib.crc32(repr(step.width).encode()) % (DETAILS - 1)
        step = step._replace(name=f"{step.name} with width={width!r}")
        action = kept(
            plan, (full.code, None, step.width), action_of(step, full.code | detail << DETAIL_SHIFT)
        )
    try:
        return kept(plan, key, action) if type(width) in (int, tuple) else action
    except TypeError:  # it holds a list
        return action


cdef Action towards(Plan plan, to):
    cdef Action action = None
    if isinstance(to, Plan) and (<Plan>to).context is plan.context:
        action = plan.actions.get((<Plan>to).queue.tag)
    if action is None:
        try:
            step, shape = plan._towards(TRANSFER.step, to)
        except Exception as error:
            return refused(TRANSFER, error)
        action = action_of(step, TRANSFER.code | (-(<Plan>to).queue.tag % DETAILS) << DETAIL_SHIFT)
        # Without halos every cell is filled, but for the shared points of an axis that has no cells.
        action.shape, action.allocate = shape, np.zeros if any(to.halo) or 0 in to.shape else np.empty
        action.source_shape = plan._leading_shape
        kept(plan, (<Plan>to).queue.tag, action)
    return action


cdef str other_call(int code, Action ours):
    """Return what a rank has called whose message has `code`."""
    cdef int kind = code & KIND_BITS
    code &= ~MPJ_ON_ANOTHER_THREAD
    cdef bint has_detail = code >> DETAIL_SHIFT
    if kind >= len(KINDS):
        return "something that this release does not know"
    if kind == TRANSFER.code:
        return "redistribute" + " to another grid" * (kind == ours.code & KIND_BITS)
    if kind in (FACES.code, CORNERS.code):
        return KINDS[kind] + " with another width" * has_detail
    return KINDS[kind] + " on other ghosts" * (code >> DETAIL_SHIFT != ours.code >> DETAIL_SHIFT)
