"""Builds the extensions: one for each .pyx file, with the C files beside it.

Everything else is in pyproject.toml.

With MPJPY_SANITIZE=1 clang builds them with ASan, UBSan and a fuzzer's coverage counters. They then
load only after atheris's runtime, so `make sanitized` builds them in a copy of the sources.
"""

import gc
import os
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCE_ROOTS = {"mpjpy": ".", "transports": "transports"}
SANITIZE = os.environ.get("MPJPY_SANITIZE") == "1"
SANITIZER_FLAGS = [
    os.environ.get("OPTIMIZE") or "-O1",
    "-gline-tables-only",
    "-fno-omit-frame-pointer",
    "-fsanitize=address,undefined,fuzzer-no-link",
    # Cython's own code adds 0 to null pointers.
    "-fno-sanitize=pointer-overflow",
    # Python's own flags define signed overflow, which would hide it.
    "-fno-wrapv",
]

if SANITIZE:
    os.environ.setdefault("CC", "clang")


def compiler_flags() -> list[str]:
    if SANITIZE:
        return SANITIZER_FLAGS
    # These come last on the compiler's command line, where they would override the user's choice.
    chosen = {flag[:2] for flag in os.environ.get("CFLAGS", "").split()}
    return ["-fvisibility=hidden", *["-O2"] * ("-O" not in chosen), *["-g0"] * ("-g" not in chosen)]


def extension(source: Path, root: str) -> Extension:
    return Extension(
        ".".join(source.relative_to(root).with_suffix("").parts),
        [str(source), *map(str, sorted(source.parent.glob("*.c")))],
        depends=[str(header) for header in sorted(source.parent.glob("*.h"))],
        include_dirs=[".", numpy.get_include()],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"),
            # Without it, tracebacks mix up the included files that fail on lines of one number.
            ("CYTHON_CLINE_IN_TRACEBACK", "1"),
        ],
        extra_compile_args=compiler_flags(),
    )


# Cython's worker processes may import this file.
if __name__ == "__main__":
    gc.disable()  # Cython would spend a third of its time there
    setup(
        ext_modules=cythonize(
            [
                extension(source, root)
                for folder, root in SOURCE_ROOTS.items()
                for source in sorted(Path(folder).rglob("*.pyx"))
            ],
            build_dir="build/cython",
            include_path=list(SOURCE_ROOTS.values()),
            nthreads=os.cpu_count() or 0,
            quiet="--quiet" in sys.argv,
            compiler_directives={
                "language_level": 3,
                "cdivision": True,
                "auto_pickle": False,
                "binding": False,  # modules with public calls switch it on, for signatures
            },
        ),
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
