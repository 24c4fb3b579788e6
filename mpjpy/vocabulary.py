"""The errors for programs that use mpi4py's names, which say what to write in mpjpy instead."""

import numbers
import re
import sys

from mpjpy.errors import UnsupportedTypeError

_ON_MPI = "call it on comm.mpi, an mpi4py communicator over the same ranks"
_COMM = {
    "Get_rank": "write comm.rank",
    "Get_size": "write comm.size",
    "R?[Ss]end|rsend": "write comm.send(value, dest, tag)",
    "[Ss]send": "write comm.send(value, dest, tag, sync=True)",
    "I[br]?send|[Bb]send|ibsend": "write comm.isend(value, dest, tag)",
    "[Ii]ssend": "write comm.isend(value, dest, tag, sync=True)",
    "Recv|[Mm]probe": "write comm.recv(source, tag, out=array); out is optional",
    "Irecv|[Ii]mprobe": "write comm.irecv(source, tag, out=array); out is optional",
    "I?[Ss]endrecv(_replace)?": "write comm.sendrecv(value, dest, source, out=array)",
    "Probe": "write comm.probe(source, tag)",
    "Iprobe": "write comm.iprobe(source, tag)",
    "Barrier": "write comm.barrier()",
    "Bcast": "write comm.bcast(array, root, out=array)",
    "Scatterv?": "write comm.scatter(array, root, axis=0, out=part)",
    "Gatherv?": "write comm.gather(part, root, axis=0, out=array)",
    "Allgatherv?": "write comm.allgather(part, axis=0, out=array)",
    "Alltoallv?": "write comm.alltoall(parts, out=array), with one part for each rank",
    "Alltoallw": "write comm.redistribute(array, split_axis, concat_axis), or grid.redistribute",
    "Reduce": "write comm.reduce(array, op, root, out=result)",
    "Allreduce": "write comm.allreduce(array, op, out=result)",
    "Reduce_scatter(_block)?": "write comm.reduce_scatter(array, op, out=part)",
    "Scan": "write comm.scan(array, op, out=result)",
    "Exscan": "write comm.exscan(array, op, out=result)",
    "Ibarrier": "write comm.ibarrier()",
    "Ibcast": "write comm.ibcast(array, root, out=array)",
    "Iscatterv?": "write comm.iscatter(array, root, axis=0, out=part)",
    "Igatherv?": "write comm.igather(part, root, axis=0, out=array)",
    "Iallgatherv?": "write comm.iallgather(part, axis=0, out=array)",
    "Ialltoallv?": "write comm.ialltoall(parts, out=array), with one part for each rank",
    "Ireduce": "write comm.ireduce(array, op, root, out=result)",
    "Iallreduce": "write comm.iallreduce(array, op, out=result)",
    "Dup|Clone|Idup": "write comm.dup()",
    "Split|Create|Create_group": "write comm.split(color, key)",
    "Split_type": "write Comm.of(comm.mpi.Split_type(...)), or comm.share(array) for a table",
    "[Ff]ree|Disconnect": "write comm.close()",
    "Create_cart|Shift|Get_coords|Get_topo|Sub": "make an mpjpy.Grid(comm, shape, halo=...)",
    r"(Recv|[BRS]?[Ss]end)_init|Create_(dist_)?graph\w*|I?[Nn]eighbor_\w+": (
        "make a plan: an mpjpy.Exchange or an mpjpy.Grid"
    ),
    r"I(alltoallw|reduce_scatter(_block)?|(ex)?scan)|\w+_init|[GS]et_\w+|Abort"
    r"|Spawn\w*|Create_\w+|Is_int(er|ra)|py2f|group|name|handle": _ON_MPI,
}
_REQUEST = {
    "Wait": "write request.wait(), which returns the value",
    "Test|[Gg]et_status": "write request.test(), and request.wait() for the value",
    "Cancel": "write request.cancel()",
    "[Ww]aitall": "write mpjpy.wait_all(requests)",
    "[Ww]ait(any|some)": "write mpjpy.wait_any(requests)",
    "[Tt]est(all|any|some)": "write [request.test() for request in requests]",
    "[Ff]ree": "just drop the request",
}
_STATUS = {
    "Get_source": "write status.source",
    "Get_tag": "write status.tag",
    "Get_count|Get_elements|count": "write status.shape, or status.nbytes",
}
_IN_PLACE = "pass the array itself and name it as out, as in comm.allreduce(array, out=array)"
_MODULE = {
    "COMM_WORLD|Init|Init_thread": "write mpjpy.world()",
    "COMM_SELF": "write mpjpy.Comm.of(MPI.COMM_SELF)",
    "IN_PLACE": _IN_PLACE,
    "SUM|PROD|(MIN|MAX)(LOC)?|[LB](AND|X?OR)": 'pass the name in lower case, as in op="sum"',
    "UNDEFINED": "pass None as the color",
    "Finalize": "leave it out; that happens at exit",
    "Wtime": "write time.perf_counter()",
    "Exception": "write mpjpy.Error",
    "MPI": "its calls are mpi4py's: from mpi4py import MPI",
}
_CONSTANTS = {
    "InPlace": f"MPI.IN_PLACE; {_IN_PLACE}",
    "Bottom": "MPI.BOTTOM; pass the arrays themselves, in a list or a dict",
    "Datatype": "an MPI datatype; pass the array alone, or a view of it, which describes itself",
}
_TABLES = {"Comm": _COMM, "Request": _REQUEST, "Status": _STATUS, "mpjpy": _MODULE}


def no_such_attribute(owner: str, name: str) -> AttributeError:
    """Return the error for a name that `owner` lacks."""
    words = "module 'mpjpy'" if owner == "mpjpy" else f"{owner!r} object"
    cures = (cure for pattern, cure in _TABLES[owner].items() if re.fullmatch(pattern, name))
    cure = next(cures, None)
    advice = "" if cure is None else f", which is mpi4py's name; {cure}"
    return AttributeError(f"{words} has no attribute {name!r}{advice}")


def constant_advice(value: object, name: str) -> str:
    """Return a sentence for an error if `value` equals that constant of mpi4py's."""
    mpi = sys.modules.get("mpi4py.MPI")  # importing it would start MPI
    if not isinstance(value, numbers.Integral) or value != getattr(mpi, name, None):
        return ""
    return (
        f". If that is mpi4py's MPI.{name}, whose value differs between MPI libraries, "
        f"write mpjpy.{name}"
    )


class Misspelling:
    """A descriptor for one of mpi4py's names, which only raises `no_such_attribute`."""

    def __init__(self, owner: str, name: str) -> None:
        self._names = owner, name

    def __get__(self, instance: object, owner: type | None = None) -> None:
        raise no_such_attribute(*self._names)


def misspellings(owner: str, names: str) -> list[Misspelling]:
    """Return such an attribute for each of the space-separated `names`."""
    return [Misspelling(owner, name) for name in names.split()]


def check_not_mpi4py(value: object, where: str) -> None:
    """Refuse what only describes a buffer to mpi4py. `MPI.IN_PLACE` would pass for an empty one."""
    if type(value).__module__ != "mpi4py.MPI":
        return
    name = type(value).__name__.removesuffix("Type")  # which mpi4py 3 lacks
    if name in _CONSTANTS:
        raise UnsupportedTypeError(f"{where} is {_CONSTANTS[name]}")
