"""Selections of PyOpenCL arrays, against the same selections in NumPy."""

import sys

import numpy as np
import pyopencl as cl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from pyopencl import cltypes, tools
from pyopencl.array import Array

import mpjpy
from jobs import run_command
from mpjpy import Indexed, dumps, loads

DTYPES = ["u1", "<i2", ">f4", "f8", "c16", "S3", "M8[s]", [("a", "u1"), ("b", ">i4", 2)]]
SLOW = """
__kernel void slowly(__global double *cells, double value) {
    double sum = 0;
    for (int turn = 0; turn < 600000; turn++) sum += sin(sum + turn);
    cells[get_global_id(0)] = isnan(sum) ? 0 : value;
}
"""


def noise(shape, dtype, seed=0):
    dtype = np.dtype(dtype)
    count = int(np.prod(shape)) * dtype.itemsize
    return np.random.default_rng(seed).integers(1, 100, count, "u1").view(dtype).reshape(shape)


def fetch(queue, array):
    """Read the whole allocation, with no help from mpjpy."""
    host = np.empty(array.base_data.size, "u1")
    cl.enqueue_copy(queue, host, array.base_data)
    return host


def laid_over(queue, host, view, flags=cl.mem_flags.READ_WRITE):
    """Copy `host` to the device, and return the array there that `view` is of `host`."""
    raw = host.reshape(-1).view("u1")
    data = cl.Buffer(queue.context, flags | cl.mem_flags.COPY_HOST_PTR, hostbuf=raw)
    offset = view.ctypes.data - host.ctypes.data
    return Array(queue, view.shape, view.dtype, data=data, offset=offset, strides=view.strides)


@given(data=st.data())
def test_any_selection_is_packed_and_unpacked_as_numpy_would(context, data):
    queue = cl.CommandQueue(context)
    shape = data.draw(hnp.array_shapes(min_dims=1, max_dims=4, max_side=6))
    host = noise(shape, data.draw(st.sampled_from(DTYPES)))
    box = tuple(data.draw(st.slices(length)) for length in shape)
    view = host[box].transpose(data.draw(st.permutations(range(len(shape)))))
    on_host, on_device = view, (array := laid_over(queue, host, view))
    axis = data.draw(st.integers(-1, len(shape) - 1))
    key = ...
    if axis >= 0 and view.shape[axis]:
        rows = data.draw(st.lists(st.integers(-view.shape[axis], view.shape[axis] - 1), max_size=9))
        on_host, on_device = Indexed(view, rows, axis), Indexed(array, rows, axis)
        key = (*[slice(None)] * axis, np.array(rows, int))
    order = data.draw(st.sampled_from(["big", "little"]))
    assert dumps(on_device, byteorder=order) == dumps(on_host, byteorder=order)
    assert np.array_equal(loads(dumps(on_device)), view[key])

    values = np.asfortranarray(noise(view[key].shape, view.dtype, 1))
    assert loads(dumps(values, byteorder=order), out=on_device) is on_device
    view[key] = values
    assert fetch(queue, array).tobytes() == host.tobytes()


@pytest.mark.parametrize(
    ("op", "ufunc"), [("sum", np.add), ("min", np.minimum), ("max", np.maximum)]
)
def test_an_op_combines_every_value_in_order(put, op, ufunc):
    host = np.random.default_rng(0).normal(size=(3, 5)).astype("f4")
    values = np.random.default_rng(1).normal(size=(3, 40)).astype("f4") * 1000
    values[1, 7] = np.nan
    rows, array = np.arange(40) % 4, put(host)
    loads(dumps(values), out=Indexed(array, put(rows), 1, op))
    with np.errstate(invalid="ignore"):
        ufunc.at(host, (slice(None), rows), values)
    np.testing.assert_array_equal(array.get(), host)


