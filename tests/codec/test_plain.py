"""Small payloads take a way of their own, which must give the bytes and values of the long one."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import mpjpy

EDGES = [
    sign * 2**bits + step
    for sign in (1, -1)
    for bits in (5, 7, 8, 15, 16, 31, 32, 63)
    for step in (-1, 0, 1)
]
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.sampled_from(EDGES),
    st.integers(),
    st.floats(),
    st.complex_numbers(),
    st.text(),
    st.sampled_from(["é" * 16, "x" * 31, "x" * 255, "x" * 256, "\ud800", "x" * 1915]),
    st.sampled_from("?bHiQefdFD").map(lambda code: np.dtype(code).type(1)),
)
payloads = st.recursive(
    scalars,
    lambda items: (
        st.lists(items, max_size=17) | st.lists(items).map(tuple) | st.dictionaries(scalars, items)
    ),
)


@given(payloads)
def test_the_bytes_are_those_of_the_general_writer(payload):
    # Bytes are left to the general writer, which then writes their neighbour too.
    alone, beside = mpjpy.dumps([payload, None]), mpjpy.dumps([payload, b""])
    assert alone[40:-1] == beside[40:-2]


@given(payloads)
def test_the_value_is_that_of_the_general_reader(payload):
    def twice(comm):
        return [mpjpy.dumps(comm.allgather(payload)[0]) for _ in range(2)]

    assert mpjpy.run_threads(twice, 1) == [[mpjpy.dumps(mpjpy.loads(mpjpy.dumps(payload)))] * 2]
