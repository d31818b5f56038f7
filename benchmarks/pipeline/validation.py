"""What ``python -m benchmarks.validate`` does: check that a method keeps the contract, then rank it."""

import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.data.subjects import Material
from benchmarks.engine.jobs import Job
from benchmarks.engine.runner import Runner
from benchmarks.engine.worker import Failure
from benchmarks.options import Resources, RunOptions
from benchmarks.pipeline.baselines import start_beside_baselines
from benchmarks.pipeline.cluster import open_run
from benchmarks.pipeline.commands import print_outcome
from benchmarks.pipeline.config import RunConfig
from benchmarks.pipeline.run import Run
from benchmarks.studies.registry import find_study, usual_study
from ctsim.support.errors import InputError
from denoisers.loading.specs import Spec, parse_spec
from reports.results.record import CheckRecord
from reports.results.vocabulary import PHYSICS_STUDY


def validate(method: str, options: RunOptions, resources: Resources, out: Path | None, fresh: bool) -> int:
    """Check and score one method, and return 0 for a pass or 1 for a failure."""
    spec = parse_spec(method)
    options = replace(options, methods=[spec], fresh=[spec.label] if fresh else [])
    with open_run(options, resources) as (config, runner):
        run = _start(config, runner, spec)
        run.newcomer = spec.label
        run.check_destination(out)
        run.checks = _run_checks(run, spec)
        for check in run.checks:
            print(f"{'pass' if check.passed else 'FAIL'}  {check.name}: {check.detail}", flush=True)
        status = print_outcome(run, run.write(run.finish(), out))
    sys.stderr.flush()
    print(f"{'FAIL' if status else 'PASS'}: {spec.label}")
    return status


def _start(config: RunConfig, runner: Runner, spec: Spec) -> Run:
    """With no study named, a method meets still images and lesions, unless it or the data calls for series."""
    conditions = config.conditions(runner)

    def start_on(material: Material) -> Run:
        studies = [usual_study(material)]
        if material is Material.STILL and PHYSICS_STUDY in config.protocol.studies:
            studies.append(find_study(PHYSICS_STUDY))
        return start_beside_baselines(replace(config, studies=tuple(studies)), runner, conditions, spec)

    if config.studies or not conditions[0].tested(Material.STILL):
        return start_beside_baselines(config, runner, conditions, spec)
    run = start_on(Material.STILL)
    if any(method.needs_series for method in run.methods):
        return start_on(Material.SERIES)
    return run


def _run_checks(run: Run, spec: Spec) -> list[CheckRecord]:
    """A failed check fails the method. Returned images have none, since they are checked as they are read."""
    runner = run.runner
    label = spec.label
    if spec.folder:
        return []
    if label not in runner.failures:
        job = _checking_job(run, label)
        runner.run([job])
    if label in runner.failures:
        return [CheckRecord(name="runs", passed=False, detail=runner.failures[label].cause)]
    checks = runner.output(job, list[CheckRecord])
    causes = [f"{check.name}: {check.detail}" for check in checks if not check.passed]
    if causes:
        cause = "; ".join(causes)
        runner.failures[label] = Failure(cause, cause + "\n")
    return checks


def _checking_job(run: Run, label: str) -> Job:
    """The checks run on one test subject, at the lowest dose."""
    evaluations = [evaluation for evaluation in run.plan.evaluations if evaluation.method.title == label]
    if not evaluations:
        raise InputError(f"{label} cannot run on this data: {run.plan.skips[0].reason}")
    evaluation = min(evaluations, key=lambda one: one.trial.dose)
    trial = evaluation.trial
    test_images = trial.study.test_images(trial, evaluation.method.needs_projections)
    return evaluation.method.job(
        "benchmarks.methods.conformance:check",
        "checking",
        2,
        device=run.config.device,
        model=evaluation.model,
        prepared=next(iter(test_images.values())),
        dose=trial.dose,
    )
