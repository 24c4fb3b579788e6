"""Structs cross from one rank's C library into another's."""

import shutil
import subprocess
from pathlib import Path

import pytest

from jobs import run_job
from system import require


@pytest.mark.job
def test_c_finds_a_strided_selection_in_its_own_memory_and_frees_it_once(tmp_path):
    require(shutil.which("gcc"), "gcc")
    library, source = tmp_path / "libparticles.so", Path(__file__).with_name("particles.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source], check=True, timeout=60)
    job = run_job(2, Path(__file__).with_name("particles_rank.py"), library)
    assert job.returncode == 0, job.stderr
    assert job.stdout.strip() == str([(0, 0, 1, 1), (30_000, 0, 1, 1)])
