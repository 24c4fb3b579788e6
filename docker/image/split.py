"""Sorts the sources by what a change to them makes the image build again."""

import shutil
import sys
import tomllib
from pathlib import Path

source, target = map(Path, sys.argv[1:])

for path in source.rglob("*"):
    copy = target / "compiled" / path.relative_to(source)
    if path.suffix in {".pyx", ".pxd", ".pxi", ".c", ".h"} or path == source / "setup.py":
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    elif path.name == "__init__.py" and any(path.parent.rglob("*.p[yx][xd]")):
        # Cython finds packages by these files, but does not read them.
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.touch()

settings = tomllib.loads((source / "pyproject.toml").read_text("utf-8"))
project = settings["project"]
(target / "build.txt").write_text("\n".join(settings["build-system"]["requires"]))
(target / "run.txt").write_text(
    "\n".join(project["dependencies"] + project["optional-dependencies"]["mpich"])
)
