import json
import os
import shutil
import sys

import pytest

from clusters import IMAGE, ROOT, docker, inspect
from jobs import run_command

SURVEY = """
import json, os, shutil
from pathlib import Path

files = [path for top in ("/etc", "/run") for path in Path(top).rglob("*")]
print(json.dumps({
    "uid": os.getuid(),
    "compilers": [name for name in ("cc", "gcc", "clang", "as", "cython") if shutil.which(name)],
    "keys": [str(path) for path in files if path.name.endswith(("_key", "_key.pub", "_keys"))],
    "host": [
        path
        for path in ("/host", "/etc/apt/apt.conf.d/99host", "/etc/apt/host-ca.crt", "/etc/pip.conf")
        if os.path.exists(path)
    ],
}))
"""


def test_the_image_is_not_root_and_has_no_compiler_key_port_or_setting_of_the_host():
    found = json.loads(docker("run", "--rm", "--network", "none", IMAGE, "python", "-c", SURVEY))
    assert found == {"uid": 10001, "compilers": [], "keys": [], "host": []}
    assert not inspect("image", IMAGE)[0]["Config"].get("ExposedPorts")
    assert "/host/" not in docker("history", "--no-trunc", IMAGE)


def test_a_change_to_python_files_leaves_the_compilers_input_as_it_was(tmp_path):
    source = tmp_path / "source"
    for folder in "mpjpy", "transports":
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("*.so"))
    for file in "setup.py", "pyproject.toml":
        shutil.copy(ROOT / file, source)

    def compiled(name):
        split = run_command(
            [sys.executable, ROOT / "docker/image/split.py", source, tmp_path / name]
        )
        assert split.returncode == 0, split.stderr
        top = tmp_path / name / "compiled"
        return {p.relative_to(top): p.read_bytes() for p in top.rglob("*") if p.is_file()}

    before = compiled("before")
    (source / "mpjpy/__init__.py").write_text("changed = True\n")
    (source / "mpjpy/added").mkdir()
    (source / "mpjpy/added/__init__.py").touch()
    assert compiled("python") == before
    (source / "mpjpy/kernels/walk.c").write_text("int changed;\n")
    assert compiled("c") != before


def test_a_build_gets_the_hosts_index_and_certificate(tmp_path):
    (tmp_path / "ca.pem").write_text("the certificate\n")
    (tmp_path / "pip.conf").write_text(
        "[global]\nindex-url = https://file.invalid\ntrusted-host = a.invalid\nuser = true\n"
    )
    env = {
        "PIP_CONFIG_FILE": os.fspath(tmp_path / "pip.conf"),
        "PIP_INDEX_URL": "https://variable.invalid/?a=b",
        "PIP_CERT": os.fspath(tmp_path / "ca.pem"),
    }
    done = run_command([ROOT / "docker/host-settings.sh", tmp_path / "out"], env=env)
    assert done.returncode == 0, done.stderr
    options = (tmp_path / "out/pip.conf").read_text().splitlines()
    assert {"index-url = https://variable.invalid/?a=b", "trusted-host = a.invalid"} <= {*options}
    assert "user = true" not in options
    assert "the certificate\n" in (tmp_path / "out/ca.crt").read_text()


@pytest.mark.heavy
@pytest.mark.timeout(900)
def test_packages_are_added_to_the_image():
    usual = inspect("image", IMAGE)[0]["Id"]
    env = {"BASE_IMAGE": "mpjpy-base", "PACKAGES": "six>=1.16 iniconfig"}
    try:
        build = run_command([ROOT / "docker/build.sh"], env=env, timeout=850)
        assert build.returncode == 0, build.stderr
        docker("run", "--rm", build.stdout.strip(), "python", "-c", "import iniconfig, mpjpy, six")
    finally:
        docker("tag", usual, IMAGE)
