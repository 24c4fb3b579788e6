"""The `mpjpy` command and the pytest plugin. Private: only their flags and names are kept."""
