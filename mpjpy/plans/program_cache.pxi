# The programs that a plan keeps, in a hash table by the forms of their fields.
#
# When the table is full, a new program replaces a random one. Dropping the oldest would miss at every
# step of a loop over more forms than fit, whereas this misses more often only by degrees.
#
# Uses: plan_state.pxi, programs.pxi

cdef enum:
    CACHE_BYTES = 1 << 22
    FEWEST_PROGRAMS = 32  # a plan keeps so many, whatever memory they take
    FEWEST_BUCKETS = 4


@cython.final
@cython.internal
cdef class ProgramCache:
    """Each of the `buckets` is a chain of programs. `recent` is the last program that was used."""

    cdef list programs, buckets
    cdef Program recent
    cdef uint64_t nbytes, random

    def __cinit__(self):
        self.programs, self.buckets = [], [None] * FEWEST_BUCKETS

    cdef inline Program find(self, Form* form):
        cdef Py_ssize_t size = form.length * sizeof(Py_ssize_t)
        if self.recent is not None and has_form(self.recent, form.words, size):
            return self.recent
        cdef Program program = <Program>self.buckets[self.bucket_of(form.words, size)]
        while program is not None and not has_form(program, form.words, size):
            program = program.next_in_bucket
        if program is not None:
            self.recent = program
        return program

    cdef int add(self, Program program) except -1:
        while self.nbytes + program.nbytes > CACHE_BYTES and len(self.programs) >= FEWEST_PROGRAMS:
            self.drop_one()
        if len(self.programs) >= len(self.buckets):
            self.buckets = [None] * (4 * len(self.buckets))
            for each in self.programs:
                self.link(each)
        self.programs.append(program)
        self.link(program)
        self.nbytes += program.nbytes
        self.recent = program
        return 0

    cdef int link(self, Program program) except -1:
        cdef Py_ssize_t bucket = self.bucket_of(<Py_ssize_t*><char*>program.form, len(program.form))
        program.next_in_bucket, self.buckets[bucket] = self.buckets[bucket], program
        return 0

    cdef int drop_one(self) except -1:
        self.random = self.random * 6364136223846793005ULL + 1442695040888963407ULL  # Knuth's MMIX
        cdef Py_ssize_t index = (self.random >> 33) % len(self.programs)
        cdef Program dropped = self.programs[index]
        cdef Py_ssize_t bucket = self.bucket_of(<Py_ssize_t*><char*>dropped.form, len(dropped.form))
        cdef Program before = self.buckets[bucket]
        if before is dropped:
            self.buckets[bucket] = dropped.next_in_bucket
        else:
            while before.next_in_bucket is not dropped:
                before = before.next_in_bucket
            before.next_in_bucket = dropped.next_in_bucket
        dropped.next_in_bucket = None
        self.programs[index] = self.programs[-1]
        self.programs.pop()
        self.nbytes -= dropped.nbytes
        return 0

    cdef inline Py_ssize_t bucket_of(self, const Py_ssize_t* words, Py_ssize_t size) noexcept:
        cdef uint64_t digest = 0
        cdef Py_ssize_t i
        for i in range(size // <Py_ssize_t>sizeof(Py_ssize_t)):
            digest = (digest + words[i]) * 0x9E3779B97F4A7C15ULL
        return digest >> 40 & PyList_GET_SIZE(self.buckets) - 1


cdef inline bint has_form(Program program, const Py_ssize_t* words, Py_ssize_t size) noexcept:
    return PyBytes_GET_SIZE(program.form) == size and not memcmp(PyBytes_AS_STRING(program.form), words, size)
