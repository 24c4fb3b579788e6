"""The `mpjpy` command and its tools."""
