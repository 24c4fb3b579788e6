"""The harness of the kernels: any layout moves the bytes that NumPy's indexing moves."""

import math
import random

import numpy as np

from fuzz.choices import Choices
from layouts import GUARD, Case
from mpjpy import settings
from mpjpy.kernels._kernels import use_simd

MAX_LENGTH = 128
MAX_STREAM = 1 << 16
UNITS = [1, 8, 4, 2, 16, 0, 10, 3]
REPEATS = [1, 1, 1, 1, 2, 3, 4, 5, 7, 8, 9, 17, 33, 65, 257, 2049]
EXTENTS = [2, 3, 1, 4, 5, 7, 8, 9, 16, 17, 31, 33, 40, 70, 150, 600]


def element(choose):
    pieces, size = [], 0
    for _ in range(choose([1, 1, 1, 2, 3, 5])):
        unit = choose(UNITS)
        length = (unit or 1) * choose(REPEATS)
        size += choose([0, 0, 0, 1, 3, 8])
        pieces.append((size, length, unit))
        size += length
    return choose.shuffled(pieces), size


def case_of(choose):
    pieces, size = element(choose)
    shape = []
    for _ in range(choose([2, 1, 3, 2, 0, 4, 5, 7])):
        extent = choose([*EXTENTS * 4, 0])
        shape.append(extent if math.prod(shape) * extent * size <= MAX_STREAM else 1)
        if not extent:
            break
    strides, pitch = [0] * len(shape), size
    for axis in choose.shuffled(range(len(shape))[::-1]):
        pitch += choose([0, 0, 0, 0, 1, 5, size, min(pitch, 4096)])
        overlapping = choose(range(-128, 128)) * size // 64
        strides[axis] = choose([pitch, pitch, pitch, pitch, -pitch, -pitch, 0, overlapping])
        pitch *= shape[axis] or 1
    case = Case(pieces, shape, strides)
    if shape and choose([False, False, True]):
        case.axis = choose(range(len(shape)))
        extent = shape[case.axis]
        rng = np.random.default_rng(choose(range(256)))
        case.indexes = rng.integers(0, extent or 1, extent, np.intp)
    return case


def check(data):
    choose = Choices(data)
    seed, guard = choose(range(256)), choose([0, GUARD])
    cuts = [(choose(range(256)) + seed / 256) / 256 for _ in range(choose(range(4)))]
    case = case_of(choose)
    try:
        for simd in False, True:
            use_simd(simd)
            case.check(cuts, seed, guard)
    finally:
        use_simd(settings.SIMD)


def seeds():
    rng = random.Random(0)
    return [rng.randbytes(64) for _ in range(64)]
