"""Shows where the ranks are, from the files of stack_dumps.py. Ranks that are alike share a row."""

import contextlib
import importlib.util
import json
import linecache
import os
import shutil
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

from mpjpy.diagnostics.tracing import printable
from mpjpy.engine import name_ranks
from mpjpy_launch.run.stack_dumps import StackDump, folder_for

_SECONDS_FOR_DUMPS, _SECONDS_BETWEEN_LOOKS = 1.0, 0.1
_MOST_LINES, _MOST_FRAMES = 20, 6
_PACKAGES = "mpjpy", "mpjpy_mpi", "mpjpy_mpi4py", "mpjpy_bridge", "mpjpy_launch.run"

_Frames = tuple[tuple[str, int, str], ...]


class StackTable:
    """The supervisor's collection of the stacks of its `size` ranks."""

    def __init__(self, run_folder: str, size: int) -> None:
        self._run_folder, self._size = run_folder, size
        self._folders = [folder_for(run_folder, is_here=True)]
        self._folders[0].mkdir()
        self._dumps: dict[int, StackDump] = {}
        self._signal: signal.Signals | None = None
        self._first_seen = self._last_look = 0.0

    def expect(self, number: signal.Signals, ranks_here: int) -> None:
        """Call this before the ranks get the signal."""
        self._signal = number
        if ranks_here < self._size:
            with contextlib.suppress(OSError):
                (shared := folder_for(self._run_folder, is_here=False)).mkdir(0o700)
                self._folders.append(shared)

    def show_if_due(self) -> None:
        now = time.monotonic()
        if now > self._last_look + _SECONDS_BETWEEN_LOOKS:
            self._last_look = now
            self._collect()
            if len(self._dumps) == self._size or now > self._first_seen + _SECONDS_FOR_DUMPS:
                self._show(is_running=True)

    def close(self) -> None:
        self._collect()
        self._show(is_running=False)
        for folder in self._folders:
            shutil.rmtree(folder, ignore_errors=True)

    def _collect(self) -> None:
        for folder in self._folders:
            with contextlib.suppress(OSError):
                for path in folder.glob("*[0-9]"):
                    dump = StackDump(*json.loads(path.read_bytes()))
                    path.unlink()
                    # A launcher also sends SIGTERM to the ranks that outlive a failed one.
                    if dump.is_long_call or self._signal:
                        self._first_seen = self._first_seen if self._dumps else time.monotonic()
                        self._dumps.setdefault(int(path.name), dump)

    def _show(self, is_running: bool) -> None:
        dumps, self._dumps = self._dumps, {}
        if not dumps:
            return
        lines = table({rank: dump.frames for rank, dump in dumps.items()})
        if self._signal is None:
            lines.insert(0, "mpjpy --debug: these ranks have long been in one call, and go on:")
        else:
            cause = "Ctrl-C" if self._signal == signal.SIGINT else self._signal.name
            lines.insert(0, f"mpjpy run: at {cause}, the ranks were here:")
            if others := sorted(set(range(self._size)) - dumps.keys()):
                lines.append(f"  {name_ranks(others)}: ended, or with a handler of the program's")
            if self._signal == signal.SIGINT and is_running:
                lines.append("A rank in C code ends only at a second Ctrl-C.")
            self._signal = None  # a launcher may follow it with another signal
        print("\n".join(lines), file=sys.stderr, flush=True)


def table(stacks: Mapping[int, Sequence[Sequence[object]]]) -> list[str]:
    """Return the lines, with the rarest stacks first. Many kinds of stack get fewer frames each."""
    specs = filter(None, map(importlib.util.find_spec, _PACKAGES))
    folders = tuple(os.path.dirname(spec.origin or "") + os.sep for spec in specs)
    app = os.path.join(folders[0], "app", "")
    programs: dict[int, _Frames] = {
        rank: tuple(
            (str(file), int(str(line)), str(function))
            for file, line, function in frames
            if not str(file).startswith((*folders, "<frozen ")) or str(file).startswith(app)
        )
        for rank, frames in sorted(stacks.items())
    }
    for depth in range(_MOST_FRAMES, 0, -1):
        groups: dict[_Frames, list[int]] = defaultdict(list)
        for rank, frames in programs.items():
            groups[frames[:depth]].append(rank)
        rows = sorted(groups.items(), key=lambda group: len(group[1]))
        if len(lines := [line for row in rows for line in _row(*row)]) <= _MOST_LINES:
            return lines
    rest = sorted(rank for _, ranks in rows[_MOST_LINES - 2 : -1] for rank in ranks)
    lines = [_row(*row)[0] for row in [*rows[: _MOST_LINES - 2], *rows[_MOST_LINES - 2 :][-1:]]]
    return lines + [f"  {name_ranks(rest)}: elsewhere"] * bool(rest)


def _row(frames: _Frames, ranks: list[int]) -> list[str]:
    if not frames:
        return [f"  {name_ranks(ranks)}: at the end of the program"]
    places = [printable(f"{file}:{line} in {function}") for file, line, function in frames]
    source = printable(linecache.getline(*frames[0][:2]).strip()[:100])
    return [
        f"  {name_ranks(ranks)}: {places[0]}",
        *[f"      {source}"] * bool(source),
        *(f"    called from {place}" for place in places[1:]),
    ]
