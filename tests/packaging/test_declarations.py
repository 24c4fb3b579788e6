import runpy
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[2]


def versions(lines):
    """Map each name to the one version that its requirement mentions."""
    requirements = [Requirement(line) for line in lines if not line.startswith("#")]
    return {each.name: Version(bound.version) for each in requirements for bound in each.specifier}


def test_the_oldest_versions_are_the_floors_that_users_are_promised():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    floors = versions(project["dependencies"] + extras["bridge"] + extras["opencl"])
    assert versions(Path(__file__).with_name("oldest.txt").read_text().splitlines()) == floors


@pytest.mark.parametrize(
    ("given", "added"),
    [("", ["-O2", "-g0"]), ("-Wall -O0", ["-g0"]), ("-g", ["-O2"]), ("-Og -ggdb", [])],
)
def test_the_build_keeps_the_optimisation_and_debugging_of_cflags(monkeypatch, given, added):
    pytest.importorskip("Cython")
    monkeypatch.setenv("CFLAGS", given)
    monkeypatch.delenv("MPJPY_SANITIZE", raising=False)
    extension = runpy.run_path(str(ROOT / "setup.py"))["extension"]
    assert extension(Path("mpjpy/kernels/_kernels.pyx"), ".").extra_compile_args == added
