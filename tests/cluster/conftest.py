"""These tests need Docker and the image, so they run only when named, by `make test-cluster`."""

collect_ignore_glob = ["test_*.py"]
