"""Making an engine."""

import pytest

from mpjpy.engine import Engine, LocalTransport


def test_an_engine_cannot_be_made_without_create_engine():
    with pytest.raises(TypeError, match="create_engine"):
        Engine(LocalTransport((0, 0)))
