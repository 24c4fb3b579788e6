"""The public names and arguments, the flags and the settings. CHANGELOG.md explains a change."""

import builtins
import enum
import functools
import importlib
import inspect
import pydoc
import re
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import mpjpy
from jobs import run_command
from mpjpy import settings
from mpjpy.memory import Struct
from mpjpy.vocabulary import Misspelling

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "interface"
NAMES = {**vars(builtins), **vars(mpjpy), "np": np, "IntEnum": enum.IntEnum, "Struct": Struct}
FLAGS = {
    "": "--version",
    "run": "-m -c -n -np --label --dry-run --job --hosts --hostfile --python --launcher "
    "--launcher-args --threads --debug --profile --trace",
    "doctor": "--timeout",
    "check": "--json --timeout",
    "inspect": "--all --byteorder",
    "report": "--plot --from --to",
    "bench": "-k --case --quick --json --combine --plot",
    "keygen": "",
}
MAIN_JOB_FLAGS = "-o --output --key --steps --byteorder --plot --parallel-io --no-verify --json"
SETTINGS = {
    f"MPJPY_{name}"
    for name in (
        *("WINDOW", "WINDOW_SIZE", "SIMD", "ABORT", "DEADLOCK_AFTER", "PROFILE", "TRACE"),
        *("MAX_BUFFERED", "MAX_MESSAGE", "MAX_SECTIONS", "MAX_DEPTH"),
        *("BRIDGE", "BRIDGE_JOB", "BRIDGE_KEY_FILE", "BRIDGE_TIMEOUT", "BRIDGE_SILENCE"),
    )
}


