"""Where the ranks are: at a signal, at a crash, in a long call, and at a breakpoint."""

import os
import re
import signal
import socket
import subprocess
import sys

import pytest

from debugged import RUN, debugged, needs_wrappers, written
from jobs import launcher, run_command
from mpjpy_launch.run import stack_dumps
from mpjpy_launch.run.stack_table import table

pytestmark = [pytest.mark.job, pytest.mark.timeout(60)]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
STUCK = """
    import ctypes
    def wait():
        print("ready", flush=True); comm.recv()  # here
    if rank == 0:
        print("ready", flush=True); ctypes.PyDLL(None).sleep(99)  # here
    wait()
"""


def signalled(path, ranks, number):
    """Return the status and the errors of a job that gets the signal once its ranks are ready."""
    with subprocess.Popen([*RUN, "-n", str(ranks), path], **PIPES) as job:
        try:
            assert [job.stdout.readline() for _ in range(ranks)] == ["ready\n"] * ranks
            with pytest.raises(subprocess.TimeoutExpired):
                job.wait(0.3)
            job.send_signal(number)
            errors = ""
            while (line := job.stderr.readline()) and "second Ctrl-C" not in line:
                errors += line
            if line:
                job.send_signal(number)
            return job.wait(20), errors + job.stderr.read()
        finally:
            job.terminate()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["INT", "TERM"])
@pytest.mark.quick("TERM")
def test_a_signal_shows_where_each_rank_is_even_in_c_code(tmp_path, number):
    path, (waiting, sleeping) = written(tmp_path, STUCK)
    status, errors = signalled(path, 3, number)
    assert status == 128 + number
    assert re.search(rf"rank 0: \S*{sleeping} in <module>\n.*sleep", errors), errors
    assert re.search(rf"ranks 1-2: \S*{waiting} in wait\n.*recv.*\n +called from", errors)


@pytest.mark.slow
def test_the_programs_own_handler_replaces_the_stacks(tmp_path):
    source = """
        import signal; signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        print("ready", flush=True); time.sleep(99)
    """
    assert signalled(written(tmp_path, source)[0], 2, signal.SIGTERM) == (0, "")


def test_a_segfault_names_its_python_line(tmp_path):
    path, (place,) = written(tmp_path, "import ctypes\nrank and ctypes.memset(0, 0, 1)  # here")
    job = run_command([*RUN, "-n", 2, path])
    assert job.returncode == 128 + signal.SIGSEGV and "rank 1 on" in job.stderr
    assert place.replace(":", '", line ') in job.stderr and "the ranks were here" not in job.stderr


def test_a_thousand_different_stacks_fit_a_screen_with_the_commonest():
    stacks = {rank: [("a.py", min(rank, 900), "f"), ("a.py", 1, "g")] for rank in range(1000)}
    lines = table(stacks)
    assert len(lines) <= 20 and "  ranks 900-999: a.py:900 in f" in lines
    assert lines[-1] == "  ranks 18-899: elsewhere"


def test_a_host_without_the_folder_prints_its_ranks_place_itself(tmp_path, capfd):
    stack_dumps.hand_over(stack_dumps.StackDump([("a.py", 3, "f")], False), 5, tmp_path / "none")
    assert capfd.readouterr().err == "mpjpy run: rank 5 was at a.py:3\n"


@pytest.mark.slow
@needs_wrappers
@pytest.mark.parametrize("library", ["CDLL", "PyDLL"])
def test_a_long_call_prints_its_stack_and_goes_on_but_a_long_loop_does_not(tmp_path, library):
    source = f"""
        import ctypes
        if rank == 0: ctypes.{library}(None).sleep(3)  # here
        for _ in range(20 * rank): time.sleep(0.1)
        comm.Barrier()
    """
    job, (place,) = debugged(tmp_path, source, env={"MPJPY_DEADLOCK_AFTER": "0.08"})
    assert job.returncode == 0
    assert re.search(rf"long been in one call.*\n  rank 0: \S*{place}", job.stderr), job.stderr
    assert "rank 1" not in job.stderr


@needs_wrappers
def test_ranks_take_turns_at_their_breakpoints(tmp_path):
    path, _ = written(tmp_path, "if rank: breakpoint()\ncomm.Barrier()")
    typed = "p 100 + rank\nc\n" * 2
    job = subprocess.run([*RUN, "-n", "3", "--debug", path], input=typed, timeout=50, **PIPES)
    assert job.returncode == 0, job.stderr
    assert "(Pdb rank 1) 101" in job.stdout and "(Pdb rank 2) 102" in job.stdout


@needs_wrappers
@pytest.mark.slow
def test_under_another_launcher_a_breakpoint_waits_at_a_socket(tmp_path):
    path, _ = written(tmp_path, "if rank: breakpoint()\ncomm.Barrier()")
    command = [*launcher(), "-n", "2", sys.executable, "-m", "mpjpy.debug", path]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **PIPES) as job:
        try:
            address = job.stderr.readline().split()[-1]
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(address)
                client.sendall(b"p 100 + rank\nc\n")
                assert "(Pdb rank 1) 101" in client.makefile().read()
            assert job.wait(20) == 0 and not os.path.exists(address)
        finally:
            job.terminate()
