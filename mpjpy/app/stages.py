"""The main job from end to end: check, read, smooth, write a draft, verify it, and commit it."""

import contextlib
import math
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mpjpy import Comm, UnsupportedTypeError
from mpjpy.app import (
    distribution,
    inputs,
    job_report,
    outputs,
    plot,
    result_formats,
    smoothing,
    terminal,
    verification,
)
from mpjpy.app.labels import Labels
from mpjpy.app.lazy_arrays import LazyArray
from mpjpy.app.smoothing_job import JobOutcome, SmoothingJob
from mpjpy.codec.trees import KeyPath, item_at
from mpjpy.decomposition import box_math
from mpjpy.files import formats
from mpjpy.files.collective_dump import DraftTarget
from mpjpy.files.drafts import Draft

_SMALLEST_SLAB_CELLS = 1 << 21


class JobError(Exception):
    """An error in a file or an option. Every rank raises it."""


class _FilePlan(NamedTuple):
    """How the ranks will read and write. Rank 0 decides this once it has checked the files."""

    shape: tuple[int, ...]
    stays_in_file: bool
    """Whether any rank could read its own block of the input."""
    loaded_as: tuple[list[Any] | None, KeyPath] | None
    """As in JobInput."""
    dump_target: str | None
    """The absolute path of the output, if `Grid.dump` writes it."""
    result_name: str
    input_identity: tuple[int, ...]


@contextlib.contextmanager
def _failing_on_all_ranks(comm: Comm) -> Iterator[None]:
    """Raise JobError on every rank if a file fails on any. Collective."""
    problem = None
    try:
        yield
    except (OSError, ValueError, UnsupportedTypeError) as error:
        problem = f"rank {comm.rank}: {error}" if comm.rank else str(error)
    if problem := next(filter(None, comm.allgather(problem)), None):
        raise JobError(problem)


def _prepare(options: Namespace, stack: contextlib.ExitStack) -> inputs.JobInput:
    """Return the input, having checked everything that could fail after the work is done."""
    outputs.check_writable(*(path for path in (options.output, options.plot) if path))
    if options.plot:
        plot.check(options.plot)
    if options.input:
        loaded = stack.enter_context(inputs.opened(options.input, options.key))
    elif options.key is None:
        loaded = inputs.generate()
    else:
        raise ValueError("--key names an array in a file, but there is no INPUT")
    if options.output:
        result_formats.check(
            options.output,
            options.input,
            loaded.fits_header,
            loaded.result_labels.contents(loaded.field.shape),
        )
        # Only a .npy file may be replaced by its result. The content tells that, not the name.
        if not loaded.is_npy:
            result_formats.check_not_input(options.output, options.input)
    if options.plot:
        result_formats.check_not_input(options.plot, options.input)
    return loaded


def _file_plan(options: Namespace, loaded: inputs.JobInput, drafts: dict[Path, Draft]) -> _FilePlan:
    field = loaded.field
    # `Grid.load` keeps the file's dtype, and a block of long doubles would pass the memory bound.
    loaded_as = loaded.loaded_as if field.dtype.itemsize <= 8 else None
    is_dumped = options.output and result_formats.dumped_format(options.output)
    target, name = (
        str(drafts[options.output].target) if is_dumped else None,
        loaded.result_labels.name,
    )
    return _FilePlan(field.shape, loaded.stays_in_file, loaded_as, target, name, loaded.identity)


def _read(
    job: SmoothingJob, options: Namespace, plan: _FilePlan, field: LazyArray | None
) -> smoothing.Float64Array:
    if plan.loaded_as is not None:
        (names, path), root = plan.loaded_as, None if options.parallel_io else 0
        return smoothing.as_float64(
            item_at(job.grid.load(options.input, names=names, root=root), path)
        )
    if not (options.parallel_io and plan.stays_in_file):
        return distribution.scatter_from_rank_0(job.comm, job.grid, field)
    if field is not None:
        return distribution.read_own_block(job.grid, field)
    with inputs.opened(options.input, options.key, check=False) as own:
        if own.field.shape != plan.shape:
            raise ValueError(
                f"{options.input} has the shape {own.field.shape} here, but {plan.shape} on rank "
                "0; --parallel-io needs the same file on every rank"
            )
        if own.identity != plan.input_identity:
            raise ValueError(
                f"{options.input} is another file here than on rank 0; --parallel-io needs the "
                "same file on every rank"
            )
        return distribution.read_own_block(job.grid, own.field)


