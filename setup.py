"""Builds the extensions: one for each .pyx file. Everything else is in pyproject.toml."""

import os
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCE_ROOTS = {"mpjpy": ".", "transports": "transports"}


def extension(source: Path, root: str) -> Extension:
    return Extension(
        ".".join(source.relative_to(root).with_suffix("").parts),
        [str(source)],
        include_dirs=[".", numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        extra_compile_args=["-O2", "-g0"],
    )


setup(
    ext_modules=cythonize(
        [
            extension(source, root)
            for folder, root in SOURCE_ROOTS.items()
            for source in sorted(Path(folder).rglob("*.pyx"))
        ],
        build_dir="build/cython",
        include_path=list(SOURCE_ROOTS.values()),
        compiler_directives={
            "language_level": 3,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
