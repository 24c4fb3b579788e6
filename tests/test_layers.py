"""Holds Cython files, which import-linter cannot read, to its contracts in pyproject.toml."""

import ast
import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]
SOURCES = {
    path.relative_to(ROOT / where).as_posix(): path
    for where in TOOLS["setuptools"]["packages"]["find"]["where"]
    for package in TOOLS["importlinter"]["root_packages"]
    for path in sorted((ROOT / where / package).rglob("*.p[yx][xdi]"))
    if path.suffix != ".pyi"
}
IMPORT = re.compile(r"^ *((?:from +\S+ +)?c?import +(?:\([^)]*\)|(?:.*\\\n)*.*))", re.MULTILINE)
DOCSTRING = re.compile(r'""".*?"""', re.DOTALL)


def imports(module, source):
    """Yield the full name of everything that `source` imports or cimports."""
    for statement in IMPORT.findall(DOCSTRING.sub("", source)):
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
        "from mpjpy.comm._engine cimport Engine",
        "cimport mpjpy.buffer._encode as encode",
        "from mpjpy import (\n    errors,\n    buffer,\n)",
        "from mpjpy import Buffer",
        "from ..comm cimport _matching",
        "def late():\n    import mpjpy_mpi",
        "import sys, pickle",
    ],
)
def test_an_import_against_a_contract_is_found(source):
    assert len(violations("mpjpy/wire/_headers.pyx", source)) == 1
