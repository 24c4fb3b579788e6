"""Flow control: bounds what a rank holds of messages that nobody has asked for yet.

A sender spends credit on each message, which the receiver returns while it has room. A message
sent without credit is overdrawn: only its header comes, and its sender waits for an answer.
"""

cimport cython
from libc.stdint cimport uint64_t

from mpjpy.comm._context cimport Message
from mpjpy.comm._packets cimport ANSWER, CREDIT, HAS_BODY, OVERDRAWN, SYNC
from mpjpy.comm._traffic cimport Traffic
from mpjpy.comm._transport cimport Link
from mpjpy.kernels._cursor cimport Cursor
from mpjpy.memory._arena cimport Arena

import sys
from collections import OrderedDict
from itertools import islice

from mpjpy import settings
from mpjpy.memory.arenas import message_arena

cdef enum:
    MESSAGE_COST = 640  # the books of one unexpected message
    COUNTED_BYTES = 1 << 18  # the most that one message takes of its sender's credit
    CANDIDATES = 64  # so that a message too large for the room left does not hold up the others
    HUGE_PAGE = 1 << 21

cdef Arena arena = message_arena
cdef Py_ssize_t LIMIT = min(settings.MAX_BUFFERED, sys.maxsize // 2)
cdef Py_ssize_t ALLOWANCE = min(4 << 20, LIMIT // 4)  # for each sender, before it needs credit


cdef inline Py_ssize_t cost(uint64_t size) noexcept:
    return MESSAGE_COST + min(size, <uint64_t>COUNTED_BYTES)


cdef uint64_t footprint(Message message) noexcept:
    """Return the memory that `message` takes once its body is in a block of the arena."""
    cdef uint64_t body = message.size - len(message.prefix), unit = 1
    while unit < min(body, <uint64_t>HUGE_PAGE):
        unit *= 2
    return MESSAGE_COST + len(message.prefix) + (body + unit - 1) // unit * unit


@cython.final
cdef class Flow:
    def __init__(self, Traffic traffic not None):
        self.traffic, self.unadmitted, self.indebted = traffic, OrderedDict(), set()

    cdef bint has_credit(self, Link link, uint64_t size) noexcept:
        return link.spent + cost(size) <= ALLOWANCE

    cdef void spend(self, Link link, uint64_t size) noexcept:
        link.spent += cost(size)

    cdef int owe(self, Link link, uint64_t size) except -1:
        """Note the credit of a message that has arrived."""
        link.owed += cost(size)
        if link.owed >= ALLOWANCE // 4:
            self.indebted.add(link)
            repay(self)
        return 0

    cdef int hold(self, Message message) except -1:
        """Count a message that has arrived before its receive."""
        message.held = cost(message.size)
        self.held += message.held
        if message.flags & (HAS_BODY | OVERDRAWN) and footprint(message) <= <uint64_t>LIMIT:
            self.unadmitted[message] = None
        return 0

    cdef int release(self, Message message) except -1:
        if message.flags & (HAS_BODY | OVERDRAWN):
            self.unadmitted.pop(message, None)
        self.held -= message.held
        return repay(self)

    cdef bint admit(self) except -1:
        """Take in the bodies of held messages as far as the limit allows, and tell if any was."""
        cdef Message message
        cdef Cursor staging
        cdef Py_ssize_t more, spare
        cdef bint moved = False
        for message in list(islice(self.unadmitted, CANDIDATES)) if self.unadmitted else ():
            more = footprint(message) - message.held
            spare = ALLOWANCE if message.flags & OVERDRAWN and message.size <= COUNTED_BYTES else 0
            if self.held + more + spare > LIMIT:
                continue
            if message.flags & HAS_BODY:
                message.body = arena.try_take(message.size - len(message.prefix))
                if message.body is None:
                    continue
                staging = Cursor()
                staging.add_memory(message.body, message.body.data, message.body.size)
                message.transfer = message.link.receive_body(message.ticket, staging)
                self.traffic.begin(message.transfer, message)
            del self.unadmitted[message]
            message.held += more
            self.held += more
            if message.flags & OVERDRAWN and not message.flags & SYNC:
                message.flags &= ~OVERDRAWN
                self.traffic.control(message.link, ANSWER, message.serial)
            self.traffic.events += 1
            moved = True
        return moved


cdef int repay(Flow self) except -1:
    """Return the senders' credit, unless this rank is close to its limit."""
    cdef Link link
    while self.indebted and self.held + ALLOWANCE <= LIMIT:
        link = self.indebted.pop()
        self.traffic.control(link, CREDIT, link.owed)
        link.owed = 0
    return 0
