"""Lets `import mpjpy` work inside a source checkout whose extensions were built elsewhere.

`pip install .` builds into site-packages, but Python looks in the current directory first and
finds the sources there, unbuilt.
"""

import sys
from collections.abc import MutableSequence
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path


def _is_built(package: Path) -> bool:
    return any(package.glob(f"kernels/*{EXTENSION_SUFFIXES[0]}"))


def find_extensions(package_path: MutableSequence[str]) -> None:
    """Point the package's `__path__` at the installed copy, if this copy is not built.

    The checkout leaves the path altogether, so that modules of two versions never mix.
    """
    here = Path(package_path[0])
    if _is_built(here):
        return
    for folder in sys.path:
        installed = Path(folder, here.name).absolute()
        if _is_built(installed):
            package_path[:] = [str(installed)]
            return
    raise ImportError(
        f"mpjpy's compiled extensions are not built in {here}, and {sys.executable} has no "
        f"installed copy. Run `pip install .` in {here.parent}, or `pip install -e .` to work "
        "on the sources."
    )
