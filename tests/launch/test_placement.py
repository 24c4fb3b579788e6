"""Allocations that the two nodes of tests/slurm cannot make, in the forms of sbatch's manual."""

import os

import pytest

from mpjpy import LaunchError
from mpjpy_launch.run.placement import JobOptions, place
from mpjpy_launch.run.slurm import allocation


@pytest.fixture
def allocate(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SLURM")]:
        monkeypatch.delenv(name)

    def allocate(nodes, tasks, **others):
        for name, text in {"JOB_NODELIST": nodes, "TASKS_PER_NODE": tasks, **others}.items():
            monkeypatch.setenv(f"SLURM_{name}", text)
        return allocation()

    return allocate


def test_compressed_lists_give_each_node_its_tasks_and_cpus(allocate):
    nodes = ["r1n08", "r1n09", "r1n10", "gpu-7"]
    found = allocate("r1n[08-10],gpu-7", "2(x3),1", JOB_CPUS_PER_NODE="64,6(x2),128")
    assert list(found.tasks.items()) == list(zip(nodes, [2, 2, 2, 1], strict=True))
    assert found.cpus == dict(zip(nodes, [64, 6, 6, 128], strict=True))
    found = allocate("r1n[08-10],gpu-7", "2(x3),1", CPUS_PER_TASK="3")
    assert found.cpus == dict(zip(nodes, [6, 6, 6, 3], strict=True))


@pytest.mark.parametrize(
    ("jobs", "expected"),
    [
        ([{}, {}], [{"a1": 2, "a2": 2}, {"a3": 2, "b": 1}]),
        ([{}, {"ranks": 2}], [{"a1": 2, "a2": 2, "a3": 1}, {"a3": 1, "b": 1}]),
        ([{}, {"hosts": "a2.example.org:2"}], [{"a1": 2, "a3": 2, "b": 1}, {"a2": 2}]),
        ([{"ranks": 7}, {}], [{"a1": 2, "a2": 2, "a3": 2, "b": 1}, {"a1": 1}]),
        ([{"ranks": 17}], [{"a1": 6, "a2": 5, "a3": 4, "b": 2}]),
    ],
)
def test_jobs_take_the_tasks_in_order(allocate, jobs, expected):
    placements = place([JobOptions(**job) for job in jobs], allocate("a[1-3],b", "2(x3),1"))
    assert [list(each.hosts.items()) for each in placements] == [[*e.items()] for e in expected]
    assert [each.ranks for each in placements] == [sum(e.values()) for e in expected]


@pytest.mark.parametrize(
    ("nodes", "tasks", "cause"),
    [
        ("a[1-", "1", "SLURM_JOB_NODELIST: 'a[1-' is not a range"),
        ("a", "2x3", "SLURM_TASKS_PER_NODE should be like 4 or 2(x3),1, not '2x3'"),
        ("a[1-3]", "4(x2)", "has counts for 2 nodes, but Slurm's list names 3"),
    ],
)
def test_a_variable_that_makes_no_sense_is_named(allocate, nodes, tasks, cause):
    with pytest.raises(LaunchError) as error:
        allocate(nodes, tasks)
    assert cause in str(error.value)
