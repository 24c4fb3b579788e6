"""Prints each rank's matches, and its deallocations before, at and long after `close`."""

import ctypes
import gc
import sys

import mpjpy
from mpjpy.memory import Pointer, Struct, size_t

COUNT = 30_000


class Cell(Struct):
    row: ctypes.c_uint16
    id: size_t


class Particle(Struct):
    kind: ctypes.c_int8
    position: ctypes.c_double * 3
    cell: Cell


def cross(comm, path):
    library = ctypes.CDLL(path)
    library.particles_create.restype = ctypes.c_void_p
    count = 3 * COUNT if comm.rank == 0 else COUNT
    address = library.particles_create(count, comm.rank == 0)
    with Pointer.from_address(address, count * Particle.SIZEOF, library.particles_destroy) as owner:
        particles = Particle.from_buffer(owner, count)
        if comm.rank == 0:
            comm.send(particles[1::3], 1, byteorder="big")
        else:
            comm.recv(0, out=particles)
        matching = library.particles_matching(particles, COUNT, 1, 3)
        early = library.particles_destroyed()
    at_close = library.particles_destroyed()
    del owner, particles
    gc.collect()
    return matching, early, at_close, library.particles_destroyed()


if __name__ == "__main__":
    results = mpjpy.world().gather(cross(mpjpy.world(), sys.argv[1]))
    if results:
        print(results)
