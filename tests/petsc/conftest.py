"""These tests need petsc4py, so they run only when named, by `make test-petsc`."""

collect_ignore_glob = ["test_*.py"]
