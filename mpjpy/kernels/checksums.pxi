# zlib's CRC-32, which would otherwise take longer than the reading or writing of a file.

cdef extern from "mpjpy/kernels/crc.h" nogil:
    void mpj_crc_fold(char* folded, const char* data, size_t blocks, unsigned crc)
    void mpj_crc_fold_wide(char* folded, const char* data, size_t blocks, unsigned crc)
    bint mpj_can_fold()
    bint mpj_can_fold_wide()


def crc32(data, unsigned crc=0):
    """Return what `zlib.crc32` does."""
    cdef Borrowed given = borrow(data)
    cdef size_t blocks = given.size // 64
    cdef char folded[256]
    if given.size >= 4096 and avx2 and mpj_can_fold_wide():
        blocks = given.size // 256
        with nogil:
            mpj_crc_fold_wide(folded, given.data, blocks, crc)
        return crc32(folded[:256] + given.data[256 * blocks:given.size], 0xFFFFFFFF)
    if not (blocks and avx2 and mpj_can_fold()):
        return zlib.crc32(data, crc)
    with nogil:
        mpj_crc_fold(folded, given.data, blocks, crc)
    return zlib.crc32(folded[:16] + given.data[64 * blocks:given.size], 0xFFFFFFFF)
