"""Finds the oldest receive for a message, or the oldest message for a receive, in constant time."""

cimport cython
from libc.stdint cimport int64_t, uint32_t

from collections import OrderedDict


cdef class Entry:
    """A message or a receive, as matching sees it."""


cdef inline object key(int source, int tag):
    return <int64_t>source * 4294967296 + <uint32_t>tag


cdef tuple wildcards(int source, int tag):
    """Return the key of every receive that takes a message from `source` with `tag`."""
    if tag < 0:
        return (key(source, tag),)
    return (key(source, tag), key(source, ANY_TAG), key(ANY_SOURCE, tag), key(ANY_SOURCE, ANY_TAG))


cdef inline tuple keys(int source, int tag, bint is_message):
    return wildcards(source, tag) if is_message else (key(source, tag),)


@cython.final
cdef class Queue:
    """The waiting messages, or the waiting receives, of one communicator.

    Mostly there is one entry, so the oldest stays out of the index. There, a key with one
    entry maps straight to it: a line for each would take more memory than a small message.
    """

    def __init__(self, bint holds_messages):
        self.holds_messages, self.index = holds_messages, {}

    cdef int add(self, Entry entry) except -1:
        self.count += 1
        entry.number = self.count
        if self.first is None and not self.index:
            self.first = entry
            return 0
        for name in keys(entry.peer, entry.tag, self.holds_messages):
            line = self.index.get(name)
            if line is None:
                self.index[name] = entry
            elif isinstance(line, Entry):
                self.index[name] = OrderedDict.fromkeys((line, entry))
            else:
                line[entry] = None
        return 0

    cdef Entry find(self, int source, int tag):
        cdef Entry entry = self.first, oldest = None
        if entry is not None and (
            matches(source, tag, entry.peer, entry.tag) if self.holds_messages
            else matches(entry.peer, entry.tag, source, tag)
        ):
            return entry
        if self.index:
            for name in keys(source, tag, not self.holds_messages):
                line = self.index.get(name)
                if line is not None:
                    entry = line if isinstance(line, Entry) else next(iter(line))
                    if oldest is None or entry.number < oldest.number:
                        oldest = entry
        return oldest

    cdef int remove(self, Entry entry) except -1:
        if entry is self.first:
            self.first = None
            return 0
        for name in keys(entry.peer, entry.tag, self.holds_messages):
            line = self.index[name]
            if line is entry or len(line) == 1:
                del self.index[name]
            else:
                del line[entry]
        return 0

    cpdef list entries(self):
        """Return all entries, oldest first."""
        cdef Entry entry
        cdef dict found = {} if self.first is None else {self.first.number: self.first}
        for line in self.index.values():
            for entry in (line,) if isinstance(line, Entry) else line:
                found[entry.number] = entry
        return [found[number] for number in sorted(found)]
