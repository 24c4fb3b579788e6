"""Tests that need a system package say so here."""

import os

import pytest


def require(condition: object, package: str) -> None:
    """Skip the test, or its whole module, unless `condition` shows that `package` is installed.

    CI installs every package, so there a missing one is a failure.
    """
    __tracebackhide__ = True
    if condition:
        return
    reason = f"needs the system package {package}"
    if os.environ.get("CI"):
        pytest.fail(f"{reason}; add it to .ci/run", pytrace=False)
    pytest.skip(reason, allow_module_level=True)
