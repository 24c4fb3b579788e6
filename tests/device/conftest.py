"""The tests run on PoCL, which is a real OpenCL platform whose device is the CPU."""

import pytest

from system import require


@pytest.fixture(scope="session")
def context():
    import pyopencl as cl

    try:
        platforms = [each for each in cl.get_platforms() if "Portable" in each.name]
    except cl.Error:
        platforms = []
    require(platforms, "pocl-opencl-icd")
    return cl.Context(platforms[0].get_devices()[:1])


@pytest.fixture
def queue(context):
    import pyopencl as cl

    return cl.CommandQueue(context)


@pytest.fixture
def put(queue):
    """Copy a NumPy array to the device."""
    from pyopencl.array import to_device

    return lambda array, **options: to_device(queue, array.copy(), **options)