def test_a_records_padding_and_other_fields_stay_as_they_were(queue):
    host = noise(7, [("a", "i2"), ("other", "i2"), ("b", [("x", "u1"), ("y", "f4")], 2)])
    array = laid_over(queue, host, host[["a", "b"]])
    values = noise(7, [("b", [("y", ">f4"), ("x", "u1")], 2), ("a", "i2")], 1)
    loads(dumps(values), out=array)
    host["a"], host["b"]["x"], host["b"]["y"] = values["a"], values["b"]["x"], values["b"]["y"]
    assert fetch(queue, array).tobytes() == host.tobytes()


def test_a_vector_type_travels_as_a_record(put):
    host = noise(3, cltypes.float4)
    assert np.array_equal(loads(dumps(put(host)))["s1"], host["y"])
    assert loads(dumps(put(host)), out=put(np.zeros_like(host))).get().tobytes() == host.tobytes()


@pytest.mark.parametrize("shape", [(), (0,), (3, 0)])
def test_arrays_with_no_axis_or_no_element_travel(put, shape):
    host = noise(shape, "f8")
    assert dumps(put(host)) == dumps(host)
    assert np.array_equal(loads(dumps(host), out=put(np.zeros(shape))).get(), host)


@pytest.mark.parametrize("flag", ["READ_ONLY", "WRITE_ONLY", "HOST_NO_ACCESS"])
@pytest.mark.parametrize("step", [1, 2])
def test_a_buffers_flags_do_not_matter(queue, flag, step):
    host = np.arange(10.0)
    array = laid_over(queue, host, host[2::step], getattr(cl.mem_flags, flag))
    loads(dumps(-host[2::step]), out=array)
    host[2::step] *= -1
    assert np.array_equal(loads(dumps(Array(queue, 10, "f8", data=array.base_data))), host)


def test_unaligned_memory_that_the_host_has_lent_is_copied(queue):
    host = noise(257, "u1")[1:]
    data = cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=host)
    array = Array(queue, (4, 64), "u1", data=data)
    assert np.array_equal(loads(dumps(array[:, :32])), host.reshape(4, 64)[:, :32])


@pytest.mark.parametrize("kind", ["pool", "svm"])
def test_arrays_of_other_allocators_travel(queue, put, kind):
    allocator = tools.MemoryPool(tools.ImmediateAllocator(queue))
    if kind == "svm":
        allocator = tools.SVMAllocator(queue.context, queue=queue)
    array = put(np.arange(6.0), allocator=allocator)
    loads(dumps(array[:2]), out=array[::-3])
    assert loads(dumps(array)).tolist() == [0, 1, 1, 3, 4, 0]


@pytest.mark.parametrize("way", ["in order", "out of order", "by its events"])
@pytest.mark.parametrize("step", [1, 2])
def test_work_that_was_queued_before_comes_first(context, put, way, step):
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    queue = cl.CommandQueue(context, properties=unordered if way == "out of order" else 0)
    slowly = cl.Kernel(cl.Program(context, SLOW).build(), "slowly")
    whole = put(np.zeros(4)).with_queue(queue)
    array = whole[::step]
    dumps(array)  # compiles the kernel, which would give the slow one time to end

    def start(value):
        event = slowly(queue, (4,), (1,), whole.data, np.float64(value))
        if way == "by its events":
            array.add_event(event)

    array = array.with_queue(None) if way == "by its events" else array
    start(7)
    assert set(loads(dumps(array))) == {7}
    start(8)
    loads(dumps(np.ones(array.shape)), out=array)
    assert set(fetch(cl.CommandQueue(context), whole).view("f8")[::step]) == {1}


def test_containers_mix_device_and_host_memory(put):
    payload = {"u": put(np.arange(4.0))[::-1], "v": np.arange(3), "w": [put(np.ones(2)), "text"]}
    out = {"u": np.zeros(4), "v": put(np.zeros(3, int)), "w": None}
    result = loads(dumps(payload), out=out)
    assert result["v"] is out["v"]
    assert (out["u"].tolist(), out["v"].get().tolist()) == ([3, 2, 1, 0], [0, 1, 2])
    assert (type(result["w"][0]), result["w"][1]) == (np.ndarray, "text")


