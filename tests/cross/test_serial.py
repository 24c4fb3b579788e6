"""The serial tests, on each guest. --heavy runs every case of them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cross.guests import CHECKOUT, GUESTS
from jobs import run_command

SECONDS = 3600
SERIAL = "-m", "not mpi and not job", "--hypothesis-profile=few", "--timeout=600"
PLUGINS = "-pmpjpy_launch.pytest_plugin", "-pcross.guest_plugin", "-pno:cacheprovider"
# Slow under emulation, and not about bytes.
SLOW = [
    f"--ignore-glob=tests/{name}*"
    for name in (
        *("launch", "app", "examples", "test_interface", "test_layers", "test_manual"),
        *("diagnostics/test_deadlock", "collectives/test_growth", "collectives/test_nodes"),
        *("engine/test_unconnected_peers", "transports/test_run_threads"),
    )
]
# The most cases of each parametrized test. Only i386 runs without an emulator.
CASES = {"s390x": 1, "i386": 2, "aarch64": 1}


@pytest.fixture(scope="module")
def runs(request):
    def run(guest):
        thinning = (
            [] if request.config.getoption("--heavy") else [f"--cases={CASES[guest.name]}", *SLOW]
        )
        command = [guest.python, "-m", "pytest", "-q", "--tb=short", *SERIAL, *PLUGINS, *thinning]
        env = {"PYTHONPATH": f"{CHECKOUT}/tests:{CHECKOUT}/tests/support"}
        return run_command(command, env=env, timeout=SECONDS, cwd=CHECKOUT)

    tests = [item for item in request.session.items if item.module is request.module]
    chosen = [item.callspec.params["guest"] for item in tests]
    with ThreadPoolExecutor(len(chosen)) as pool:
        return dict(zip(chosen, pool.map(run, chosen), strict=True))


@pytest.mark.timeout(SECONDS + 60)
@pytest.mark.parametrize("guest", GUESTS, ids=lambda guest: guest.name)
def test_the_serial_tests_pass(runs, guest):
    run = runs[guest]
    assert run.returncode == 0, run.stdout + run.stderr
    print(guest.name, run.stdout.splitlines()[-1])
