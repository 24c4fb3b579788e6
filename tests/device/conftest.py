import pytest

from system import require_pocl


@pytest.fixture(scope="session")
def context():
    import pyopencl as cl

    return cl.Context(require_pocl().get_devices()[:1])


@pytest.fixture
def queue(context):
    import pyopencl as cl

    return cl.CommandQueue(context)


@pytest.fixture
def put(queue):
    """Copy a NumPy array to the device."""
    from pyopencl.array import to_device

    return lambda array, **options: to_device(queue, array.copy(), **options)
