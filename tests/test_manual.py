"""The manual's Python blocks run as they stand, and its links lead somewhere."""

import re
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from jobs import run_command, run_job
from system import require_pocl

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def program(page):
    """Return the page's Python blocks on their own lines, so that tracebacks give the page's."""
    text, lines = page.read_text("utf-8"), []
    for block in FENCE.finditer(text):
        indent, language, code = block.groups()
        if language == "python":
            lines += [""] * (text.count("\n", 0, block.start(3)) - len(lines))
            lines += [line.removeprefix(indent) for line in code.splitlines()]
    return "\n".join(lines)


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ +(.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """Yield the file and the anchor of each relative link."""
    text = re.sub(r"`[^`]*`", "", prose(page))
    for url in map(urlsplit, re.findall(r"\]\(([^)\s]+)", text)):
        if not url.scheme:
            yield (page.parent / unquote(url.path)).resolve() if url.path else page, url.fragment


@pytest.mark.job
@each([page for page in PAGES if program(page)])
def test_a_page_runs_as_one_program_on_two_ranks(page, tmp_path):
    if "pyopencl" in program(page):
        require_pocl()
    for library in re.findall(r"^import (h5py|numba|jax)$", program(page), re.MULTILINE):
        pytest.importorskip(library)
    script = tmp_path / f"page-{page.stem}.py"
    script.write_text(program(page), "utf-8")
    job = run_job(2, script, cwd=tmp_path)
    assert job.returncode == 0, job.stdout + job.stderr


@pytest.mark.slow
@pytest.mark.job
def test_the_tutorial_prints_what_it_shows(tmp_path):
    blocks = FENCE.findall((ROOT / "docs" / "tutorial.md").read_text("utf-8"))
    start, step, restart = (code.splitlines() for _, kind, code in blocks if kind == "python")
    consoles = [code for _, kind, code in blocks if kind == "console"]
    # The reader deletes the print, and later the last three lines.
    versions = [start, start, start[:-1] + step, start[:-1] + step[:-3] + restart]
    commands = {"python": [sys.executable], "mpjpy": [sys.executable, "-m", "mpjpy_launch"]}
    for lines, console in zip(versions, consoles, strict=True):
        (tmp_path / "heat.py").write_text("\n".join(lines), "utf-8")
        for typed, *shown in map(str.splitlines, console.removeprefix("$ ").split("$ ")):
            name, *arguments = typed.split()
            run = run_command([*commands[name], *arguments], cwd=tmp_path)
            assert (run.returncode, sorted(run.stdout.splitlines())) == (0, shown), run.stderr


@each(PAGES)
def test_relative_links_resolve(page):
    broken = [
        (str(file), anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors(file))
    ]
    assert not broken
