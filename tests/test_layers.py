"""What import-linter cannot check: its contracts in Cython files, and private names."""

import ast
import graphlib
import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]
FILES = {
    path.relative_to(ROOT / where).as_posix(): path
    for where in TOOLS["setuptools"]["packages"]["find"]["where"]
    for package in TOOLS["importlinter"]["root_packages"]
    for path in sorted((ROOT / where / package).rglob("*.p[yx]*"))
    if path.suffix in (".py", ".pyx", ".pxd", ".pxi")
}
SOURCES = {file: path for file, path in FILES.items() if path.suffix != ".py"}
IMPORT = re.compile(r"^ *((?:from +\S+ +)?c?import +(?:\([^)]*\)|(?:.*\\\n)*.*))", re.MULTILINE)
DOCSTRING = re.compile(r'""".*?"""', re.DOTALL)
DEFINITION = re.compile(r"(?: def |\bself\.)(_\w+)|^ +(?:cdef .* )?(_\w+)(?::| =|$)", re.MULTILINE)
ATTRIBUTE = re.compile(r"[\w)\]]\.(_\w+)")


def imports(module, source, cimports=True):
    """Yield the full name of everything that `source` imports or cimports."""
    for statement in IMPORT.findall(DOCSTRING.sub("", source)):
        if not cimports and "cimport" in statement:
            continue
        node = ast.parse(re.sub(r"\bcimport\b", "import", statement)).body[0]
        prefix = []
        if isinstance(node, ast.ImportFrom):
            prefix = [*module.split(".")[: -node.level], *filter(None, [node.module])]
        yield from (".".join([*prefix, alias.name]) for alias in node.names)


def within(name, package):
    return f"{name}.".startswith(f"{package}.")


def allows(contract, module, name):
    if contract["type"] == "forbidden":
        return not (
            any(within(module, source) for source in contract["source_modules"])
            and any(within(name, forbidden) for forbidden in contract["forbidden_modules"])
        )
    assert contract["type"] == "layers", f"teach this test about {contract['type']} contracts"
    for container in contract.get("containers", [""]):
        depths = {
            f"{container}.{part.strip(' ()')}".lstrip("."): depth
            for depth, layer in enumerate(contract["layers"])
            for part in layer.split("|")
        }
        own, other = (next((p for p in depths if within(n, p)), None) for n in (module, name))
        if own and other and own != other and depths[other] <= depths[own]:
            return False
        # The container itself exports every layer, the upper ones too.
        if own and not other and within(name, container):
            return False
    return True


def violations(file, source):
    module = file.rpartition(".")[0].replace("/", ".")
    return [
        f"{name}: {contract['name']}"
        for name in imports(module, source)
        for contract in TOOLS["importlinter"]["contracts"]
        if not allows(contract, module, name)
    ]


def test_cython_files_keep_to_the_layers():
    assert {file.rpartition(".")[2] for file in SOURCES} >= {"pyx", "pxd"}
    found = {file: violations(file, path.read_text("utf-8")) for file, path in SOURCES.items()}
    assert not {file: broken for file, broken in found.items() if broken}


@pytest.mark.parametrize(
    "source",
    [
        "from mpjpy.engine._engine cimport Engine",
        "cimport mpjpy.codec._codec as encode",
        "from mpjpy import (\n    errors,\n    buffer,\n)",
        "from mpjpy import Buffer",
        "from ..comm cimport _endpoint",
        "def late():\n    import mpjpy_mpi",
        "import sys, pickle",
    ],
)
def test_an_import_against_a_contract_is_found(source):
    assert len(violations("mpjpy/wire/_headers.pyx", source)) == 1


def test_no_modules_import_each_other_in_a_circle():
    """Late imports and those for type checkers count too."""
    modules = {
        file: re.sub(r"/__init__$", "", file.rpartition(".")[0]).replace("/", ".")
        for file, path in FILES.items()
        if path.suffix != ".pxi"
    }
    graph = {module: set() for module in modules.values()}
    for file, module in modules.items():
        for name in imports(module, FILES[file].read_text("utf-8")):
            graph[module] |= {name if name in graph else name.rpartition(".")[0]} - {module}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("mpjpy.codec._codec") < order.index("mpjpy.buffer.message")


def package_of(name):
    """Return the layer of the core, or the root package, that a dotted name belongs to."""
    return name.split(".")[: 2 if within(name, "mpjpy") else 1]


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def private_imports(file, source):
    """Return the private names of other packages that `source` imports. It may cimport them."""
    module = file.rpartition(".")[0].replace("/", ".")
    return [
        name
        for name in imports(module, source, cimports=False)
        if package_of(name)[0] in TOOLS["importlinter"]["root_packages"]
        and package_of(name) != package_of(module)
        and any(map(is_private, name.split(".")))
    ]


def test_no_private_name_is_imported_across_packages():
    found = {file: private_imports(file, path.read_text("utf-8")) for file, path in FILES.items()}
    assert "mpjpy/memory/pointer.py" in found
    assert not {file: names for file, names in found.items() if names}


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ("from mpjpy.arena._arena import Arena", 1),
        ("from mpjpy.arena import _arena", 1),
        ("import mpjpy.arena._arena as arena", 1),
        ("def late():\n    from ..memory.byte_functions import _CHUNK", 1),
        ("from mpjpy.arena._arena cimport Arena", 0),
        ("from mpjpy.codec._codec import encode", 0),
        ("from mpjpy import __version__", 0),
    ],
)
def test_a_private_import_is_found(source, count):
    assert len(private_imports("mpjpy/codec/frames.py", source)) == count


def test_no_private_attribute_is_used_across_packages():
    """An attribute counts as a package's own if that package defines one of the same name."""
    defined, used = {}, {}
    for file, path in FILES.items():
        if file == "mpjpy_launch/pytest_plugin/internals.py":  # what it uses is pytest's
            continue
        package, source = ".".join(package_of(file.replace("/", "."))), path.read_text("utf-8")
        defined.setdefault(package, set()).update(*DEFINITION.findall(source))
        code = IMPORT.sub("", DOCSTRING.sub("", source))
        used.setdefault(package, set()).update(filter(is_private, ATTRIBUTE.findall(code)))
    ours = set().union(*defined.values()) - {
        "_asdict",
        "_fields",
        "_make",
        "_replace",
    }  # a NamedTuple's
    assert {"_live", "_members"} <= ours
    foreign = {package: names & ours - defined[package] for package, names in used.items()}
    assert not {package: names for package, names in foreign.items() if names}


def test_only_one_module_uses_what_only_linux_has():
    """The C that the arena embeds has its own way for other systems."""
    linux = re.compile(
        r"""["']/(proc|sys)/|["']/dev/shm["']|\bos\.(sched_[gs]|posix_fa|\w+xattr)|SC_AVPHYS|\bprctl\b"""
    )
    users = {file for file, path in FILES.items() if linux.search(path.read_text("utf-8"))}
    assert users - {"mpjpy/arena/_arena.pyx"} == {"mpjpy_system/__init__.py"}
