import pytest

from jobs import run_script

pytestmark = pytest.mark.job


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "report"),
    [("import zmq", "curve-8M"), ("sys.modules['zmq'] = None", "skipped, since it needs pyzmq")],
)
def test_the_benchmark_delivers_the_right_values_or_says_why_it_is_skipped(change, report):
    pytest.importorskip("zmq")
    source = f"""
        import sys
        from mpjpy_launch.cli import main
        {change}
        sys.exit(main(["bench", "bridge", "--quick"]))
    """
    job = run_script(2, source)
    assert job.returncode == 0, job.stderr
    assert report in job.stdout
