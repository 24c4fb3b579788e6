"""The command line of `mpjpy run`."""

import argparse
import contextlib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from mpjpy import LaunchError
from mpjpy_launch import relaunching
from mpjpy_launch.run import allocations, hosts
from mpjpy_launch.run.bridging import bridge_variables
from mpjpy_launch.run.placement import JobOptions, place
from mpjpy_launch.run.planning import plan
from mpjpy_launch.run.rank.diagnostics import DEBUG_VARIABLE
from mpjpy_launch.run.supervisor import supervise

_EXAMPLES = """\
Options come before the program. Everything after its name goes to it unchanged.

examples:
  mpjpy run -n 4 program.py --steps 100
  mpjpy run -n 4 --debug program.py
  mpjpy run -n 4 --label -m mpjpy.app
  mpjpy run --hosts 'node[01-04]:8' program.py
  mpjpy run -n 2 --threads 8 program.py
  sbatch -N 2 -n 64 --wrap 'mpjpy run program.py'
  mpjpy run -n 16 --hostfile machines --launcher-args='--bind-to core' program.py
  mpjpy run --job -n 4 --job -n 2 --python other/bin/python program.py"""


class _ForJob(argparse.Action):
    """Builds the list `per_job`: the options for all jobs, and then those of each `--job`."""

    def __call__(self, _: Any, options: argparse.Namespace, value: Any, flag: Any = None) -> None:
        *earlier, last = options.per_job
        if self.dest == "job":
            options.per_job = [*options.per_job, options.per_job[0]]
            return
        if self.dest == "launcher_args":
            value = [*last.launcher_args, *value]
        elif self.dest == "hosts" and last.hosts is not (earlier[0].hosts if earlier else None):
            raise argparse.ArgumentError(self, "a job takes only one --hosts or --hostfile")
        options.per_job = [*earlier, replace(last, **{self.dest: value})]


def _argument_type(parse: Callable[[str], object]) -> Callable[[str], object]:
    def convert(text: str) -> object:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(error) from None

    return convert


def _trace_path(text: str) -> str:
    path = Path(os.path.abspath(text))
    if path.suffix.lower() != ".json":  # it may be the program, if the file's name was forgotten
        raise ValueError(f"the name must end in .json, but is {text!r}")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise ValueError(f"cannot write {text!r}: it must be a file in a writable folder")
    return str(path)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options of `mpjpy run`."""
    parser.usage = "%(prog)s [OPTION ...] (SCRIPT | -m MODULE | -c CODE) [ARGUMENT ...]"
    parser.epilog = _EXAMPLES
    parser.set_defaults(per_job=[JobOptions()], kind=[], refuse=parser.error)
    add = parser.add_argument
    add("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    add("-m", dest="kind", action="store_const", const=["-m"], help="the program is a module")
    add("-c", dest="kind", action="store_const", const=["-c"], help="the program is Python code")
    add("--label", action="store_true", help="start each line of output with its rank, as in [3]")
    add(
        "--debug",
        action="store_true",
        help="check mpi4py's calls, and allow breakpoint() on any rank",
    )
    add("--profile", action="store_true", help="print at the end what each line's calls have cost")
    add(
        "--trace",
        metavar="FILE.json",
        type=_argument_type(_trace_path),
        help="write every call and message, for Perfetto and `mpjpy report`",
    )
    add("--dry-run", action="store_true", help="print the command, and start nothing")
    add(
        "--job",
        action=_ForJob,
        nargs=0,
        help="begin one of several bridged jobs; the options below then apply to that job, "
        "or before the first --job to all",
    )
    group = parser.add_argument_group("options of a job")

    def add_for_job(*flags: str, **details: Any) -> None:
        group.add_argument(*flags, action=_ForJob, **details)

    add_for_job(
        "-n",
        "-np",
        dest="ranks",
        metavar="N",
        type=_argument_type(hosts.parse_count),
        help="the number of ranks (default: one for each slot of the hosts, each task of a batch "
        "job, or each core that may be used here)",
    )
    add_for_job(
        "--threads",
        metavar="N",
        type=_argument_type(hosts.parse_count),
        help="BLAS and OpenMP threads for each rank (default: its host's cores divided by its "
        "ranks, unless OMP_NUM_THREADS is set)",
    )
    add_for_job("--hosts", metavar="LIST", help="as in a,b or a:4,b:2 or 'node[01-04]:8'")
    add_for_job(
        "--hostfile",
        dest="hosts",
        metavar="FILE",
        type=Path,
        help="lines like 'a', 'a:4', 'a slots=4' or 'node[01-04]:8'",
    )
    add_for_job("--python", metavar="PATH", help="another Python with mpjpy, and so its MPI")
    add_for_job("--launcher", metavar="PATH", help="the mpiexec (default: the library's own)")
    add_for_job(
        "--launcher-args",
        metavar="WORDS",
        type=_argument_type(shlex.split),
        help="more options for mpiexec, as in --launcher-args='-iface eth1'; may be repeated",
    )


def run(options: argparse.Namespace) -> int:
    """Start the program and return its exit status."""
    words = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not words:
        options.refuse("expected a program: SCRIPT, -m MODULE or -c CODE")
    relaunching.become_launcher("run")
    bridged = len(options.per_job) > 1
    per_job = options.per_job[1:] or options.per_job
    allocation = allocations.allocation(per_job[0].python or sys.executable)
    placements = place(per_job, allocation)
    if not options.kind:
        if words[0].startswith("-"):
            words[0] = os.path.join(os.curdir, words[0])
        named_hosts = all(asked.hosts for asked in per_job)
        _check_script(words[0], needed_here=not (options.dry_run or named_hosts))
    with contextlib.ExitStack() as stack:
        bridge = None
        if bridged:
            variables = bridge_variables(placements, allocation, dry_run=options.dry_run)
            bridge = stack.enter_context(variables)
        program = options.kind + words
        recording = {"MPJPY_PROFILE": "1" * options.profile, "MPJPY_TRACE": options.trace}
        recording[DEBUG_VARIABLE] = "1" * options.debug
        os.environ.update({name: value for name, value in recording.items() if value})
        modes = {"label": options.label, "dry_run": options.dry_run}
        jobs = plan(per_job, placements, allocation, program, bridge=bridge, **modes)
        if not options.dry_run:
            return supervise(jobs)
    sys.stdout.buffer.write(os.fsencode(" &\n".join(map(str, jobs)) + "\n"))
    return 0


def _check_script(script: str, *, needed_here: bool) -> None:
    if re.fullmatch(r"python[\d.]*", os.path.basename(script)) and shutil.which(script):
        raise LaunchError(f"leave out {script!r}: the script comes right after the options")
    if needed_here and not os.path.exists(script):
        hint = "; for a module, write -m before it" if not script.endswith(".py") else ""
        raise LaunchError(f"found no script {script!r}{hint}")
