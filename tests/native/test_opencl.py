"""PoCL writes and reads the pitched images of examples/native_image.py."""

import ctypes.util
import zlib
from pathlib import Path

import numpy as np
import pytest

from jobs import run_job
from system import require

EXAMPLE = Path(__file__).parents[2] / "examples" / "native_image.py"
POCL = Path("/etc/OpenCL/vendors/pocl.icd")


@pytest.mark.job
def test_an_image_reads_back_equal_on_a_rank_with_other_pitches(tmp_path):
    require(ctypes.util.find_library("OpenCL"), "ocl-icd-opencl-dev")
    require(POCL.exists(), "pocl-opencl-icd")
    job = run_job(2, EXAMPLE, env={"OCL_ICD_VENDORS": str(POCL), "POCL_CACHE_DIR": str(tmp_path)})
    assert job.returncode == 0, job.stderr
    images = [np.random.default_rng(rank).integers(0, 256, (3, 4, 5, 4), "u1") for rank in (0, 1)]
    sums = [f"{zlib.crc32(image):08x}" for image in images]
    assert [line.split()[-4::3] for line in job.stdout.splitlines()] == [sums, sums[::-1]]
