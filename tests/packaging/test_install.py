import importlib.util
import json
import shutil
import sys
import zipfile
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest

from jobs import launcher, run_command, run_job

ROOT = Path(__file__).parents[2]
SOURCE_ROOTS = {
    "mpjpy": ROOT,
    "mpjpy_launch": ROOT / "launch",
    **{f"mpjpy_{name}": ROOT / "transports" for name in ("mpi", "threads", "bridge")},
}
MAIN_JOB = ["-m", "mpjpy.app", "--steps", "1", "--json"]

pytestmark = pytest.mark.job


def succeed(*command, cwd=None):
    done = run_command(command, cwd=cwd, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def sources(pattern):
    """Map names inside the wheel to the working tree's files."""
    return {
        path.relative_to(root).as_posix(): path
        for package, root in SOURCE_ROOTS.items()
        for path in (root / package).rglob(pattern)
    }


@pytest.fixture
def checkout(tmp_path):
    """The working tree as it would be cloned: nothing is built."""
    unbuilt = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "*.so", "__pycache__")
    return shutil.copytree(ROOT, tmp_path / "checkout", ignore=unbuilt)


def build(checkout, *flags):
    succeed(sys.executable, "-m", "build", *flags, cwd=checkout)
    (archive,) = (checkout / "dist").glob("*.tar.gz" if "--sdist" in flags else "*.whl")
    return archive


def assert_typed_and_without_c(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    stubs = {name.removesuffix("x") + "i" for name in sources("*.pyx")}
    assert names >= {*sources("*.py"), *stubs, "mpjpy/py.typed"}
    assert not [name for name in names if name.endswith((".c", ".h", ".pyx", ".pxd"))]


def test_the_main_job_runs_inside_an_unbuilt_checkout_from_the_installed_copy(checkout, tmp_path):
    # Compiling takes a minute, so this case borrows the extensions under test.
    (checkout / "setup.py").unlink()
    wheel = build(checkout, "--wheel", "--no-isolation", "--skip-dependency-check")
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


def from_folder(checkout):
    return ".[mpich]"


def from_wheel(checkout):
    wheel = build(checkout, "--wheel")
    assert_typed_and_without_c(wheel)
    return f"{wheel}[mpich]"


def from_sdist(checkout):
    return f"{build(checkout, '--sdist')}[mpich]"


def from_git(checkout):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Test"]:
        succeed(*git, *words, cwd=checkout)
    return f"mpjpy[mpich] @ git+{checkout.as_uri()}"


@pytest.mark.heavy
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("requirement", [from_folder, from_wheel, from_sdist, from_git])
def test_a_fresh_install_runs_inside_and_outside_the_checkout(checkout, tmp_path, requirement):
    succeed(sys.executable, "-m", "venv", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    succeed(python, "-m", "pip", "install", requirement(checkout), cwd=checkout)

    for folder in checkout, tmp_path:
        report = succeed(*launcher(str(python)), "-n", 4, python, *MAIN_JOB, cwd=folder)
        assert json.loads(report)["verified"] is True
        table = succeed(python.with_name("mpjpy"), "bench", "small", "--quick", cwd=folder)
        assert "speed-up" in table
