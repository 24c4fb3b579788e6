"""No result depends on a message's size: each case runs on both sides of every threshold."""

import contextlib

import numpy as np
import pytest

import mpjpy
from conformance.ring import assert_same, left, meet, right, shift, values

pytestmark = pytest.mark.threads(up_to=3)

# Bytes at which a route, a chunk or a ring changes. Some count the headers too, hence the margin.
THRESHOLDS = [1 << 8, *(1 << n for n in (13, 14, 16, 17, 18, 19, 20, 21, 22, 23))]
COUNTS = [(size + step) // 8 for size in THRESHOLDS for step in (-176, 0, 8)]
FORMS = {
    "contiguous": lambda a: (a, a),
    "strided": lambda a: (view := np.repeat(a, 2)[::2], view),
    "swapped": lambda a: (swapped := a.astype(a.dtype.newbyteorder()), swapped),
    "nested": lambda a: ({"a": [a]}, a),
    "foreign": lambda a: (memoryview(a), a),
}
each_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def array_in(payload):
    return np.asarray(payload["a"][0] if isinstance(payload, dict) else payload)


def check(got, rank, count):
    assert np.array_equal(array_in(got), values(rank, count)), count


@each_form
def test_isend_sends_the_values_at_the_call(comm, form):
    for count in COUNTS:
        payload, array = form(values(comm.rank, count))
        requests = [comm.isend(payload, dest) for dest in (right(comm), comm.rank)]
        array[:] = -1
        check(comm.recv(left(comm), 0, out=payload), left(comm), count)
        check(comm.recv(comm.rank), comm.rank, count)
        mpjpy.wait_all(requests)


@each_form
def test_sendrecv_may_receive_into_its_payload(comm, form):
    for count in COUNTS:
        payload, _ = form(values(comm.rank, count))
        check(comm.sendrecv(payload, right(comm), left(comm), out=payload), left(comm), count)


@each_form
def test_a_payload_may_change_after_a_send_has_timed_out(comm, form):
    for count in COUNTS[2::3]:
        payload, array = form(values(comm.rank, count))
        with pytest.raises(TimeoutError) as caught:
            comm.send(payload, right(comm), sync=True, timeout=0)
        array[:] = -1
        meet(comm)
        check(comm.recv(left(comm), 0), left(comm), count)
        caught.value.request.wait()
        meet(comm)


def test_a_send_without_a_copy_arrives(comm):
    for count in COUNTS:
        request = comm.isend(values(comm.rank, count), right(comm), copy=False)
        check(comm.recv(left(comm)), left(comm), count)
        request.wait()


@pytest.mark.parametrize("way", ["recv", "test", "dropped"])
def test_a_mismatch_is_raised_with_its_message(comm, way):
    for count in COUNTS[1::3]:
        out, send = np.zeros(count, np.int64), comm.isend(values(comm.rank, count), right(comm))
        with pytest.raises(mpjpy.TypeMismatchError) as caught:
            if way == "recv":
                comm.recv(left(comm), out=out)
            request = comm.irecv(left(comm), out=out)
            while way == "test" and not request.test():
                pass
            del request
            comm.recv(comm.rank, timeout=60)
        check(caught.value.payload, left(comm), count)
        assert not out.any()
        send.wait()


@pytest.mark.parametrize("items", [7200, 7300, 40_000])
@pytest.mark.parametrize("count", [0, 20_000])
@pytest.mark.parametrize("early", [False, True])
def test_a_long_description_arrives(comm, items, count, early):
    payload = [[0.5] * items, values(0, count)]
    request = comm.isend(payload, right(comm), 1)
    with contextlib.suppress(TimeoutError):
        comm.recv(comm.rank, timeout=0.02 * early)  # an idle rank takes it in
    assert_same(comm.recv(left(comm), 1), payload)
    assert_same(shift(comm, payload, out=[None, np.zeros(count)]), payload)
    request.wait()