def _write_result(
    job: SmoothingJob,
    options: Namespace,
    plan: _FilePlan,
    draft: Draft | None,
    labels: Labels,
    stack: contextlib.ExitStack,
) -> LazyArray | None:
    """Dump the result into rank 0's `draft`, or gather it there if `Grid.dump` lacks its format.

    Return it on rank 0, read back from the draft, so that the check covers what was written.
    """
    if plan.dump_target is None:
        return job.grid.gather(job.local) if options.output else None
    file_format, root = (
        result_formats.dumped_format(options.output),
        None if options.parallel_io else 0,
    )
    assert file_format is not None
    target = DraftTarget(plan.dump_target, file_format, draft, labels.dimensions)
    path = () if file_format is formats.NPY else (plan.result_name,)
    try:
        if path:
            fields = {plan.result_name: job.local}
            job.grid.dump(target, fields, shared=labels.coordinates, attrs=labels.attrs, root=root)
        else:
            job.grid.dump(target, job.local, root=root)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise OSError(f"cannot write {options.output}: {cause}") from error
    if draft is None:
        return None
    written = stack.enter_context(file_format.variables(stack.enter_context(draft.path.open("rb"))))
    return written.entries()[path].open()


def _verify_and_commit(
    options: Namespace,
    loaded: inputs.JobInput,
    result: LazyArray,
    outcome: JobOutcome,
    drafts: dict[Path, Draft],
) -> job_report.JobReport:
    """On rank 0: verify the result, write the other outputs, and rename all the drafts."""
    field, output, mismatches = loaded.field, options.output, None
    if options.verify:
        # Rank 0 still holds its block, and a slab takes up to four arrays with their halos.
        own = math.prod(stop - start for start, stop in outcome.ranks[0].block)
        max_cells = max(_SMALLEST_SLAB_CELLS, own // 4)
        folder = drafts[output].path.parent if output else None
        mismatches = verification.count_mismatches(field, result, options.steps, max_cells, folder)
    if mismatches:
        return job_report.summarize(options.input, field, options.steps, outcome, mismatches, [])
    if output and not result_formats.dumped_format(output):
        whole = result[box_math.whole(result.shape)]
        writer = result_formats.writer(output, whole, loaded.fits_header, loaded.fits_extensions)
        outputs.write(output, drafts[output], writer)
    if path := options.plot:
        outputs.write(path, drafts[path], plot.writer(path, field, result, outcome))
    outputs.commit(drafts)
    return job_report.summarize(options.input, field, options.steps, outcome, mismatches, [*drafts])


def run(comm: Comm, options: Namespace) -> job_report.JobReport | None:
    """Do the job, and return its report on rank 0. Collective."""
    loaded = plan = summary = None
    drafts: dict[Path, Draft] = {}
    with contextlib.ExitStack() as stack:
        with _failing_on_all_ranks(comm):
            if comm.rank == 0:
                loaded = _prepare(options, stack)
                targets = filter(None, (options.output, options.plot))
                drafts = stack.enter_context(outputs.drafts_of(targets))
                plan = _file_plan(options, loaded, drafts)
        plan = _FilePlan(*comm.bcast(plan and tuple(plan)))

        job = SmoothingJob(comm, plan.shape, options.byteorder)
        with job.communicating.running(), _failing_on_all_ranks(comm):
            job.local = _read(job, options, plan, loaded.field if loaded else None)
        with terminal.progress("smoothing", options.steps, shown=comm.rank == 0) as advance:
            job.smooth(options.steps, advance)
        with job.communicating.running(), _failing_on_all_ranks(comm):
            labels = loaded.result_labels if loaded else Labels()
            written = _write_result(job, options, plan, drafts.get(options.output), labels, stack)
        outcome = job.gather_outcome()

        with (
            _failing_on_all_ranks(comm),
            distribution.readable_by_rank_0(comm, job.grid, job.local) as distributed,
        ):
            if loaded and outcome and distributed:
                result = distributed if written is None else written
                summary = _verify_and_commit(options, loaded, result, outcome, drafts)
    return summary
