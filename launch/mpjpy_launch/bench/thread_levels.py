"""Measures at two of MPI's thread levels, since MPI is fastest below mpi4py's default level.

A process has one level for good, so each level takes a job of its own. mpjpy and its peers take
turns within each job, and only ratios pass from one job to the other.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mpjpy_launch.bench.timing import Result
from mpjpy_launch.run import allocations

_VARIABLE = "MPI4PY_RC_THREAD_LEVEL"
_MUST_AGREE = "versions", "ranks", "setting"


def can_run_both() -> bool:
    """Tell whether the user has left the level open, and the ranks will see this host's files."""
    return _VARIABLE not in os.environ and not allocations.allocation()


def run_both(first_arguments: Sequence[str], argv: Sequence[str]) -> int:
    """Run `bench *first_arguments` at "single", then `*argv` as usual. Return the exit status."""
    tool = ["-m", "mpjpy_launch"]
    job = [sys.executable, *tool, "run", "-n", "2", *tool]
    print('Measuring at the thread level "single" first.', flush=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "single.json")
        first = [*job, "bench", f"--json={path}", *first_arguments]
        second = [*job, "bench", f"--combine={path}", *argv[1:]]
        # os.environ, unlike the C environment, lacks what MPI_Init added for this one-rank job.
        single = {**os.environ, _VARIABLE: "single"}
        try:
            status = subprocess.Popen(first, env=single, stdout=subprocess.DEVNULL).wait()
            return status or subprocess.Popen(second, env=os.environ).wait()
        except KeyboardInterrupt:  # the job has got it too, and ends its ranks
            return 130


def read(path: Path, environment: Mapping[str, Any]) -> dict[str, dict[str, Result]]:
    """Read the JSON of a run that differs from `environment` in its thread level only."""
    try:
        document = json.loads(path.read_bytes())
        level, theirs = document["thread_level"], {key: document[key] for key in _MUST_AGREE}
        results = {
            name: {case: Result(**fields) for case, fields in suite["cases"].items()}
            for name, suite in document["suites"].items()
            if "geometric_mean" in suite
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(f"--combine needs a file of `bench --json`, and {path} is none") from None
    for key, value in theirs.items():
        if value != environment[key]:
            raise ValueError(f"{path} has the {key} {value!r}, but this run {environment[key]!r}")
    if level == environment["thread_level"]:
        raise ValueError(
            f'{path} is from the thread level "{level}" too; set {_VARIABLE}=single for it alone'
        )
    return results


def combine(result: Result, other: Result) -> Result:
    """Return `result` with the speed-ups of both runs, of which the lower one counts."""
    lower = min(result, other, key=lambda each: each.speedup)
    speedups = result.speedups | other.speedups
    return replace(result, best_peer=lower.best_peer, speedup=lower.speedup, speedups=speedups)
