import os

import pytest


@pytest.fixture
def remote(tmp_path_factory):
    """Variables under which the launchers reach 127.0.0.2 and up through a stand-in for ssh.

    As on another host, the command passes through a shell, with a fresh environment and without
    the temporary files of `mpjpy run`. 127.0.0.5 has a single core.
    """
    folder = tmp_path_factory.mktemp("r")
    (ssh := folder / "ssh").write_text(
        '#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\nhost=$1; shift\n'
        "[ $host != 127.0.0.9 ] || { echo refused by the stand-in >&2; exit 255; }\n"
        f"[ $host != 127.0.0.5 ] || taskset -pc {max(os.sched_getaffinity(0))} $$ >/dev/null\n"
        f"rm -f {folder}/mpjpy-*/*\n"
        f"mkdir -p {folder}/$host\n"
        'exec env -i HOME="$HOME" PATH=/usr/bin:/bin '
        f'TMPDIR={folder}/$host THIS_HOST=$host sh -c "$*"\n'
    )
    ssh.chmod(0o755)
    return {
        "TMPDIR": str(folder),
        "HYDRA_LAUNCHER_EXEC": str(ssh),
        "HYDRA_IFACE": "lo",
        "PATH": f"{folder}:{os.environ['PATH']}",
    }
