"""The included files of an extension say which others they use, and form no circle.

Cython pastes them into one module, so nothing else would notice. A file names the others in its
opening comment, as in "# Uses: matching.pxi, flow.pxi", and is included after them.
"""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXTENSIONS = [
    path
    for folder in ("mpjpy", "transports")
    for path in sorted((ROOT / folder).rglob("*.pyx"))
    if any(path.parent.glob("*.pxi"))
]
TEXT = re.compile(r'#[^\n]*|f?""".*?"""|[fb]?"(?:\\.|[^"\\\n])*"', re.DOTALL)
TYPE = r"(?:class|struct|enum|union) +(\w+)"
FUNCTION = r"[^\n=(]*?(\w+)\("


def code_of(source):
    """Return the source without comments and text, but with the expressions of f-strings."""
    return TEXT.sub(
        lambda text: " ".join(re.findall(r"{(.*?)}", text[0])) if text[0][0] == "f" else "", source
    )


def definitions(code):
    """Return the names of the classes, functions, constants and variables at the top level."""
    names = set(re.findall(rf"^(?:c?p?def |ctypedef )?{TYPE}", code, re.MULTILINE))
    names.update(re.findall(rf"^(?:c?p?def|async def) {FUNCTION}", code, re.MULTILINE))
    for line in re.findall(r"^(?:cdef (?!class|struct|enum|extern)|(?=\w+ =))(.*)", code, re.M):
        if not re.match(FUNCTION, line):
            bare = re.sub(r"\(.*\)|\[.*\]|[(\[{].*", "", line)
            names.update(re.findall(r"(\w+) *(?:=[^,]*)?(?:,|$)", bare))
    for members in re.findall(r"^cdef enum.*:\n((?: .*\n|\n)*)", code, re.MULTILINE):
        names.update(re.findall(r"^ +(\w+)", members, re.MULTILINE))
    return names


def uses(sources):
    """Return, for each file, the names that it takes from each other file."""
    codes = {name: code_of(source) for name, source in sources.items()}
    defined = {name: definitions(code) for name, code in codes.items()}
    found = {}
    for name, code in codes.items():
        # Methods and attributes are not the module's names.
        code = re.sub(r"\.\w+|^ +c?p?def [^\n=(]*?\w+\(", " ", code, flags=re.MULTILINE)
        words = set(re.findall(r"\w+", code)) - defined[name]
        found[name] = {other: sorted(words & own) for other, own in defined.items() if words & own}
    return found


def test_uses_are_found_among_classes_functions_and_constants():
    low = "cdef enum:\n    A = 1\ncdef int b = 2, c\ncdef class D:\n    pass\ncdef int e(): pass"
    high = 'cdef int f(D d):\n    # e\n    return f"{A}", "b", c, d.e'
    assert uses({"low": low, "high": high}) == {"low": {}, "high": {"low": ["A", "D", "c"]}}


@pytest.mark.parametrize("extension", EXTENSIONS, ids=lambda path: path.parent.name)
def test_each_file_names_the_files_that_it_uses_and_comes_after_them(extension):
    order = re.findall(r'^include "(.*)"', extension.read_text("utf-8"), re.MULTILINE)
    sources = {name: extension.with_name(name).read_text("utf-8") for name in order}
    faults = []
    for name, used in uses(sources).items():
        said = re.search(r"^# Uses: (.*(?:\n#  +.*)*)", sources[name], re.MULTILINE)
        if set(re.findall(r"\w+\.pxi", said[1] if said else "")) != used.keys():
            faults.append(f"{name} should say: # Uses: {', '.join(used) or 'no other file'}")
        later = [other for other in used if order.index(other) > order.index(name)]
        faults += [f"{name} uses {used[other]} of the later {other}" for other in later]
    assert not faults, "\n".join(faults)
