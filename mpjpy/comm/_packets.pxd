# What two engines say to each other. Numbers are little-endian.
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy

from mpjpy.comm._transport cimport Ticket

cdef extern from *:
    """
    #if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    #define mpj_le32(x) __builtin_bswap32(x)
    #define mpj_le64(x) __builtin_bswap64(x)
    #else
    #define mpj_le32(x) (x)
    #define mpj_le64(x) (x)
    #endif
    """
    uint32_t le32 "mpj_le32"(uint32_t value)
    uint64_t le64 "mpj_le64"(uint64_t value)

cdef enum Kind:
    MESSAGE  # a frame, or a ticket and the start of a frame, follows
    ANSWER  # the message whose serial number is in `token` was taken
    CREDIT  # `token` more bytes may be sent without waiting
    FAREWELL  # the source has closed the context
    NOTE  # for the deadlock detector

cdef enum:
    HAS_BODY = 1  # the rest of the frame comes as a body
    SYNC = 2  # answer once it is matched
    OVERDRAWN = 4  # sent without credit: answer once it is matched, or there is room for it
    PACKET_BYTES = 24
    TICKET_BYTES = 24


cdef struct Packet:
    unsigned char kind
    unsigned char flags
    unsigned short unused
    uint32_t context
    int32_t source
    int32_t tag
    uint64_t token


cdef inline Packet little(Packet packet) noexcept:
    packet.context, packet.token = le32(packet.context), le64(packet.token)
    packet.source, packet.tag = <int32_t>le32(packet.source), <int32_t>le32(packet.tag)
    return packet


cdef inline void write_packet(char* target, Packet packet) noexcept:
    packet = little(packet)
    memcpy(target, &packet, PACKET_BYTES)


cdef inline Packet read_packet(const char* source) noexcept:
    cdef Packet packet
    memcpy(&packet, source, PACKET_BYTES)
    return little(packet)


cdef inline void copy_ticket(void* target, const void* source) noexcept:
    cdef Ticket ticket
    cdef int i
    memcpy(&ticket, source, TICKET_BYTES)
    for i in range(3):
        ticket.words[i] = le64(ticket.words[i])
    memcpy(target, &ticket, TICKET_BYTES)
