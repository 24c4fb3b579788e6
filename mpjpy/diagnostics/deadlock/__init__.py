"""The distributed deadlock detector.

The ranks build a wait-for graph and look for a set of waits that can only be ended by each other.
No rank coordinates this, and a rank that computes takes no part.

1. A wait that has lasted MPJPY_DEADLOCK_AFTER seconds gets a `Watch` (detector.py, watch.py), which
   the engine's wait loop then calls at every turn. So does a loop of `test` or `iprobe` that does
   little else, a busy-wait. Shorter waits cost nothing.
2. The watch sends a query to the ranks that it waits for (queries.py). Only a rank that is in a
   long wait itself answers. These control messages (notes.py) travel in order with the program's,
   so an answer proves that no message from that rank is still on its way.
3. Each answer gives an edge of the graph: "my wait cannot end before that wait of yours has ended".
   An edge joins two particular waits and not two ranks, so it never becomes false, and the ranks
   need no consistent snapshot. A wait's edges are its record (wait_for_graph.py).
4. Waits that are joined by edges form a tree, and pass their records to its root (gathering.py).
5. The root reduces the graph: it removes every wait that may still end, until none can be removed
   (wait_for_graph.py). The waits that remain are deadlocked. The waits below the root do the same
   with the records that they have, and so may find a deadlock first.
6. The finder sends the report (wording.py) to the deadlocked waits, and each raises DeadlockError.

Under `--debug`, a wait in one of mpi4py's calls takes part too (outside.py).

A timeout, another thread or a signal handler may end a wait from outside the graph (doubts.py).
Such a wait is in doubt. A cycle through it is only reported, and its ranks go on waiting.

A plain search for cycles would not do in step 5, because `wait_all` needs all of its peers, while
`wait_any` and ANY_SOURCE need any one. This is the AND-OR request model of the literature on
distributed deadlocks; see Bracha and Toueg, "A distributed algorithm for generalized deadlock
detection" (PODC 1984). For wait-for graphs of MPI programs, see Hilbrich et al., "MPI runtime error
detection with MUST: Advances in deadlock detection" (Scientific Programming, 2013). The protocol of
steps 2 to 4 is mpjpy's own, and follows neither paper.
"""

from mpjpy.diagnostics.deadlock.detector import Detector
from mpjpy.diagnostics.deadlock.outside import OutsideWait

__all__ = ["Detector", "OutsideWait"]
