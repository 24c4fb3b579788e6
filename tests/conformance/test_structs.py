import ctypes

import numpy as np
import pytest

import mpjpy
from conformance.ring import left, shift
from mpjpy.memory import Struct, size_t


class narrow(ctypes.c_uint32):
    _travels_as_ = size_t._travels_as_


class Direct(Struct):
    flag: np.uint8
    key: size_t


class Registered(Direct):
    pass


class Narrow(Struct, pack=1):
    key: narrow
    flag: np.uint8


class Named(Struct):
    name: ctypes.c_char_p
    key: size_t


mpjpy.register(Registered, "conformance.struct")
each_kind = pytest.mark.parametrize("cls", [Direct, Registered, Narrow, Named])


def made(cls, keys):
    structs = cls.create(len(keys))
    structs["key"] = keys
    for struct in structs if cls is Named else ():
        struct.name = str(struct.key)
    return structs


def keys(structs):
    if "name" in structs.dtype.names:
        assert [struct.name for struct in structs] == [str(key) for key in structs["key"]]
    return structs["key"].tolist()


@pytest.mark.parametrize("count", [3, 50_000])
@pytest.mark.parametrize(("sent", "taken"), [(Registered, Narrow), (Narrow, Direct)])
def test_a_strided_selection_lands_in_another_layout(comm, sent, taken, count):
    out, numbers = taken.create(count), np.arange(2 * count)
    assert shift(comm, made(sent, numbers + comm.rank)[::2], out=out) is out
    assert keys(out) == (numbers[::2] + left(comm)).tolist()


def test_a_value_out_of_range_names_the_ranks_and_keeps_the_message(comm):
    out = Narrow(flag=1)
    with pytest.raises(mpjpy.TypeMismatchError, match=f"rank {left(comm)} sent {2**40}") as caught:
        shift(comm, np.array((2, 2**40), [("flag", "u1"), ("key", "u8")]), out=out)
    assert out.flag == 1 and caught.value.payload["key"] == 2**40


@each_kind
def test_collectives_take_structs(comm, cls):
    ranks = list(range(comm.size))
    everyone, mine = made(cls, ranks), made(cls, [comm.rank])
    assert keys(comm.bcast(everyone, out=cls.create(comm.size))) == ranks
    assert comm.bcast(mpjpy.Indexed(everyone, [-1]))["key"].tolist() == ranks[-1:]
    assert keys(comm.scatter(everyone, axis=0, out=cls.create(1))) == [comm.rank]
    assert comm.scatter(everyone, out=cls()).key == comm.rank
    assert keys(comm.allgather(mine, axis=0, out=cls.create(comm.size))) == ranks
    assert keys(comm.allgather(mine[0], out=cls.create(comm.size))) == ranks
    assert keys(comm.alltoall(everyone, out=cls.create(comm.size))) == [comm.rank] * comm.size
    out = cls.create(comm.size)
    comm.allgather(mine, axis=0, out=mpjpy.Indexed(out, ranks[::-1]))
    assert keys(out) == ranks[::-1]
