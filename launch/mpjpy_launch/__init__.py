"""The `mpjpy` command and the pytest plugin. Private: only their flags and names are kept.

`mpjpy run -m pytest` imports this package before pytest starts, of which pytest would warn without
this marker: PYTEST_DONT_REWRITE
"""
