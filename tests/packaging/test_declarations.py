import re
import runpy
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parents[2]


def versions(lines):
    """Map each name to the lowest version that its requirement allows."""
    requirements = [Requirement(line) for line in lines if not line.startswith("#")]
    return {
        each.name: min(Version(bound.version) for bound in each.specifier) for each in requirements
    }


def test_the_oldest_versions_are_the_floors_that_users_are_promised():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    floors = versions(
        project["dependencies"] + extras["bridge"] + extras["hdf5"] + extras["opencl"]
    )
    oldest = versions(Path(__file__).with_name("oldest.txt").read_text().splitlines())
    del oldest["pyarrow"]
    assert oldest == floors


def test_the_oldest_versions_for_building_are_the_floors_of_the_build_system():
    requires = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    oldest = Path(__file__).with_name("oldest-build.txt").read_text().splitlines()
    assert versions(oldest) == versions(requires)


def test_the_classifiers_name_every_python_from_the_oldest_that_pip_accepts():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    minors = [int(minor) for minor in re.findall(r":: 3\.(\d+)", " ".join(project["classifiers"]))]
    assert project["requires-python"] == f">=3.{minors[0]}"
    assert minors == list(range(minors[0], minors[-1] + 1))


@pytest.mark.parametrize(
    ("given", "added"),
    [("", ["-O2", "-g0"]), ("-Wall -O0", ["-g0"]), ("-g", ["-O2"]), ("-Og -ggdb", [])],
)
def test_the_build_keeps_the_optimisation_and_debugging_of_cflags(monkeypatch, given, added):
    pytest.importorskip("Cython")
    monkeypatch.setenv("CFLAGS", given)
    monkeypatch.delenv("MPJPY_SANITIZE", raising=False)
    extension = runpy.run_path(str(ROOT / "setup.py"))["extension"]
    flags = extension(Path("mpjpy/kernels/_kernels.pyx"), ".").extra_compile_args
    assert flags == ["-fvisibility=hidden", *added]
