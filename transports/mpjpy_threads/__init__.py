"""mpjpy's transport between threads. Private: use `mpjpy.run_threads`."""

from mpjpy_threads.ranks import run

__all__ = ["run"]