def read_pins():
    """Return, for each module, each dotted name with what follows it on its line."""
    pins = {}
    for line in (DATA / "signatures.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            names = pins[line.strip("[]")] = {}
        elif match := re.fullmatch(r"(\w+)(.*)", line):
            owner, names[match[1]] = match[1], match[2]
        elif match := re.fullmatch(r" +(\w+)(\(.*)", line):
            names[f"{owner}.{match[1]}"] = match[2]
        elif line.startswith(" "):
            names.update({f"{owner}.{name}": "" for name in line.split()})
    return pins


PINS = read_pins()


@pytest.fixture(params=PINS)
def module(request):
    if request.param == "mpjpy.device.opencl":
        pytest.importorskip("pyopencl")
    if request.param == "mpjpy.jax":
        pytest.importorskip("jax")
    return importlib.import_module(request.param)


def find(module, name):
    return functools.reduce(getattr, name.split("."), module)


def attributes(cls):
    """Return the public attributes that mpjpy gives `cls` and none of its public bases."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("mpjpy")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    names -= {name for name, value in vars(cls).items() if isinstance(value, Misspelling)}
    names.update(getattr(cls, "__members__", ()))
    for base in ours[1:]:
        if any(base.__name__ in pins for pins in PINS.values()):
            names -= attributes(base)
    return {name for name in names if not name.startswith("_")}


def arguments(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


def test_the_public_names_are_the_pinned_ones(module):
    classes = [name for name in module.__all__ if inspect.isclass(getattr(module, name))]
    members = [f"{name}.{each}" for name in classes for each in attributes(getattr(module, name))]
    assert {*module.__all__, *members} == set(PINS[module.__name__])


def test_arguments_keep_their_names_order_kinds_and_defaults(module):
    pins = {name: pin for name, pin in PINS[module.__name__].items() if pin.startswith("(")}
    expected = {
        name: arguments(eval(f"lambda {pin[1:-1]}: 0", NAMES)) for name, pin in pins.items()
    }
    assert {name: arguments(find(module, name)) for name in pins} == expected


def test_classes_keep_their_bases():
    for path, pins in PINS.items():
        for name, pin in pins.items():
            if pin.startswith(":"):
                bases = getattr(importlib.import_module(path), name).__bases__
                assert bases == tuple(NAMES[base] for base in pin[1:].split()), name


def test_help_shows_every_call_with_its_docstring(module):
    for name, pin in PINS[module.__name__].items():
        if pin.startswith("("):
            call = find(module, name)
            text = pydoc.render_doc(call, renderer=pydoc.plaintext)
            assert inspect.getdoc(call).splitlines()[0] in text
            assert all(argument[0] in text for argument in arguments(call)), name


def test_the_version_is_the_distributions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert mpjpy.__version__ == project["version"]


def flags_in(text):
    invocations = re.findall(r"^  (-\S+(?: \S+)*)", text, re.MULTILINE)
    return set(re.findall(r"(?:^|, )(-[\w-]+)", "\n".join(invocations), re.MULTILINE))


def help_of(command, capsys):
    from mpjpy_launch.cli import main

    with pytest.raises(SystemExit):
        main([*command.split(), "--help"])
    return capsys.readouterr().out


@pytest.mark.parametrize("command", FLAGS)
def test_the_command_keeps_its_flags(command, capsys):
    assert flags_in(help_of(command, capsys)) == {"-h", "--help", *FLAGS[command].split()}


def test_the_command_keeps_its_subcommands(capsys):
    assert set(re.findall(r"^    (\w+)", help_of("", capsys), re.MULTILINE)) == set(FLAGS) - {""}


@pytest.mark.job
def test_the_main_job_keeps_its_flags():
    run = run_command([sys.executable, "-m", "mpjpy.app", "--help"])
    assert flags_in(run.stdout) == {"-h", "--help", *MAIN_JOB_FLAGS.split()}


def test_the_table_of_settings_has_every_variable_and_its_default():
    source = Path(settings.__file__).read_text("utf-8")
    read = dict(re.findall(r'_read\("(\w+)", .*, "(.*)"\)', source))
    page = (ROOT / "docs" / "settings.md").read_text("utf-8")
    table = dict(re.findall(r"^\| `(MPJPY_\w+)` \| (?:`(.*?)` )?\|", page, re.MULTILINE))
    assert table == read
    assert set(read) == SETTINGS


def test_only_the_settings_module_reads_a_variable():
    sources = {
        path: path.read_text("utf-8")
        for root in ("mpjpy", "transports", "launch")
        for pattern in ("*.py", "*.pyx", "*.[ch]")
        for path in (ROOT / root).rglob(pattern)
    }
    reading = re.compile(r"""(?:getenv\(|environ(?:\.get\(|\[))f?["']MPJPY_""")
    assert not [path for path, source in sources.items() if reading.search(source)]
    named = set(re.findall(r"\bMPJPY_[A-Z_]*[A-Z]\b", "".join(sources.values())))
    include_guards = {name for name in named if name.endswith("_H")}
    assert named - include_guards == SETTINGS


@pytest.fixture(scope="module")
def declared():
    """Each public module, as editors and the reference see it: from its sources and stubs."""
    package = pytest.importorskip("griffe").load(
        "mpjpy", search_paths=[ROOT], allow_inspection=False
    )
    return {name: package.modules_collection[name] for name in PINS}


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: (.*)", (ROOT / "docs" / "reference.md").read_text(), re.MULTILINE)
    expected = {f"mpjpy.{name}" for name in mpjpy.__all__ if name != "memory"}
    assert set(listed) == expected | PINS.keys() - {"mpjpy"}


def test_editors_see_the_pinned_names_with_the_docstrings_that_help_shows(module, declared):
    source, pins = declared[module.__name__], PINS[module.__name__]
    for name, pin in pins.items():
        thing = source[name]
        # The members of a C struct or an enumeration are described with their class.
        if pins.get(name.rpartition(".")[0]) not in (": Struct", ": IntEnum") or pin:
            assert thing.docstring, name
        if not thing.is_attribute or "property" in thing.labels:
            assert thing.docstring.value == inspect.getdoc(find(module, name)), name
        if thing.is_class and not pin.startswith(":"):
            members = {f"{name}.{each}" for each in thing.all_members if not each.startswith("_")}
            assert members <= set(pins)


@pytest.mark.heavy
def test_a_users_mypy_sees_the_types(tmp_path):
    pytest.importorskip("mypy")
    program = (DATA / "typed_program.py").read_text("utf-8")
    (tmp_path / "program.py").write_text(program, "utf-8")
    # On Python's path and not mypy's, mpjpy counts as installed, and needs its py.typed.
    run = run_command(
        [sys.executable, "-m", "mypy", "--strict", "program.py"],
        env={"PYTHONPATH": str(Path(mpjpy.__path__[0]).parent)},
        timeout=100,
        cwd=tmp_path,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    revealed = re.findall(r'Revealed type is "(.*)"', re.sub(r"(\w+\.)+(?=\w)", "", run.stdout))
    assert revealed == re.findall(r"reveal_type\(.*\)  # (.*)", program)
