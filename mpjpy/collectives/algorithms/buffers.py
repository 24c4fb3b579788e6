"""The buffers that the operands of a collective's schedule name."""

OUTGOING, INCOMING, RELAYED = range(3)
"""In a collective that moves blocks: the block for an operand's `rank`, the block from it, and a
block from it that this rank also sends on. A block for all ranks has the rank EVERYONE."""

INPUT, RESULT, WORK, LOWER = range(3, 7)
"""In a reduction: this rank's input and its result, and two temporaries. An operand is the
fractions from `low / parts` to `high / parts` of one slab. With a `rank`, it is only what falls
into that rank's share of a `reduce_scatter`."""

EVERYONE = -1
