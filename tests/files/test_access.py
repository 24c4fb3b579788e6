"""Nobody gains access when a file is replaced, by any writer and at any moment."""

import errno
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

import mpjpy
from mpjpy.app import command_line, outputs, stages
from permissions import CASES, LOGIN, OWNER, PROJECT, WRITER, acting_as, make_old_file, rights

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as several users")


def main_job(path):
    np.save(source := path.with_name("in.npy"), np.ones(4))
    options = command_line._parser().parse_args([str(source), "-o", str(path)])
    mpjpy.run_threads(lambda comm: stages.run(comm, options), 1)


WRITERS = {
    "dump": lambda path: mpjpy.dump(np.ones(4), path),
    "Grid.dump": lambda path: mpjpy.run_threads(
        lambda c: mpjpy.Grid(c, 4).dump(path, np.ones(4)), 1
    ),
    "main job": main_job,
    "report": lambda path: outputs.write_all({path: lambda file: file.write(b"new")}),
}


@pytest.fixture
def path():
    # Other users cannot enter pytest's own folders.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        with acting_as(WRITER, [LOGIN]):
            if not os.access(folder, os.W_OK, effective_ids=True):
                pytest.skip("other users cannot enter the temporary folder")
        yield Path(folder) / "result"


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    ("user", "groups"),
    [(0, [0]), (WRITER, [LOGIN, PROJECT]), (OWNER, [LOGIN])],
    ids=["root", "a member", "no member"],
)
def test_nobody_gains_access_and_a_member_of_the_group_takes_none_away(
    path, monkeypatch, writer, case, user, groups
):
    WRITERS[writer](path)  # which imports what another user could not read
    for each in path.parent.iterdir():
        each.unlink()
    try:
        make_old_file(path, case)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        pytest.skip("the file system has no ACLs")
    before, ever = rights(path), set()

    def watched(call):
        def watching(*arguments):
            for draft in path.parent.glob(".*"):
                ever.update(rights(draft))
            return call(*arguments)

        return watching

    for name in "fsync", "fchown", "fchmod", "setxattr", "removexattr", "replace":
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    with acting_as(user, groups):
        WRITERS[writer](path)
    assert path.read_bytes() != b"old"
    assert ever | rights(path) <= before
    assert path.stat().st_uid == (user or OWNER)
    if user != OWNER:
        assert (rights(path), path.stat().st_gid) == (before, PROJECT)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_new_file_gets_the_rights_that_open_would_give(path, writer):
    WRITERS[writer](path)
    (plain := path.with_name("plain")).touch()
    assert path.stat().st_mode == plain.stat().st_mode
