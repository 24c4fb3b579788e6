"""What only Linux has, each with a way for other POSIX systems, such as macOS.

_MPJPY_POSIX=1 takes those ways on Linux too, which is how they are tested. This is a package of its
own so that the launcher can use it without importing NumPy. It is private to mpjpy.
"""

import contextlib
import ctypes
import errno
import math
import os
import re
import resource
import signal
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

LINUX = sys.platform == "linux" and os.environ.get("_MPJPY_POSIX") != "1"
_PR_SET_PDEATHSIG = 1
_LAUNCHERS = "mpiexec", "mpirun", "prterun", "orterun"


def _kernel_text(path: str) -> str:
    """Return a file of /proc or /sys, or nothing where there is none."""
    with contextlib.suppress(OSError):
        return Path(path).read_text("utf-8", "replace") if LINUX else ""
    return ""


# Processors


def cpus(process: int = 0) -> set[int]:
    """Return the numbers of the CPUs that a process may use, by default this one."""
    if not LINUX:
        return set(range(os.cpu_count() or 1))
    with contextlib.suppress(OSError):
        return os.sched_getaffinity(process)
    return os.sched_getaffinity(0)


def bind(numbers: Iterable[int]) -> None:
    """Keep this thread, and the processes that it starts, on these CPUs, if the system can."""
    if LINUX:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, numbers)


def core_of(cpu: int) -> tuple[int, int]:
    """Return a CPU's socket and the first CPU of its core, or zeros if they are unknown."""
    folder = f"/sys/devices/system/cpu/cpu{cpu}/topology"
    socket = _kernel_text(f"{folder}/physical_package_id")
    siblings = re.findall(r"\d+", _kernel_text(f"{folder}/thread_siblings_list"))
    return (int(socket), int(siblings[0])) if socket and siblings else (0, 0)


def cpu_quota(root: Path = Path("/")) -> int | None:
    """Return the cores' worth of time that cgroups allow, rounded up, as by `docker --cpus`."""
    quotas, groups = [], _kernel_text(f"{root}/proc/self/cgroup")
    for kind, path in re.findall(r"^\d+:((?:.*,)?cpu(?:,.*)?|):/(.*)", groups, re.MULTILINE):
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if kind else ["cpu.max"]
        # A container may see its own group as the top one.
        for group in Path(path), *Path(path).parents:
            folder = root / "sys/fs/cgroup" / ("cpu" if kind else "") / group
            with contextlib.suppress(ValueError):  # no limit is "max", or -1
                text = " ".join(_kernel_text(f"{folder}/{name}") for name in files)
                time, period = map(int, text.split())
                quotas += [math.ceil(time / period)] if time > 0 else []
    return min(quotas, default=None)


def processor_name() -> str:
    """Return the processor's model, or else its architecture."""
    model = re.search(r"model name\s*: (.+)", _kernel_text("/proc/cpuinfo"))
    return model[1] if model else os.uname().machine


def network_settings(mpi_description: str) -> dict[str, str]:
    """Return the variables that a job on several hosts needs, unless the user has set them.

    Without an InfiniBand or RoCE adapter, MPICH's default, UCX, can hang in a wildcard receive.
    Its other network, libfabric, would then choose the slower of its two providers for TCP.
    """
    has_adapter = LINUX and any(Path("/sys/class/infiniband").glob("*"))
    if has_adapter or not re.search(r"Device:\s*ch4:ucx\W+ofi", mpi_description):
        return {}
    wanted = {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "^sockets"}
    return {name: value for name, value in wanted.items() if name not in os.environ}


def host_identity(namespace: str) -> str:
    """Return a text that processes share if they have one kernel, and one such namespace of it.

    Elsewhere than on Linux it is the host's name.
    """
    if not (boot := _kernel_text("/proc/sys/kernel/random/boot_id").strip()):
        return os.uname().nodename
    with contextlib.suppress(OSError):
        return f"{boot} {os.readlink(f'/proc/self/ns/{namespace}')}"
    return boot


# Memory


