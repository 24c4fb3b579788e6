"""`import mpjpy` in a checkout that has not been built."""

import sys
from pathlib import Path

import pytest

import mpjpy
from mpjpy.checkout import find_extensions

BUILT = Path(mpjpy.__path__[0])


def test_the_built_copy_takes_the_checkouts_place(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path), str(BUILT.parent)])
    package_path = [str(tmp_path / "mpjpy")]
    find_extensions(package_path)
    assert package_path == [str(BUILT)]


def test_without_one_the_error_says_how_to_build(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    with pytest.raises(ImportError, match=r"not built in .*pip install \."):
        find_extensions([str(tmp_path / "mpjpy")])
