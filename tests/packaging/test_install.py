import importlib.util
import json
import platform
import re
import shutil
import sys
import zipfile
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest
from packaging.version import Version

from jobs import launcher, run_command, run_job

ROOT = Path(__file__).parents[2]
SOURCE_ROOTS = {
    "mpjpy": ROOT,
    "mpjpy_launch": ROOT / "launch",
    **{
        f"mpjpy_{name}": ROOT / "transports"
        for name in ("mpi", "mpi4py", "threads", "bridge", "system")
    },
}
MAIN_JOB = ["-m", "mpjpy.app", "--steps", "1", "--json"]

pytestmark = pytest.mark.job


def succeed(*command, cwd=None):
    # Optimizing takes most of a build's time, and an outer make would pass on its variables.
    env = {"CFLAGS": "-fwrapv -O0", "MAKEFLAGS": ""}
    done = run_command(command, cwd=cwd, env=env, timeout=1500)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def sources(pattern):
    """Map names inside the wheel to the working tree's files."""
    return {
        path.relative_to(root).as_posix(): path
        for package, root in SOURCE_ROOTS.items()
        for path in (root / package).rglob(pattern)
    }


def unbuilt_copy(folder):
    """The working tree as it would be cloned: nothing is built."""
    unbuilt = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "*.so", "__pycache__")
    return shutil.copytree(ROOT, folder / "checkout", ignore=unbuilt)


@pytest.fixture
def checkout(tmp_path):
    return unbuilt_copy(tmp_path)


def new_environment(folder):
    succeed(sys.executable, "-m", "venv", folder / "venv")
    return folder / "venv/bin/python"


def assert_typed_and_without_c(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    stubs = {name.removesuffix("x") + "i" for name in sources("*.pyx")}
    assert names >= {*sources("*.py"), *stubs, "mpjpy/py.typed"}
    assert not [name for name in names if name.endswith((".c", ".h", ".pyx", ".pxd"))]


def test_the_main_job_runs_inside_an_unbuilt_checkout_from_the_installed_copy(checkout, tmp_path):
    # Compiling takes a minute, so this case borrows the extensions under test.
    (checkout / "setup.py").unlink()
    flags = "--wheel", "--no-isolation", "--skip-dependency-check"
    succeed(sys.executable, "-m", "build", *flags, cwd=checkout)
    (wheel,) = checkout.glob("dist/*.whl")
    assert_typed_and_without_c(wheel)
    site = tmp_path / "site"
    shutil.unpack_archive(wheel, site, "zip")
    for name in sources("*.pyx"):
        stem = name.removesuffix(".pyx")
        built = importlib.util.find_spec(stem.replace("/", ".")).origin
        shutil.copy(built, site / (stem + EXTENSION_SUFFIXES[0]))

    job = run_job(2, *MAIN_JOB, cwd=checkout, env={"PYTHONPATH": str(site)})
    assert job.returncode == 0, job.stderr
    assert json.loads(job.stdout)["verified"] is True


def test_an_unbuilt_checkout_with_no_installed_copy_says_what_to_do(checkout):
    job = run_job(None, "-E", "-S", "-c", "import mpjpy", cwd=checkout)
    assert "extensions are not built" in job.stderr
    assert "pip install ." in job.stderr


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """What `make wheels` makes for this Python. It builds the wheel from the sdist."""
    checkout = unbuilt_copy(tmp_path_factory.mktemp("wheels"))
    pythons = f"PYTHON={sys.executable}", f"WHEEL_PYTHONS={sys.executable}"
    succeed("make", "wheels", "VENV=.venv", *pythons, cwd=checkout)
    return checkout / "dist"


@pytest.mark.heavy
@pytest.mark.timeout(1800)
def test_the_wheel_asks_only_for_an_old_glibc_and_names_no_folder_of_this_machine(dist, tmp_path):
    (wheel,) = dist.glob("*.whl")
    assert len(list(dist.glob("*.tar.gz"))) == 1
    assert_typed_and_without_c(wheel)
    # From 2.38 on, glibc's headers rename fscanf, and the tag has to follow.
    is_renamed = Version(platform.libc_ver()[1]) >= Version("2.38")
    oldest = platform.machine() == "x86_64" and not is_renamed
    assert ("manylinux_2_17_" if oldest else "manylinux_") in wheel.name

    shutil.unpack_archive(wheel, tmp_path, "zip")
    libraries = list(tmp_path.rglob("*.so*"))
    assert len(libraries) == len(sources("*.pyx"))
    sections = succeed("readelf", "--dynamic", *libraries)
    assert "RPATH" not in sections and "RUNPATH" not in sections
    needed = re.findall(r"Shared library: \[(\w+)", sections)
    assert "libc" in needed and set(needed) <= {"libc", "libm", "libpthread", "ld"}


@pytest.mark.heavy
@pytest.mark.timeout(1800)
@pytest.mark.parametrize(("mpi", "vendor"), [("mpich", "MPICH"), ("openmpi", "Open MPI")])
def test_the_wheel_installs_and_runs_where_there_is_no_compiler(dist, tmp_path, mpi, vendor):
    bare = "unshare", "--map-root-user", "--mount", Path(__file__).with_name("without_compiler.sh")
    if run_command([*bare, "true"]).returncode:
        pytest.skip("needs the right to make user and mount namespaces")
    (tmp_path / "empty.c").touch()
    succeed("cc", "-c", "empty.c", cwd=tmp_path)
    for compiler in filter(None, map(shutil.which, ["cc", "gcc", "clang"])):
        assert run_command([*bare, compiler, "-c", "empty.c"], cwd=tmp_path).returncode

    python = new_environment(tmp_path)
    succeed(*bare, python, "-m", "pip", "install", "--no-compile", *dist.glob("*.whl"), mpi)
    command = python.with_name("mpjpy")
    report = json.loads(succeed(*bare, command, "run", "-n", 4, *MAIN_JOB, cwd=tmp_path))
    assert report["verified"] is True and len(report["ranks"]) == 4
    assert vendor in succeed(*bare, command, "doctor", cwd=tmp_path)


@pytest.mark.heavy
@pytest.mark.timeout(1800)
def test_an_install_from_git_runs_inside_and_outside_the_checkout(checkout, tmp_path):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Test"]:
        succeed(*git, *words, cwd=checkout)
    python = new_environment(tmp_path)
    succeed(python, "-m", "pip", "install", "--no-compile", f"git+{checkout.as_uri()}", "mpich")

    for folder in checkout, tmp_path:
        report = succeed(*launcher(str(python)), "-n", 4, python, *MAIN_JOB, cwd=folder)
        assert json.loads(report)["verified"] is True
        table = succeed(python.with_name("mpjpy"), "bench", "small", "--quick", cwd=folder)
        assert "speed-up" in table


@pytest.mark.parametrize("python", ["false", "no-such-python"])
def test_no_wheel_is_built_for_a_named_python_that_does_not_run(python):
    done = run_command(["wheels/build.sh", sys.executable, python], cwd=ROOT)
    assert done.returncode == 1 and f"'{python}' is another or does not run" in done.stderr


def test_a_python_on_the_path_that_does_not_run_is_not_present(tmp_path):
    for name in "sed", "xargs", "echo":
        (tmp_path / name).symlink_to(shutil.which(name))
    (tmp_path / "python3.12").symlink_to(shutil.which("false"))
    done = run_command(["wheels/build.sh"], cwd=ROOT, env={"PATH": str(tmp_path)})
    assert "No wheel for Python 3.12" in done.stdout
    assert done.returncode == 1 and "WHEEL_PYTHONS names others" in done.stderr
