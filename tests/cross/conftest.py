"""These tests need the guests, so they run only when named, as `make test-cross` does."""

collect_ignore_glob = ["test_*.py"]
