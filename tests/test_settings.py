import os
import runpy

import pytest

from mpjpy import settings
from mpjpy.memory import parse_bytes


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("WINDOW", "maybe", "neither 1 nor 0"),
        ("MAX_DEPTH", "251", "from 1 to 250"),
        ("MAX_SECTIONS", "0", "whole number"),
        ("DEADLOCK_AFTER", "-1", "not a number of seconds"),
    ],
)
def test_a_bad_value_is_refused_with_the_name_of_its_variable(monkeypatch, name, text, cause):
    monkeypatch.setenv(f"MPJPY_{name}", text)
    with pytest.raises(ValueError, match=f"MPJPY_{name}: '{text}' .*{cause}"):
        runpy.run_path(settings.__file__)


def test_a_percentage_is_of_physical_memory():
    assert parse_bytes("25%") == os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 4
