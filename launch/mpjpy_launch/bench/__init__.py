"""`mpjpy bench`: measures mpjpy beside mpi4py, between two ranks."""
