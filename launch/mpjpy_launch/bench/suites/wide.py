"""Every ordinary call, beside the natural way with mpi4py, pickle, NumPy or struct.

A row has a name, mpjpy's statements and the peer's. It is timed on each input of its table, and
wide_inputs.py defines the names that it uses. A call that does more than its peer is marked with +.
"""

import re
from functools import partial

from mpjpy_launch.bench import wide_inputs as inputs
from mpjpy_launch.bench.statements import statement_trial
from mpjpy_launch.bench.trials import Suite

_ARRAYS = """
sendrecv         | comm.sendrecv(a, peer, peer)           | mpi.sendrecv(a, peer, source=peer)
sendrecv-out     | comm.sendrecv(a, peer, peer, out=out)  | mpi.Sendrecv(a, peer, 0, out, peer)
strided-out      | comm.sendrecv(big[::2], peer, peer, out=out)
                 | mpi.Sendrecv(big[::2].copy(), peer, 0, out, peer)
swapped-out      | comm.sendrecv(swapped, peer, peer, out=out)
                 | mpi.Sendrecv(swapped.astype(float), peer, 0, out, peer)
records          | comm.sendrecv(records, peer, peer)     | mpi.sendrecv(records, peer, source=peer)
new-Indexed      | comm.sendrecv(Indexed(big, at), peer, peer, out=out)
                 | mpi.Sendrecv(big[at], peer, 0, out, peer)
into-Indexed     | comm.sendrecv(a, peer, peer, out=Indexed(out, order))
                 | mpi.Sendrecv(a, peer, 0, work, peer); out[order] = work
irecv-out        | r = comm.irecv(peer, out=out); comm.send(a, peer); r.wait()
                 | r = mpi.Irecv(out, peer); mpi.Send(a, peer); r.Wait()
isend+           | wait_all([comm.irecv(peer, out=out), comm.isend(a, peer)])
                 | Waitall([mpi.Irecv(out, peer), mpi.Isend(a, peer)])
isend-no-copy    | r = comm.isend(a, peer, copy=False); comm.recv(peer, out=out); r.wait()
                 | r = mpi.Isend(a, peer); mpi.Recv(out, peer); r.Wait()
probe+           | r = comm.isend(a, peer); comm.probe(peer); comm.recv(peer, out=out); r.wait()
                 | r = mpi.Isend(a, peer); mpi.Probe(peer, status=MPI.Status());
                   mpi.Recv(out, peer); r.Wait()
bcast            | comm.bcast(a)                          | mpi.bcast(a)
bcast-out        | comm.bcast(same, out=same)             | mpi.Bcast(same)
scatter          | comm.scatter(parts)                    | mpi.scatter(parts)
scatter-out      | comm.scatter(parts, out=out)           | mpi.Scatter(parts, out)
gather           | comm.gather(a)                         | mpi.gather(a)
gather-out       | comm.gather(a, out=outs)               | mpi.Gather(a, outs)
allgather        | comm.allgather(a)                      | mpi.allgather(a)
allgather-out    | comm.allgather(a, out=outs)            | mpi.Allgather(a, outs)
allgather-axis   | comm.allgather(ragged, axis=0)         | np.concatenate(mpi.allgather(ragged))
alltoall         | comm.alltoall(parts)                   | mpi.alltoall(parts)
alltoall-out     | comm.alltoall(parts, out=outs)         | mpi.Alltoall(parts, outs)
exchange         | comm.exchange({peer: a})[peer]
                 | mpi.alltoall([a if r == peer else None for r in range(size)])[peer]
redistribute     | comm.redistribute(parts, 0, 1)
                 | r = np.empty_like(parts); mpi.Alltoall(parts, r); r.reshape(1, -1)
allreduce        | comm.allreduce(a)
                 | r = np.empty_like(a); mpi.Allreduce(a, r); r
allreduce-out    | comm.allreduce(a, "max", out=out)      | mpi.Allreduce(a, out, MPI.MAX)
allreduce-ints   | comm.allreduce(ints)
                 | r = np.empty_like(ints); mpi.Allreduce(ints, r); r
allreduce-mean   | comm.allreduce(ints, "mean")
                 | r = np.empty_like(ints); mpi.Allreduce(ints, r); r / size
allreduce-ufunc  | comm.allreduce(a, np.maximum, out=out) | mpi.Allreduce(a, out, MPI.MAX)
allreduce-minloc | comm.allreduce(a, "minloc")[1]
                 | r = np.empty(len(a), located); r["value"], r["rank"] = a, rank;
                   mpi.Allreduce(MPI.IN_PLACE, [r, MPI.DOUBLE_INT], MPI.MINLOC); r["rank"]
allreduce-dict   | comm.allreduce({"a": a, "b": ints})
                 | {"a": mpi.allreduce(a), "b": mpi.allreduce(ints)}
reduce-out       | comm.reduce(a, out=out)                | mpi.Reduce(a, out)
reduce_scatter   | comm.reduce_scatter(big, out=out)      | mpi.Reduce_scatter_block(big, out)
scan-out         | comm.scan(a, out=out)                  | mpi.Scan(a, out)
exscan-ints      | comm.exscan(ints)
                 | r = np.empty_like(ints); mpi.Exscan(ints, r); r if rank else None
exact_sum        | comm.exact_sum(a)                      | mpi.allreduce(math.fsum(a))
iallreduce+      | comm.iallreduce(a, out=out).wait()     | mpi.Iallreduce(a, out).Wait()
ibcast+          | comm.ibcast(same, out=same).wait()     | mpi.Ibcast(same).Wait()
ialltoall+       | comm.ialltoall(parts, out=outs).wait() | mpi.Ialltoall(parts, outs).Wait()
share+           | comm.share(a)[-1]                      | shared_by_window(mpi, a)
Grid.gather      | line.gather(a, out=outs.ravel())       | mpi.Gather(a, outs)
Grid.scatter     | line.scatter(parts.ravel(), out=out)   | mpi.Scatter(parts, out)
dumps            | loads(dumps(a))                        | pickle.loads(pickle.dumps(a, 5))
Buffer.write     | m = start(); m.write(a); opened(m).read(out) | work[:] = a; out[:] = work
Buffer.gather    | m = start(); m.gather(big, at); opened(m).scatter(out, order)
                 | big.take(at, out=work); out[order] = work
Buffer.put       | m = Buffer(); m.put(a); m.commit(); m.get() | pickle.loads(pickle.dumps(a, 5))
NIO.write        | nio.write(a, 0, n, 0)                  | np.copyto(raw[0:n], a[0:n])
NIO.read         | nio.read(out, 0, n, 0)                 | np.copyto(out[0:n], raw[0:n])
NIO.gather       | nio.gather(big, n, 0, at, 0)           | big.take(at, out=raw); None
NIO.scatter      | nio.scatter(out, n, 0, order, 0)       | out[order] = raw
NIO.str_gather   | nio.str_gather(big, 0, 1, 0, 1, [n, 2], 0) | np.copyto(raw, big[::2])
NIO.str_scatter  | nio.str_scatter(outs, 0, 1, 0, 1, [n, 2], 0) | np.copyto(outs.ravel()[::2], raw)
"""
_VALUES = """
bcast            | comm.bcast(value)                      | mpi.bcast(value)
allgather        | comm.allgather(value)                  | mpi.allgather(value)
sendrecv         | comm.sendrecv(value, peer, peer)       | mpi.sendrecv(value, peer, source=peer)
dumps            | loads(dumps(value, pickle=comm.pickle), pickle=comm.pickle)
                 | pickle.loads(pickle.dumps(value, 5))
"""
_ONCE = """
barrier          | comm.barrier()                         | mpi.Barrier()
ibarrier         | comm.ibarrier().wait()                 | mpi.Ibarrier().Wait()
iprobe           | comm.iprobe(peer, 99) is not None      | mpi.iprobe(peer, 99)
dup+             | comm.dup().close()                     | mpi.Dup().Free()
split+           | comm.split(rank % 2).close()           | mpi.Split(rank % 2).Free()
allreduce-int    | comm.allreduce(rank)                   | mpi.allreduce(rank)
allreduce-bool   | comm.allreduce(rank > 0, MPI.LOR)      | mpi.allreduce(rank > 0, MPI.LOR)
allreduce-pair   | comm.allreduce((1.5, rank), MPI.MINLOC) | mpi.allreduce((1.5, rank), MPI.MINLOC)
allreduce-set    | comm.allreduce({rank}, set.union)      | mpi.allreduce({rank}, set.union)
allreduce-list   | comm.allreduce(floats)
                 | r = np.array(floats); mpi.Allreduce(MPI.IN_PLACE, r); r.tolist()
exscan-int       | comm.exscan(rank + 1)                  | mpi.exscan(rank + 1)
scatter-words    | comm.scatter(["ocean", "ice"])         | mpi.scatter(["ocean", "ice"])
alltoall-pairs   | comm.alltoall([(rank, 0.5)] * size)    | mpi.alltoall([(rank, 0.5)] * size)
exchange-word    | comm.exchange({peer: "ice"})[peer]     | mpi.alltoall(["ice"] * size)[peer]
Grid+            | Grid(comm, (16,), halo=1, periodic=True).exchange(out)
                 | cart = mpi.Create_cart([size], [True]); cart.Shift(0, 1);
                   swap_halos(cart, out); cart.Free()
Exchange+        | Exchange(comm, {peer: [1, 2]}, {peer: [0, 9]}).run(out)
                 | mpi.alltoall([[1, 2]] * size);
                   out[[0, 9]] = mpi.sendrecv(out[[1, 2]], peer, source=peer)
40-forms         | [ring.exchange(u) for u in forms]; forms
                 | [swap_halos(mpi, u) for u in forms]; forms
200-forms        | [ring.exchange(u) for u in more_forms]; more_forms
                 | [swap_halos(mpi, u) for u in more_forms]; more_forms
100-writes       | m = start(); [m.write(a) for _ in range(100)]; None
                 | [MPI.DOUBLE.Pack(a, room, 80 * i, mpi) for i in range(100)]; None
NIO.put_int      | nio.put_int(7, 4); nio.get_int(4)
                 | INT.pack_into(raw, 4, 7); INT.unpack_from(raw, 4)[0]
Struct-read      | particle.x                             | c_particle.x
Struct-write     | particle.key = 7; particle.key         | c_particle.key = 7; c_particle.key
Struct-new       | Particle(x=0.5, key=7).x               | CParticle(x=0.5, key=7).x
StructArray-item | particles[3].x                         | c_particles[3].x
Pointer-read     | pointer[3]                             | c_pointer[3]
Pointer-write    | pointer[3] = 0.5                       | c_pointer[3] = 0.5
Pointer.to       | Pointer.to(a)[3]                       | a.ctypes.data_as(DOUBLES)[3]
Pointer.allocate | Pointer.allocate(np.float64, 10)[3]    | np.zeros(10, np.float64)[3]
memcpy           | memcpy(pointer, source, 80)
                 | ctypes.memmove(c_pointer, c_source, 80); None
"""


def _rows(table: str) -> list[list[str]]:
    """A line that starts with a space continues a row."""
    lines = re.sub(r"\n +", " ", table).strip().splitlines()
    return [[cell.strip() for cell in line.split("|")] for line in lines]


SUITE = Suite(
    "every ordinary call, by its input and that one's elements; + does more than its peer",
    {
        f"{name}{label}": partial(statement_trial, names, ours, theirs)
        for table, variants in (
            (_ARRAYS, inputs.ARRAYS),
            (_VALUES, inputs.VALUES),
            (_ONCE, inputs.ONCE),
        )
        for name, ours, theirs in _rows(table)
        for label, names in variants.items()
    },
)
