# The header that starts everything that one engine sends to another. Numbers are little-endian.
#
#     eager message      header | the whole frame
#     request to send    header | one or two rendezvous descriptors | the start of the frame
#     control message    header | data, if its kind has any
#
# Uses: no other file

cdef enum MessageKind:
    # An eager message or a request to send. `argument` is the number of the sender's context.
    DATA
    ACK  # the message whose serial number is `argument` has been matched or buffered
    CREDIT  # `argument` more bytes may be sent without waiting
    NOTICE  # about a communicator that is closed or broken; departures.py reads it
    DETECTOR_NOTE  # from one rank's deadlock detector to another's
    COLLECTOR_NOTE  # likewise for the collectors of profiles and traces
    CHECKER_NOTE  # likewise for the checkers of mpi4py's calls
    PAYLOAD_STARTED  # for profiles: a receive has opened the message whose serial number is `argument`
    AT_LIMIT  # no credits come until this rank is below its buffering limit again

cdef enum:
    # The flags of a DATA message.
    HAS_DESCRIPTION = 1  # the frame's description is so long that it is a rendezvous payload too
    HAS_PAYLOAD = 2  # the frame's data is a rendezvous payload
    SYNC = 4  # the sender waits for an ACK, which is due when a receive matches the message
    NO_CREDIT = 8  # likewise, but the ACK is also due when the receiver has room to buffer it
    INCOMPLETE = 16  # set only by the receiver: the endpoint was lost in the middle of a payload

cdef enum:
    HEADER_BYTES = 24
    DESCRIPTOR_BYTES = 32


cdef struct MessageHeader:
    unsigned char kind
    unsigned char flags
    unsigned short unused
    uint32_t context  # as the receiver numbers it
    int32_t source
    int32_t tag
    uint64_t argument


cdef inline MessageHeader little_endian(MessageHeader header) noexcept:
    header.context, header.argument = le32(header.context), le64(header.argument)
    header.source, header.tag = <int32_t>le32(header.source), <int32_t>le32(header.tag)
    return header


cdef inline void write_header(char* target, MessageHeader header) noexcept:
    header = little_endian(header)
    memcpy(target, &header, HEADER_BYTES)


cdef inline MessageHeader read_header(const char* source) noexcept:
    cdef MessageHeader header
    memcpy(&header, source, HEADER_BYTES)
    return little_endian(header)


cdef inline void copy_descriptor(void* target, const void* source) noexcept:
    """Copy a rendezvous descriptor into or out of a message, converting its byte order."""
    cdef uint64_t words[4]
    cdef int i
    memcpy(words, source, DESCRIPTOR_BYTES)
    for i in range(4):
        words[i] = le64(words[i])
    memcpy(target, words, DESCRIPTOR_BYTES)
