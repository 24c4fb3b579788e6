"""Writes reference.md from the docstrings: python docs/generate_reference.py

griffe reads the sources and the stubs without importing them, so the page depends on no version of
Python or NumPy, and on no optional package.
"""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe

PAGE = Path(__file__).with_name("reference.md")
PUBLIC = ("mpjpy", "mpjpy.memory", "mpjpy.memory.presets", "mpjpy.device.opencl")
INTRODUCTION = """\
# Reference

<!-- Generated from the docstrings by generate_reference.py. Edit those, and run it. -->

The public interface is what this page lists, from the modules [`mpjpy`](#mpjpy),
[`mpjpy.memory`](#mpjpymemory), [`mpjpy.memory.presets`](#mpjpymemorypresets) and
[`mpjpy.device.opencl`](#mpjpydeviceopencl). Every other module, and every name that starts with one
underscore, is private and may change in any release. The package carries its types, for editors
and mypy.
"""
STARS = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}


def public_modules() -> list[Any]:
    package: Any = griffe.load("mpjpy", search_paths=[PAGE.parents[1]], allow_inspection=False)
    return [package.modules_collection[name] for name in PUBLIC]


def exported(module: Any) -> list[Any]:
    return [module[name] for name in ("__version__", *module.exports) if name in module.members]


def members(cls: Any, known: set[str]) -> list[Any]:
    """Return the public members of `cls`, but not those of a base class among the `known`."""
    shown = {name for base in cls.mro() if base.path in known for name in base.all_members}
    return [m for name, m in cls.all_members.items() if name[0] != "_" and name not in shown]


def arguments(function: Any) -> str:
    words: list[str] = []
    bound = function.parent.is_class and "staticmethod" not in function.labels
    for each in list(function.parameters)[bound:]:
        starred = any(word.startswith("*") for word in words)
        if each.kind is griffe.ParameterKind.keyword_only and not starred:
            words.append("*")
        if each.kind in STARS:
            words.append(STARS[each.kind] + each.name)
        elif each.default is not None:
            default = str(each.default).replace("'", '"')
            words.append(f"{each.name}={default}")
        else:
            words.append(each.name)
    return f"({', '.join(words)})"


def title(thing: Any) -> str:
    """Return the name, with the arguments if it may be called."""
    if thing.is_function:
        return f"{thing.name}{arguments(thing)}"
    init = thing.all_members.get("__init__") if thing.is_class else None
    if init is None or "".join(init.lines[1:2]).lstrip().startswith("raise "):
        return str(thing.name)
    return f"{thing.name}{arguments(init)}"


def paragraphs(thing: Any) -> list[str]:
    return [" ".join(part.split()) for part in thing.docstring.value.split("\n\n")]


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, 100, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def item(label: str, thing: Any) -> str:
    return wrapped(f"- {label}: {' '.join(paragraphs(thing))}", "  ")


def class_blocks(cls: Any, known: set[str]) -> Iterator[str]:
    yield f"### `{title(cls)}`"
    yield from map(wrapped, paragraphs(cls))
    inside = members(cls, known)
    if bare := [f"`{each.name}`" for each in inside if not each.docstring]:
        yield wrapped(f"Members: {', '.join(bare)}.")
    items = []
    for each in inside:
        owner = f"{cls.name}." if each.labels & {"staticmethod", "classmethod"} else ""
        items += [item(f"`{owner}{title(each)}`", each)] if each.docstring else []
    yield "\n".join(items)


def module_blocks(module: Any, known: set[str]) -> Iterator[str]:
    things = exported(module)
    errors = [each for each in things if each.name.endswith("Error")]
    yield f"## `{module.path}`"
    yield wrapped(paragraphs(module)[0])
    yield "\n".join(item(f"`{title(each)}`", each) for each in things if not each.is_class)
    for each in things:
        if each.is_class and each not in errors:
            yield from class_blocks(each, known)
    if errors:
        yield from class_blocks(module["Error"], known)
        yield "Each of these derives from `Error`, and from the built-ins named:"
    yield "\n".join(
        item(f"`{each.name}` ({', '.join(f'`{base}`' for base in each.bases[1:])})", each)
        for each in errors
        if each.name != "Error"
    )


def page(modules: list[Any]) -> str:
    """Return the text of reference.md."""
    known = {each.canonical_path for module in modules for each in exported(module)}
    blocks = [block for module in modules for block in module_blocks(module, known)]
    return "\n".join([INTRODUCTION, "\n\n".join(filter(None, blocks)), ""])


if __name__ == "__main__":
    PAGE.write_text(page(public_modules()), "utf-8")
