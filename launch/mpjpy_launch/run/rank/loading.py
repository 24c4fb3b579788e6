"""Finds the program and sets up `__main__` for it, as plain Python would."""

import builtins
import os
import sys
from importlib.machinery import (
    BuiltinImporter,
    ModuleSpec,
    PathFinder,
    SourceFileLoader,
    SourcelessFileLoader,
)
from types import CodeType, ModuleType


def load(program: list[str], main: ModuleType) -> CodeType:
    """Set `sys.argv`, `sys.path` and the names of `main` for the program, and return its code."""
    sys.orig_argv[1:] = program
    vars(main).update(__loader__=BuiltinImporter, __builtins__=builtins)
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    if program[0] == "-c":
        sys.argv[:], text = ["-c", *program[2:]], program[1]
        _search_first("")
        if sys.version_info >= (3, 14):
            import textwrap

            text = textwrap.dedent(text)
        return compile(text, "<string>", "exec")
    if program[0] == "-m":
        sys.argv[:] = ["-m", *program[2:]]
        _search_first(os.getcwd())
        spec = _find_module(program[1])
        sys.argv[0] = str(spec.origin)
        return _module_code(spec, main)
    sys.argv[:] = program
    path = os.getcwd() if program[0] == "." else os.path.join(os.getcwd(), program[0])
    if in_folder_or_zip := PathFinder.find_spec("__main__", [path]):
        sys.path.insert(0, path)
        return _module_code(in_folder_or_zip, main)
    _search_first(os.path.dirname(os.path.realpath(path)))
    return _script_code(path, main)


def _search_first(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path.insert(0, folder)


def _find_module(name: str, advice: str = "") -> ModuleSpec:
    # runpy.run_module would take `__main__` away again before the exit hooks, which may pickle
    # objects of its classes.
    from importlib.util import find_spec

    if not (spec := find_spec(name)):
        sys.exit(f"{sys.executable}: No module named {name}{advice}")
    if spec.submodule_search_locations is None:
        return spec
    return _find_module(
        f"{name}.__main__", f"; {name!r} is a package and cannot be directly executed"
    )


def _module_code(spec: ModuleSpec, main: ModuleType) -> CodeType:
    vars(main).update(__spec__=spec, __loader__=spec.loader, __package__=spec.parent)
    _set_file(main, spec.origin, spec.cached)
    code: CodeType = spec.loader.get_code(spec.name)  # type: ignore[union-attr]
    return code


def _script_code(path: str, main: ModuleType) -> CodeType:
    compiled = path.endswith(".pyc")
    main.__loader__ = loader = (SourcelessFileLoader if compiled else SourceFileLoader)(
        "__main__", path
    )
    _set_file(main, path, None)
    try:
        source = loader.get_data(path)
    except OSError as error:
        print(f"{sys.executable}: can't open file {path!r}: {error.strerror}", file=sys.stderr)
        sys.exit(2)
    # For a source, get_code would write a cached copy, as Python does not for a script.
    return (loader.get_code("__main__") if compiled else None) or compile(source, path, "exec")


def _set_file(main: ModuleType, path: str | None, cached: str | None) -> None:
    main.__file__ = path
    if sys.version_info < (3, 15):
        vars(main).update(__cached__=cached)
