"""Each earlier release's manual, examples, commands and frames, from git, on today's code."""

import ast
import ctypes.util
import functools
import importlib
import inspect
import json
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import mpjpy
from jobs import run_command, run_job
from mpjpy_launch.bench import suites
from mpjpy_launch.cli import main
from system import require, require_pocl
from test_manual import program

ROOT = Path(__file__).parents[2]
COMMITS = {"1.0": "cd84760", "2.0": "f06c3a8"}
# A release's library stays out, so that nothing can import that in the place of today's.
TAKEN = ["README.md", "docs", "examples", "tests", "launch/mpjpy_launch/bench/suites/*.py"]
# CHANGELOG.md has an upgrade step for each of these. The default is the one that `to_mpjbuf` reads.
RENAMED_SUITES = {"grid": "halos", "redistribute": "transposes"}
CHANGED_DEFAULTS = {(mpjpy.Buffer, "byteorder"): None}


def succeed(*command, **options):
    done = run_command(command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module", params=COMMITS)
def release(request, tmp_path_factory):
    commit = COMMITS[request.param]
    require(shutil.which("git"), "git")
    if run_command(["git", "cat-file", "-e", commit], cwd=ROOT).returncode:
        pytest.skip(f"needs git's history back to {commit}, which is release {request.param}")
    folder = tmp_path_factory.mktemp("release")
    top = succeed("git", "rev-parse", "--show-toplevel", cwd=ROOT).strip()
    succeed("git", "archive", "--output", folder / "files.tar", commit, *TAKEN, cwd=top)
    succeed("tar", "-xf", "files.tar", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def pages(release):
    return {page.stem: page for page in [release / "README.md", *release.glob("docs/*.md")]}


@pytest.fixture(scope="module")
def manual(pages):
    return "\n".join(page.read_text("utf-8") for page in pages.values())


def pinned(release, name):
    """Return a constant of the release's own test of its interface."""
    module = ast.parse((release / "tests/test_interface.py").read_text("utf-8"))
    assignments = [node for node in module.body if isinstance(node, ast.Assign)]
    (value,) = [node.value for node in assignments if node.targets[0].id == name]
    return eval(ast.unparse(value))


def test_its_golden_frames_are_those_that_the_codecs_tests_open(release):
    (golden,) = release.glob("tests/*/golden")
    files = [file.relative_to(golden) for file in golden.rglob("[a-z]*.*")]
    assert len(files) >= 16
    for file in files:
        assert (golden / file).read_bytes() == (ROOT / "tests/codec/golden" / file).read_bytes(), (
            file
        )


def test_its_names_remain_and_take_its_arguments(release):
    text = (release / "tests/interface/signatures.txt").read_text("utf-8")
    for line in re.findall(r"^[^#\n].*", text, re.MULTILINE):
        if line.startswith("["):
            module = importlib.import_module(line.strip("[]"))
        elif match := re.fullmatch(r"( *)(\w+)(\(.*\)|:.*|)", line):
            indent, name, rest = match.groups()
            if not indent:
                owner = getattr(module, name)
            if rest.startswith("("):
                assert_takes(getattr(owner, name) if indent else owner, rest[1:-1])
            elif indent:
                assert has(owner, name), line
        else:
            assert all(has(owner, name) for name in line.split()), line


def has(cls, name):
    return hasattr(cls, name) or any(name in inspect.get_annotations(base) for base in cls.__mro__)


def assert_takes(function, arguments):
    before = inspect.signature(eval(f"lambda {arguments}: 0", vars(mpjpy) | {"np": np})).parameters
    now = inspect.signature(function).parameters
    for place, (name, old) in enumerate(before.items()):
        assert old.kind == now[name].kind, (function, name)
        default = CHANGED_DEFAULTS.get((function, name), old.default)
        assert default in (old.empty, now[name].default), (function, name)
        assert old.kind == old.KEYWORD_ONLY or list(now)[place] == name, (function, name)
    assert all(now[name].default is not now[name].empty for name in now.keys() - before), function


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text))


def test_its_subcommands_keep_their_flags(release, capsys):
    for command, flags in pinned(release, "FLAGS").items():
        with pytest.raises(SystemExit, match="0"):
            main([*command.split(), "--help"])
        assert flags_in(capsys.readouterr().out) >= set(flags.split()), command


def test_its_settings_are_still_read(release):
    source = inspect.getsource(importlib.import_module("mpjpy.settings"))
    assert set(re.findall(r'"(MPJPY_\w+)"', source)) >= pinned(release, "SETTINGS")


def test_its_benchmarks_keep_their_names_or_have_the_announced_ones(release):
    names = [file.stem for file in release.glob("launch/mpjpy_launch/bench/suites/[a-z]*.py")]
    assert len(names) >= 12
    assert set(suites.names()) >= {RENAMED_SUITES.get(name, name) for name in names}


