import numpy as np
import pytest

pytestmark = pytest.mark.mpi  # the import starts MPI


def names(*_):
    out = np.zeros(3)
    return {"out": out, "written": [out], "sources": [], "nbytes": 0}


@pytest.mark.parametrize(
    ("ours", "theirs", "is_right"),
    [
        ("out[:] = 1", "out.fill(1)", True),
        ("out[:2] = 1", "out.fill(1)", False),
        ("x = 2; [x, out + x]", "[2, out + 2]", True),
        ("(2, 3)", "[2, 3]", False),
        ("None", "[2, 3]", False),
        ("False", "True", False),
    ],
)
def test_two_statements_must_give_one_value_and_write_the_same(ours, theirs, is_right):
    from mpjpy_launch.bench.statements import statement_trial

    assert statement_trial(names, ours, theirs, None).methods["mpjpy"].verify() == is_right
