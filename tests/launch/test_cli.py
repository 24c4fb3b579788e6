import importlib.metadata
import importlib.util
import re
import sys

import pytest

from jobs import run_script
from mpjpy_launch.cli import main

COMMANDS = ["run", "doctor", "check", "inspect", "report", "bench", "keygen"]
NEEDS_MPI4PY = pytest.mark.skipif(not importlib.util.find_spec("mpi4py"), reason="needs mpi4py")


def test_the_version_is_the_distributions(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"mpjpy {importlib.metadata.version('mpjpy')}\n"


def test_without_a_command_it_lists_them(capsys):
    assert main([]) == 2
    assert re.findall(r"^    (\w+)", capsys.readouterr().err, re.MULTILINE) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_with_examples(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    text = capsys.readouterr().out
    assert text.startswith(f"usage: mpjpy {command} ")
    assert f"\nexamples:\n  mpjpy {command}" in text


@pytest.mark.job
def test_help_and_the_tools_that_need_no_ranks_do_not_load_mpi(tmp_path):
    source = f"""
        import contextlib, sys
        import mpjpy
        from mpjpy_launch.cli import main

        for words in [[], *[[name] for name in {COMMANDS}]]:
            with contextlib.suppress(SystemExit):
                main([*words, "--help"])
        mpjpy.dump([1], "saved")
        for line in "keygen key", "inspect saved", "run --dry-run -n 2 program.py":
            assert main(line.split()) == 0
        assert "mpi4py.MPI" not in sys.modules
    """
    job = run_script(None, source, cwd=tmp_path)
    assert job.returncode == 0, job.stderr


def test_a_bad_setting_is_one_line():
    source = "import sys; from mpjpy_launch.cli import main; sys.exit(main(['doctor']))"
    job = run_script(None, source, env={"MPJPY_WINDOW_SIZE": "big"})
    assert job.returncode == 1
    assert re.fullmatch(r"mpjpy: error: .*MPJPY_WINDOW_SIZE.*\n", job.stderr)


@pytest.mark.parametrize("command", ["check", "doctor"])
@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "inf", "soon"])
def test_a_bad_timeout_is_refused(command, seconds, capsys):
    with pytest.raises(SystemExit):
        main([command, "--timeout", seconds])
    assert "expected seconds above 0" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("-n 2", 2, "expected a program"),
        ("-m", 2, "expected a program"),
        ("-n 0 x.py", 2, "whole number from 1"),
        ("--hosts a --hostfile b x.py", 2, "only one --hosts or --hostfile"),
        ("--launcher-args=' x.py", 2, "No closing quotation"),
        ("--hosts=-x x.py", 1, "not a host name"),
        ("missing.py", 1, "found no script 'missing.py'"),
        ("mpjpy.app", 1, "write -m"),
        (f"{sys.executable} x.py", 1, "leave out"),
        ("--python missing -c 0", 1, "found no Python 'missing'"),
        ("--python true -c 0", 1, "is not a Python"),
        pytest.param("--launcher missing -c 0", 1, "found no launcher", marks=NEEDS_MPI4PY),
    ],
)
def test_run_names_the_cause_of_a_bad_request(words, status, cause, capsys):
    with pytest.raises(SystemExit, match=str(status)):
        sys.exit(main(["run", *words.split()]))
    assert cause in capsys.readouterr().err