def test_the_make_targets_of_its_manual_remain(manual):
    targets = set(re.findall(r"(?:^|`)make ([a-z-]+)", manual, re.MULTILINE))
    rules = re.findall(r"^([a-z][a-z -]*):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert {"run", "test", "cluster"} <= targets <= set(" ".join(rules).split())


@pytest.mark.job
@pytest.mark.heavy
def test_the_pages_of_its_manual_run_unchanged_on_two_ranks(pages, tmp_path_factory):
    require_pocl()
    programs = {name: program(page) for name, page in pages.items() if program(page)}
    assert len(programs) > 10
    for name, source in programs.items():
        folder = tmp_path_factory.mktemp(name)
        (folder / "page.py").write_text(source, "utf-8")
        job = run_job(2, "page.py", cwd=folder)
        assert job.returncode == 0, name + job.stdout + job.stderr


@pytest.mark.job
@pytest.mark.heavy
@pytest.mark.timeout(900)
@pytest.mark.parametrize("tests", ["examples", "native/test_opencl.py"])
def test_its_examples_pass_its_own_tests_of_them(release, tests):
    if "opencl" in tests:
        require_pocl()
        require(ctypes.util.find_library("OpenCL"), "ocl-icd-opencl-dev")
    # Its conftest.py imports private names.
    options = "--noconftest", "--import-mode=importlib", "-o", "pythonpath=tests", "-q"
    report = succeed(
        sys.executable, "-m", "pytest", *options, f"tests/{tests}", cwd=release, timeout=800
    )
    assert re.match(r"\d+ passed", report.splitlines()[-1]) and "skipped" not in report, report


# Each command of the manual, with what must change to run it in seconds on one machine, and a
# piece of its output.
COMMANDS = {
    "mpjpy --version": ({}, mpjpy.__version__),
    "mpjpy doctor": ({}, "MPI library"),
    "mpjpy keygen ~/bridge.key": ({"~": "."}, "bridge.key"),
    "mpjpy inspect state.mpjf": ({}, "frame 1"),
    "mpjpy run -n 4 program.py --steps 100": ({}, "4 ranks ['--steps', '100']"),
    "mpjpy run -n 4 --label -m mpjpy.app": ({}, "[0] "),
    "mpjpy run --hosts 'node[01-04]:8' program.py": ({"run": "run --dry-run"}, "-n 32"),
    "mpjpy run --job -n 4 --job -n 2 --python ~/openmpi-venv/bin/python program.py": (
        {"~/openmpi-venv/bin/python": sys.executable},
        "6 ranks",
    ),
    "mpjpy run --job -n 1 --job --hostfile cluster program.py": ({}, "3 ranks"),
    "mpjpy check": ({}, "1 of 1 pair"),
    "mpiexec -n 64 mpjpy check --json links.json": ({"64": "3"}, "3 of 3 pairs passed"),
    "mpirun -n 4 python -m mpjpy.app sky.fits -o smooth.npy --plot smooth.png": ({}, "smooth.png"),
    "mpjpy bench --json results.json --plot results.png": (
        {"bench": "bench patterns -k 'mg-*' --quick"},
        "speed-up",
    ),
    "mpirun -n 4 mpjpy bench crowd": ({"crowd": "crowd --quick"}, "speed-up"),
    "mpjpy run -n 4 --label program.py --steps 100": ({}, "[3] 4 ranks"),
    "mpjpy run -n 4 --profile solver.py": ({"solver.py": "program.py 2>&1"}, "allreduce"),
    "mpjpy run -n 4 --trace run.json solver.py": (
        {"solver.py": "program.py && mpjpy report run.json --plot run.png"},
        "allreduce",
    ),
    "mpirun -n 4 python -m mpjpy.app sky.fits -o smooth.fits --plot smooth.png": (
        {},
        "smooth.fits",
    ),
    "mpirun -n 4 pytest --with-mpi --timeout 60 --junitxml report.xml": ({}, "2 passed"),
}
PROGRAM = "import sys, mpjpy; print(mpjpy.world().allreduce(1), 'ranks', sys.argv[1:])"


@pytest.fixture
def shell(pages, tmp_path):
    """Runs a command in a folder that has the files which the manual's commands name."""
    from astropy.io import fits

    fits.writeto(tmp_path / "sky.fits", np.arange(600, dtype="i2").reshape(20, 30))
    np.savez(tmp_path / "terrain.npz", elevation=np.eye(3) * 9, other=np.zeros(2))
    shutil.copy(ROOT / "tests/codec/golden/array.big.mpjf", tmp_path / "state.mpjf")
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "test_page.py").write_text(program(pages["pytest"]))
    (tmp_path / "cluster").write_text("localhost:2\n")
    env = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_mpi_yield_when_idle": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }
    return functools.partial(succeed, "sh", "-c", env=env, cwd=tmp_path, timeout=500)


@pytest.mark.job
@pytest.mark.heavy
@pytest.mark.timeout(600)
@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_of_its_manual_works(manual, shell, command):
    if command not in manual:
        pytest.skip("it is from the other release's manual")
    changes, expected = COMMANDS[command]
    for old, new in changes.items():
        command = command.replace(old, new, 1)
    assert expected in shell(command)


@pytest.mark.job
@pytest.mark.heavy
def test_the_main_job_keeps_its_flags_and_the_keys_of_its_report(release, pages, shell, tmp_path):
    flags = flags_in(shell("python -m mpjpy.app --help"))
    assert flags >= set(pinned(release, "MAIN_JOB_FLAGS").split())

    arguments = "terrain.npz --key elevation --steps 1 --byteorder big -o smooth.npy --json"
    report = json.loads(shell(f"mpirun -n 3 python -m mpjpy.app {arguments}"))
    # Every 3 x 3 box of a periodic 3 x 3 array is the whole array.
    np.testing.assert_allclose(np.load(tmp_path / "smooth.npy"), np.full((3, 3), 3.0))
    table = pages["main-job"].read_text("utf-8").partition("| key | value |")[2].split("\n\n")[0]
    keys = set(re.findall(r"`([a-z_]+)`", table))
    assert "verified" in keys and keys <= {*report, *report["ranks"][0]}