def available_memory() -> int | None:
    """Return the bytes that the machine can still give without swapping, if it tells."""
    found = re.search(r"MemAvailable: *(\d+)", _kernel_text("/proc/meminfo"))
    return int(found[1]) << 10 if found else None


def take_resident_peak() -> int:
    """Return the most bytes that were resident since the last call, or else since the start."""
    if peak := re.search(r"VmHWM:\s*(\d+)", _kernel_text("/proc/self/status")):
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")
        return int(peak[1]) << 10
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def shared_memory_folder() -> str:
    """Return the folder for files that a node's ranks map together."""
    return "/dev/shm" if LINUX else tempfile.gettempdir()


@contextlib.contextmanager
def shared_file(nbytes: int) -> Iterator[tuple[int, str]]:
    """Give the descriptor of a new file whose space is reserved, and a path for other ranks.

    On Linux the file has no name, so that not even a kill can leave it behind.
    """
    if LINUX:
        with tempfile.TemporaryFile(dir=shared_memory_folder()) as nameless:
            os.posix_fallocate(nameless.fileno(), 0, nbytes)
            yield nameless.fileno(), f"/proc/{os.getpid()}/fd/{nameless.fileno()}"
        return
    with tempfile.NamedTemporaryFile(dir=shared_memory_folder(), prefix="mpjpy-") as named:
        for left in range(nbytes, 0, -(1 << 20)):
            named.write(bytes(min(left, 1 << 20)))
        named.flush()
        yield named.fileno(), named.name


def forbids_cma() -> bool:
    """Tell whether process_vm_readv is refused outright, as by a container's seccomp filter."""
    # With nothing to read, the kernel returns 0 before it looks at the process.
    nothing = [ctypes.c_ulong(0)] * 5
    return LINUX and bool(ctypes.CDLL(None).process_vm_readv(os.getpid(), *nothing))


# Files


def start_writeback(descriptor: int, offset: int, nbytes: int) -> None:
    """Have the disk start on bytes that were written, so that a later sync has less to do."""
    if LINUX:
        with contextlib.suppress(OSError):
            os.posix_fadvise(descriptor, offset, nbytes, os.POSIX_FADV_DONTNEED)


def extended_attribute(file: Path | int, name: str) -> bytes | None:
    """Return an extended attribute, such as an ACL, or None if the file or the system has none."""
    try:
        return os.getxattr(file, name) if LINUX else None
    except OSError as error:
        if error.errno in (errno.ENODATA, errno.ENOTSUP):
            return None
        raise


def set_extended_attribute(descriptor: int, name: str, value: bytes | None) -> None:
    """Set or, with None, remove an attribute of a kind that `extended_attribute` has found."""
    if value is None:
        os.removexattr(descriptor, name)
    else:
        os.setxattr(descriptor, name, value)


def mapped_files() -> list[str]:
    """Return the paths of the libraries that this process has loaded, where the system tells."""
    return re.findall(r" (/.*)", _kernel_text("/proc/self/maps"))


# Processes


def end_with_parent() -> None:
    """Have this process sent SIGTERM when its parent dies, if the system can."""
    if LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM))


def bytes_written(child: int) -> int:
    """Return how many bytes a child of this process has written, or 0 if that is unknown."""
    found = re.search(r"wchar: (\d+)", _kernel_text(f"/proc/{child}/io"))
    return int(found[1]) if found else 0


def reaches_terminal(descriptor: int) -> bool:
    """Tell whether a rank's stream leads to the user's terminal, through its launcher.

    MPICH gives every rank a pipe, and Open MPI a terminal, so only the launcher's own stream tells.
    """
    process = os.getppid()
    while status := _kernel_text(f"/proc/{process}/stat"):
        name, _, rest = status.partition("(")[2].rpartition(")")
        if name.startswith(_LAUNCHERS):
            with contextlib.suppress(OSError):
                target = os.readlink(f"/proc/{process}/fd/{descriptor}")
                return target.startswith(("/dev/pts/", "/dev/tty"))
        process = int(rest.split()[1])
    return os.isatty(descriptor)