def test_a_buffer_puts_and_gets_device_arrays(put):
    buffer, array = mpjpy.Buffer(), put(np.arange(4.0))
    buffer.put(array[1:])
    buffer.put_section_header(mpjpy.Type.DOUBLE)
    with pytest.raises(
        mpjpy.UnsupportedTypeError, match=r"source is in device memory.*Buffer\.put"
    ):
        buffer.write(array)
    buffer.write(np.array([9.0]))
    buffer.commit()
    buffer.get(out=array[:3])
    buffer.get(out=array[3:])
    assert array.get().tolist() == [1, 2, 3, 9]


@pytest.mark.parametrize(
    ("error", "wrong"),
    [(mpjpy.TypeMismatchError, np.ones(2, "f4")), (mpjpy.ShapeMismatchError, np.ones(3))],
)
def test_a_mismatch_leaves_every_array_alone_and_keeps_the_message(put, error, wrong):
    out = [put(np.zeros(2)), put(np.zeros(2))]
    with pytest.raises(error, match=r"float64 \(2,\) in out\[1\]") as caught:
        loads(dumps([np.ones(2), wrong]), out=out)
    assert not any(array.get().any() for array in out)
    assert np.array_equal(caught.value.payload[1], wrong)


def test_a_device_that_refuses_the_data_leaves_it_in_the_error(context, put):
    array = put(np.zeros(4)).with_queue(cl.CommandQueue(context))
    array.queue = cl.CommandQueue(cl.Context(context.devices))
    with pytest.raises(mpjpy.WrongStateError, match="OpenCL refused") as caught:
        loads(dumps([np.ones(4), "text"]), out=[array, None])
    assert (caught.value.payload[0].tolist(), caught.value.payload[1]) == ([1] * 4, "text")


def test_a_selection_too_large_for_the_device_is_a_limit_error(queue, put):
    count = queue.device.max_mem_alloc_size + 1
    with pytest.raises(mpjpy.LimitError, match="no room"):
        dumps(Array(queue, count, "u1", data=put(np.zeros(1)).data, strides=(0,)))


def test_what_is_not_a_sound_array_is_refused(queue, put):
    data = put(np.zeros(4)).data
    with pytest.raises(mpjpy.UnsupportedTypeError, match=r"payload\[0\] .* no element type"):
        dumps([data])
    with pytest.raises(mpjpy.UnsupportedTypeError, match="neither an array"):
        dumps(queue)
    with pytest.raises(ValueError, match="bytes 0 to 40 of a buffer that has 32"):
        dumps(Array(queue, 5, "f8", data=data))
    with pytest.raises(ValueError, match="broadcast"):
        loads(dumps(np.zeros(3)), out=Array(queue, 3, "f8", data=data, strides=(0,)))
    with pytest.raises(mpjpy.UnsupportedTypeError, match="neither an array nor exposes memory"):
        mpjpy.memory.Pointer.to(put(np.zeros(4)))


@pytest.mark.job
def test_nothing_of_opencl_is_imported_before_a_device_array_turns_up():
    program = (
        "import sys, mpjpy; mpjpy.loads(mpjpy.dumps([bytearray(2)]), out=[bytearray(2)]); "
        "print([name for name in sys.modules if name.startswith(('mpjpy.device', 'pyopencl'))])"
    )
    assert run_command([sys.executable, "-c", program]).stdout == "[]\n"


def test_a_comparison_on_the_device_is_a_mask(put):
    array = put(np.array([-10.0, -20, 30, 40, -50]))
    assert loads(dumps(Indexed(array, array > 0))).tolist() == [30, 40]
    with pytest.raises(IndexError, match="int8 on a device"):
        Indexed(array, put(np.arange(5, dtype="i1")))


def test_a_subclass_with_behaviour_or_a_dtype_with_metadata_is_refused(queue):
    scaled = type("Scaled", (Array,), {"factor": 1000})(queue, 2, "f4")
    named = Array(queue, 2, np.dtype("i4", metadata={"enum": {"red": 0}}))
    for value in scaled, named:
        for use in dumps, lambda out: loads(dumps(np.zeros(2, out.dtype.str)), out=out):
            with pytest.raises(mpjpy.UnsupportedTypeError, match="would be lost"):
                use(value)
