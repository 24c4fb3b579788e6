"""What a program sees under `mpjpy run`, beside what plain Python shows it. No MPI is started."""

import py_compile
import re
import signal
import socket
import subprocess
import sys
import zipfile

import pytest

from mpjpy_launch.run.rank import MAIN_FILE, reports

LOOK = """
import sys
print(sorted(vars()), sys.argv, sys.orig_argv, sys.path, sys.modules["__main__"].__dict__ is vars())
print(__name__, __package__, __doc__, *map(vars().get, ["__file__", "__cached__"]))
print(getattr(__loader__, "__name__", type(__loader__)), __spec__ and __spec__.name)
print(type(__builtins__), sys.flags, sys.excepthook is sys.__excepthook__)
import atexit
atexit.register(lambda: print(sys.modules["__main__"].__dict__ is globals(), sys.argv))
def fail():
    raise KeyError("mine") from OSError("cause")
fail()
"""


def both(folder, *program, env=None, answers=reports.END_JOB):
    """Return the status and output under plain Python and here, and what the monitor is told."""
    monitor, rank = socket.socketpair()
    with monitor, rank:
        monitor.send(answers)
        options = {"cwd": folder, "capture_output": True, "text": True, "timeout": 60, "env": env}
        plain, watched = (
            subprocess.run([sys.executable, *words, *program], pass_fds=[rank.fileno()], **options)
            for words in ([], [MAIN_FILE, str(rank.fileno())])
        )
        rank.shutdown(socket.SHUT_WR)
        told = monitor.recv(3)[len(answers) :]
    return outcome(plain), outcome(watched), list(told)


def outcome(job):
    """Leave out of a traceback the frames of runpy, and the source lines that 3.13 shows for -c."""
    errors = re.sub(r'  File "<frozen runpy>.*\n', "", job.stderr)
    return job.returncode, job.stdout, re.sub(r'(File "<string>.*\n)(    .*\n)+', r"\1", errors)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    (folder / "app").mkdir()
    (folder / "app/__main__.py").write_text(LOOK)
    (folder / "link.py").symlink_to("app/__main__.py")
    py_compile.compile(folder / "app/__main__.py", folder / "compiled.pyc")
    with zipfile.ZipFile(folder / "app.zip", "w") as archive:
        archive.writestr("__main__.py", LOOK)
    (folder / "latin.py").write_bytes(b"# coding: latin-1\r\nprint(ascii('\xe9'))\r\n1 / 0\r\n")
    (folder / "syntax.py").write_text("if True\n    pass\n")
    (folder / "socket.py").write_text("raise ImportError('the own one')")
    return folder


@pytest.mark.parametrize(
    "program",
    [
        *[[name] for name in ("./app/__main__.py", "link.py", "app", "app.zip", "compiled.pyc")],
        *[[name] for name in ("latin.py", "syntax.py")],
        ["-m", "app"],
        ["-m", "absent"],
        ["-m", "email"],  # a package without __main__
        ["-c", LOOK],
        ["-c", "import socket; 1 / 0"],  # a start-up hook may have imported the real one
    ],
    ids=lambda program: " ".join(program)[:20],
)
def test_a_program_sees_and_shows_what_it_does_under_plain_python(programs, program):
    plain, watched, told = both(programs, *program, "-x", "a b")
    assert watched == plain
    assert told == [1]


def test_a_safe_path_stays_safe(programs):
    plain, watched, _ = both(programs, "link.py", env={"PYTHONSAFEPATH": "1"})
    assert watched == plain


@pytest.mark.parametrize(
    ("code", "statuses"),
    [
        ("pass", []),
        ("sys.exit()", []),
        ("sys.exit(256)", []),
        ("raise SystemExit(3)", [3]),
        ("sys.exit(-1)", [255]),
        ("sys.exit('why')", [1]),
        ("sys.excepthook = lambda *_: sys.exit(4); 1 / 0", [4]),
        ("sys.excepthook = lambda *_: sys.exit(0); 1 / 0", []),
        ("os.fork() or sys.exit(5); print(os.wait()[1])", []),
        ("os.fork() or 1 / 0; print(os.wait()[1])", []),
        ("os.closerange(3, 99); sys.exit(6)", []),
        ("os.environ['MPJPY_ABORT'] = 'off'; 1 / 0", []),
    ],
)
def test_the_monitor_is_told_of_the_ranks_own_failure_only(tmp_path, code, statuses):
    plain, watched, told = both(tmp_path, "-c", f"import os, sys; {code}")
    assert (watched, told) == (plain, statuses)


def test_the_monitor_is_told_the_status_that_a_shell_gives_for_an_interrupt(tmp_path):
    answers = reports.EXIT_AS_USUAL + reports.END_JOB  # print the traceback, and end the job
    plain, watched, told = both(tmp_path, "-c", "raise KeyboardInterrupt", answers=answers)
    assert (watched[1:], told) == (plain[1:], [128 + signal.SIGINT])
