# Has each of the program's calls checked by beside_jax.py, once the program has imported JAX.
#
# Uses: no other file

cdef extern from *:
    "static _Thread_local int mpj_is_in_xla;"
    bint is_in_xla "mpj_is_in_xla"

cdef dict modules = sys.modules
jax_watch.modules = <PyObject*>modules


cdef int check_jax(str name) except -1:
    if "jax" not in modules:
        jax_watch.modules_seen = len(modules)
    elif not is_in_xla:
        beside_jax.before_call(name)
    return 0


cdef void set_in_xla(bint is_inside) noexcept:
    global is_in_xla
    is_in_xla = is_inside


def wait_for_compiled_calls():
    """Return once this thread's calls of `mpjpy.jax` have ended, unless it is inside one."""
    if not is_in_xla:
        beside_jax.wait_for_effects()


def runs_for_xla():
    """Tell whether this thread is in a call of a program that JAX has compiled."""
    return is_in_xla
