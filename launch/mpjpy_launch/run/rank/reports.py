"""The reports of a rank to its monitor, and the monitor's answers. Each is one byte."""

import os

NO_MPI, STARTING_MPI, STARTED_MPI, FINALIZING_MPI, EXITING = range(5)
# The status follows a report of a failure.
FAILED, FAILED_AND_SAID_SO, FAILED_AFTER_PEER, INTERRUPTED = range(5, 9)
# The monitor's answers to a failure, and to whether the traceback of Ctrl-C is wanted.
END_JOB, EXIT_AS_USUAL = b"y", b"n"


class MonitorConnection:
    """The rank's end of the socket to its monitor."""

    def __init__(self, descriptor: int) -> None:
        """A negative `descriptor` means that the rank has no monitor."""
        self._descriptor, self._process = descriptor, os.getpid()
        if descriptor >= 0:
            os.set_inheritable(descriptor, False)
            self._stat = os.fstat(descriptor)

    def is_open(self) -> bool:
        try:  # the program may have closed it, and opened a file in its place
            same = os.path.samestat(os.fstat(self._descriptor), self._stat)
        except OSError:
            return False
        return same and os.getpid() == self._process

    def report(self, *numbers: int) -> None:
        if self.is_open():
            os.write(self._descriptor, bytes(numbers))

    def is_told_to_end(self, *numbers: int) -> bool:
        """Report, and tell whether the monitor answers that the job ends."""
        self.report(*numbers)
        return os.read(self._descriptor, 1) == END_JOB
