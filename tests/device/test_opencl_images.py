"""Images, against what OpenCL's own calls write into them and read from them."""

import numpy as np
import pyopencl as cl
import pytest

import mpjpy
from mpjpy import dumps, loads
from mpjpy.device.opencl import Image

KIND, ORDER, TYPE = cl.mem_object_type, cl.channel_order, cl.channel_type
# The region, fastest axis first, and the pitches in pixels.
KINDS = {
    KIND.IMAGE1D: ((5,), (0, 0)),
    KIND.IMAGE1D_ARRAY: ((5, 2), (7, 14)),
    KIND.IMAGE2D: ((5, 3), (7, 0)),
    KIND.IMAGE2D_ARRAY: ((5, 3, 2), (7, 28)),
    KIND.IMAGE3D: ((5, 3, 4), (7, 28)),
}
FORMATS = {
    (ORDER.RGBA, TYPE.UNORM_INT8): ("u1", (4,)),
    (ORDER.RGBA, TYPE.HALF_FLOAT): ("f2", (4,)),
    (ORDER.A, TYPE.FLOAT): ("f4", ()),
}


def create(queue, kind=KIND.IMAGE2D, channels=(ORDER.RGBA, TYPE.UNORM_INT8)):
    region = KINDS[kind][0]
    desc = cl.ImageDescriptor()
    desc.image_type, desc.shape = kind, region
    if kind in (KIND.IMAGE1D_ARRAY, KIND.IMAGE2D_ARRAY):
        desc.shape, desc.array_size = region[:-1], region[-1]
    image = cl.Image(queue.context, cl.mem_flags.READ_WRITE, cl.ImageFormat(*channels), desc=desc)
    dtype, pixel = FORMATS[channels]
    values = np.random.default_rng(0).integers(1, 200, region[::-1] + pixel).astype(dtype)
    # enqueue_copy refuses 1-D images.
    cl._cl._enqueue_write_image(queue, image, (0,) * len(region), region, values)
    return image, values


def fetch(queue, image, like):
    values, region = np.empty_like(like), KINDS[image.type][0]
    cl._cl._enqueue_read_image(queue, image, (0,) * len(region), region, values)
    return values


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("channels", FORMATS)
def test_an_image_goes_to_pitched_memory_and_back(queue, kind, channels):
    raw, values = create(queue, kind, channels)
    image = Image(raw, queue)
    assert (image.shape, image.dtype) == (values.shape, values.dtype)
    assert dumps(image) == dumps(values)

    row, plane = (pixels * raw.element_size for pixels in KINDS[kind][1])
    desc, memory = image.describe(row, plane), bytearray(2000)
    view = image.read(desc, memory)
    pitches = [plane] if kind == KIND.IMAGE1D_ARRAY else [plane, row]
    axes = len(KINDS[kind][0])
    strides = (*pitches, raw.element_size)[-axes:] + values.strides[axes:]
    expected = bytearray(2000)
    np.ndarray(values.shape, values.dtype, expected, 0, strides)[...] = values
    assert memory == expected

    view += 1
    image.write(desc, memory)
    assert np.array_equal(fetch(queue, raw, values), values + 1)
    view += 1
    assert loads(dumps(view, byteorder="big"), out=image) is image
    assert np.array_equal(fetch(queue, raw, values), values + 2)


def test_some_rows_of_an_image_are_replaced(queue):
    raw, values = create(queue)
    image = Image(raw, queue)
    loads(dumps(mpjpy.Indexed(image, [0, 1], 1)), out=mpjpy.Indexed(image, [4, 2], 1))
    values[:, [4, 2]] = values[:, [0, 1]]
    assert np.array_equal(fetch(queue, raw, values), values)


def test_mistakes_are_named(queue):
    raw, _ = create(queue)
    image = Image(raw, queue)
    assert repr(image) == "<OpenCL image uint8 (3, 5, 4)>"
    with pytest.raises(mpjpy.UnsupportedTypeError, match=r"Image\(image, queue\)"):
        dumps(raw)
    with pytest.raises(ValueError, match="not CommandQueue and Image"):
        Image(queue, raw)
    with pytest.raises(ValueError, match="different OpenCL contexts"):
        Image(raw, cl.CommandQueue(cl.Context(queue.context.devices)))
    with pytest.raises(ValueError, match="image_row_pitch"):
        image.read(image.describe(row_pitch=21), bytearray(100))
    with pytest.raises(ValueError, match="read-only"):
        image.read(image.describe(), bytes(100))
    narrow = image.describe()
    narrow.image_width = 1
    with pytest.raises(mpjpy.ShapeMismatchError, match=r"\(3, 1, 4\)"):
        image.write(narrow, bytearray(100))
