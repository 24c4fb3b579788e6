# The exact sum of a list, tuple or dict, leaf by leaf. All the totals go in one handshake.
#
# Uses: call_state.pxi, signatures.pxi, handshake.pxi, operators.pxi, leaves.pxi, trees.pxi,
#       containers.pxi, exact.pxi

cdef enum:
    LENGTH_BYTES = 4  # before each leaf's total


@cython.final
@cython.internal
cdef class LeafTotals(InlineData):
    """The packed Terms of each leaf. Unpacked, they would take many kilobytes apiece."""

    cdef list packed

    cdef int load(self, Outgoing message) except -1:
        return message.add_bytes(
            b"".join([len(each).to_bytes(LENGTH_BYTES, "little") + each for each in self.packed])
        )

    cdef int unload(self, const char* theirs, size_t size, const mpj_step* step) except -1:
        cdef Terms terms
        cdef size_t length
        for index in range(len(self.packed)):
            length = int.from_bytes(theirs[:min(size, <size_t>LENGTH_BYTES)], "little")
            if size < LENGTH_BYTES or length > size - LENGTH_BYTES:
                raise garbled(step.channel.peer)
            terms = unpacked_terms(self.packed[index])
            terms.unload(theirs + LENGTH_BYTES, length, step)
            self.packed[index] = packed_terms(terms)
            theirs, size = theirs + LENGTH_BYTES + length, size - LENGTH_BYTES - length
        return 0


cdef inline bytes packed_terms(Terms terms):
    return terms.head[:HEAD_BYTES] + terms.total.packed()


cdef Terms unpacked_terms(bytes packed):
    cdef Terms terms = new_terms()
    memcpy(terms.head, <char*>packed, HEAD_BYTES)
    terms.total.add_packed(<char*>packed + HEAD_BYTES, len(packed) - HEAD_BYTES, True)
    return terms


cdef int exact_sum(Call call, object given, object _, object __, object ___) except -1:
    if type(given) is cnp.ndarray or not is_container(given):
        return open_exact_sum(call, given)
    cdef Tree tree = tree_of(call, given, NAMED["sum"], None, True)
    cdef LeafTotals totals = LeafTotals.__new__(LeafTotals)
    cdef Terms terms
    cdef Leaf leaf
    totals.packed = []
    for leaf in tree.leaves:
        try:
            terms, leaf.value = new_terms(), as_terms(leaf.given)
            terms.add(leaf.value)
        except (Error, ValueError) as error:
            paths.blame(error, leaf.path)
            raise
        totals.packed.append(packed_terms(terms))
        leaf.given = 0  # its shape may differ between the ranks, so a report of differences leaves it out
    call.payload, call.explainer, call.then = tree, raise_difference, exact_tree_result
    signature = mixed(signature_of(call), tree.digest) | 2
    return start_inline(call, call.owner.handshake, signature, hooks_of(call, totals))


cdef object exact_tree_result(Call call):
    cdef Tree tree = call.payload
    cdef Terms terms
    cdef Leaf leaf
    for leaf, packed in zip(tree.leaves, (<LeafTotals>call.data).packed):
        terms = unpacked_terms(packed)
        if terms.have_clashed():
            words = f"{call.name}({terms_in_words(leaf.value)} at {paths.in_words(leaf.path)})"
            call.coroutine = raise_disagreement(call, words)
            return None
        leaf.value = terms.result()
    call.settled = True
    return rebuilt(tree.top)
