"""A pytest plugin for the guests: skips what they cannot import, and thins parametrized tests."""

import collections
import re
import zlib

import pytest

ABSENT = re.compile(
    r"No module named "
    r"'(array_api_strict|astropy|atheris|cffi|matplotlib|ml_dtypes|mpi4py|pandas|pint|psutil"
    r"|pyarrow|pyopencl|scipy|xarray)'"
    r"|has no (mpi4py); run"
    # mpjpy is copied to the guests, not installed.
    r"|No (package metadata) was found for mpjpy"
    # ctypes.util.find_library sees the host's libraries.
    r"|OSError: (lib(?:LLVM|OpenCL)\S*): cannot open shared object file"
)


def pytest_addoption(parser):
    parser.addoption("--cases", type=int, help="run at most this many cases of each test")


def skip_if_absent(report):
    if report.failed and (found := ABSENT.search(report.longreprtext.strip().split("\n")[-1])):
        reason = f"needs {found[found.lastindex]}"
        report.outcome, report.longrepr = "skipped", (report.fspath, 0, reason)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return skip_if_absent((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return skip_if_absent((yield))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    most = config.getoption("--cases")
    if most is None:
        return
    tests = collections.defaultdict(list)
    # Hashing spreads the choice over all parameters, and repeats it in every run.
    for item in sorted(items, key=lambda item: zlib.crc32(item.nodeid.encode())):
        tests[item.nodeid.partition("[")[0]].append(item)
    dropped = {item for cases in tests.values() for item in cases[most:]}
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]
