# The part that all wrappers share: whose call it is, its arguments, and its time.
#
# Uses: observers.pxi

cdef object new_tuple = tuple.__new__
cdef set program_modules = set()


@cython.final
cdef class Wrapper:
    """The method that stands in for `original`. While the `observers` are active, it calls the `handler`.

    That gets the object or the class, the arguments as a named tuple of the type `arguments`, and the
    program's frame. The `label` is its name in profiles.
    """

    cdef object original, handler, arguments, label
    cdef Observers observers
    cdef tuple names, defaults
    cdef dict __dict__

    def __init__(self, original, handler, Observers observers, arguments, str label):
        self.original, self.handler, self.observers = original, handler, observers
        self.arguments, self.label = arguments, label
        self.names, self.defaults = arguments._fields, tuple(arguments._field_defaults.values())

    def __get__(self, instance, cls):
        return self if instance is None else PyMethod_New(self, instance)

    def __call__(self, *args, **kwargs):
        frame = programs_frame() if self.observers.is_active and args else None
        values = None if frame is None else self.bind(args, kwargs)
        if values is None:
            return self.original(*args, **kwargs)
        if self.observers.profiler is not None:
            _recording = self.observers.profiler.start_call(self.label, frame)
        return self.handler(args[0], values, frame)

    cdef object bind(self, tuple args, dict kwargs):
        """Return None if the arguments do not fit, so that mpi4py says what is wrong."""
        cdef Py_ssize_t index, used = 0, first_default = len(self.names) - len(self.defaults)
        cdef list values = list(args[1:])
        for index in range(len(values), len(self.names)):
            if kwargs and self.names[index] in kwargs:
                values.append(kwargs[self.names[index]])
                used += 1
            elif index >= first_default:
                values.append(self.defaults[index - first_default])
            else:
                return None
        fits = used == len(kwargs) and len(values) == len(self.names)
        return new_tuple(self.arguments, values) if fits else None


cdef object programs_frame():
    """Return the frame of the program's that calls mpi4py, or None if mpjpy itself does.

    mpi4py's helpers in Python, such as `mpi4py.util.pkl5`, act for their caller.
    """
    frame = <object>current_frame() if current_frame() else None
    while frame is not None:
        module = frame.f_globals.get("__name__")
        if module in program_modules:
            return frame
        if is_library(str(module)):
            return None
        if not (str(module).startswith("mpi4py.util") and frame.f_back):
            program_modules.add(module)
            return frame
        frame = frame.f_back
    return None
