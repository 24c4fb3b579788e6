# Gives the tokens of an OBJECT section to Python one at a time, without building its containers.
#
# This serves the code that needs byte positions: checkpoints, `mpjpy inspect`, and the conversion of a
# Buffer to another byte order.
#
# Uses: constants.pxi, token_reading.pxi, parsing.pxi


@cython.final
cdef class TokenReader:
    """A cursor over msgpack data, whose memory use does not grow with lists or strings."""

    cdef object memory
    cdef Borrowed data
    cdef ObjectTree parser

    def __init__(self, memory):
        self.memory, self.data, self.parser = memory, borrow(memory), ObjectTree.__new__(ObjectTree)
        self.parser.source = Input(self.data.data, self.data.data + self.data.size, False, False)

    @property
    def position(self):
        """The offset of the next token."""
        return self.parser.source.at - self.data.data

    def seek(self, size_t position):
        """Move to `position`, where a token must start."""
        self.parser.source.at = self.data.data + min(position, self.data.size)

    def next(self):
        """Return a ContainerStart, a LongString, an Extension or a scalar, or raise FormatError."""
        cdef Input* source = &self.parser.source
        cdef const char* start = source.at
        cdef Token token = take_token(source)
        if is_list(token.code) or is_map(token.code):
            return tokens.ContainerStart(is_map(token.code), token.number)
        if is_extension(token.code):
            start = take_bytes(source, 1 + token.number)
            return tokens.Extension(<signed char>start[0], start[1:1 + token.number])
        if (is_text(token.code) or is_binary(token.code)) and token.number > LONG_BYTES:
            take_bytes(source, token.number)
            end = self.position
            return tokens.LongString(is_text(token.code), self.memory[end - token.number:end])
        source.at = start
        try:
            return self.parser.take(0)
        except UnicodeDecodeError:
            raise FormatError(frame_errors.MALFORMED_MSGPACK) from None

    def skip(self):
        """Move past the next value, with all its items."""
        left = 1
        while left:
            token, left = self.next(), left - 1
            if type(token) is tokens.ContainerStart:
                left += token.length * (2 if token.is_map else 1)
