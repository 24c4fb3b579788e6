"""Writes result files whole or not at all."""

import os
import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO

Writer = Callable[[BinaryIO], object]


def check_writable(*paths: Path) -> None:
    """Raise ValueError now for what would stop `write_all` after a long run."""
    for path in paths:
        target = path.resolve()
        if not target.parent.is_dir():
            problem = f"there is no folder {target.parent}"
        elif target.exists() and not target.is_file():
            problem = "it is not a regular file"
        elif not all(os.access(p, os.W_OK) for p in (target.parent, target) if p.exists()):
            problem = "permission denied"
        elif sum(other.resolve() == target for other in paths) > 1:
            problem = "two outputs have this name"
        else:
            continue
        raise ValueError(f"cannot write {path}: {problem}")


def write_all(files: Mapping[Path, Writer]) -> None:
    """Write every file beside its target, and replace the targets only when all are complete."""
    drafts = {path: path.resolve().with_name(f".{secrets.token_hex(8)}.part") for path in files}
    try:
        for path, draft in drafts.items():
            with draft.open("xb") as file:
                files[path](file)
        for path, draft in drafts.items():
            draft.replace(path.resolve())
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
