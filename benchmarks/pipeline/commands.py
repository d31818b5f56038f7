"""What ``python -m benchmarks.run`` does, and how a finished run is told."""

import sys
from collections import Counter
from pathlib import Path

from benchmarks.exchange.names import slug
from benchmarks.options import Resources, RunOptions
from benchmarks.pipeline.cluster import open_run
from benchmarks.pipeline.run import Run
from ctsim.support.outputs import check_folder, protect_inputs


def run_benchmark(options: RunOptions, resources: Resources, out: Path | None, rerun: Path | None = None) -> int:
    """Run the benchmark or repeat an earlier run, or only list the work. The status is 1 if a method failed."""
    if rerun:
        return _repeat(rerun, options, resources, out)
    return _run(options, resources, out)[0]


def _repeat(folder: Path, given: RunOptions, resources: Resources, out: Path | None) -> int:
    from benchmarks.pipeline.rerun import differences, repeated_options  # which import pandas
    from reports.results.format import read_results

    earlier = read_results(folder)
    if out:
        protect_inputs(out, folder)
    status, written = _run(repeated_options(earlier, given), resources, out)
    if written:
        print("\n".join(differences(earlier, read_results(written), folder)))
    return status


def _run(options: RunOptions, resources: Resources, out: Path | None) -> tuple[int, Path | None]:
    """The status, and the results folder unless the work was only listed."""
    if out:
        check_folder(out)
    with open_run(options, resources) as (config, runner):
        run = Run.start(config, runner)
        run.check_destination(out)
        if resources.dry_run:
            _list_work(run)
            return 0, None
        folder = run.write(run.finish(), out)
        return print_outcome(run, folder), folder


def print_outcome(run: Run, folder: Path) -> int:
    """Print the main tables and any failures, and return the exit status."""
    print((folder / "summary.txt").read_text(encoding="utf-8"))
    for title, failure in run.runner.failures.items():
        print(f"error: {title} failed: {failure.cause} (see {folder / 'logs' / slug(title)}.log)", file=sys.stderr)
    print(f"Results are in {folder}; open {folder / 'report.html'}")
    return 1 if run.runner.failures else 0


def _list_work(run: Run) -> None:
    todo = run.missing_jobs()
    for title, count in Counter(job.title for job in todo).items():
        print(f"{count:5}  {title}")
    print(f"{len(todo)} job(s) to run" if todo else "nothing to run: all is in the cache")
    print(run.estimate(todo))
