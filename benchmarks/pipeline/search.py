"""The search for a network's recipe: one choice after another, on validation subjects alone."""

import json
from dataclasses import dataclass, field, replace

from benchmarks.data.cohort import Cohort
from benchmarks.data.subjects import VALIDATION, Material
from benchmarks.engine.jobs import Job
from benchmarks.methods.config import MethodConfig, configure
from benchmarks.methods.loading import load_methods
from benchmarks.options import Resources, RunOptions
from benchmarks.pipeline.cluster import open_run
from benchmarks.pipeline.config import RunConfig
from benchmarks.protocol import Table
from benchmarks.runtime import make_job
from benchmarks.studies.factory import Fitting
from benchmarks.studies.rows import MethodImages
from ctsim.support.errors import InputError
from denoisers.recipe import Recipe

START: Table = {"weighted": Recipe.weighted, "randomised": Recipe.randomised, "rate": Recipe.rate}
# Each round tries these changes to the best recipe so far.
ROUNDS: tuple[tuple[Table, ...], ...] = (
    ({}, {"weighted": True}),
    ({"randomised": True},),
    ({"rate": Recipe.rate / 2}, {"rate": Recipe.rate * 2}),
)


@dataclass(frozen=True)
class Attempt:
    """The searched part of a recipe, and its mean PSNR on validation subjects."""

    changes: Table
    psnr: float


@dataclass
class Search:
    """One network's attempts so far."""

    method: MethodConfig
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def best(self) -> Table:
        """The changes that did best."""
        return max(self.attempts, key=lambda attempt: attempt.psnr).changes if self.attempts else START


def search(options: RunOptions, resources: Resources) -> list[Search]:
    """Search for every method that is a network and is trained."""
    with open_run(options, resources) as (config, runner):
        cohort = config.conditions(runner)[0].train
        unsearched = config.protocol.model_copy(
            update={"training": config.protocol.training.model_copy(update={"searched": {}})}
        )
        methods = load_methods(
            [configure(unsearched, spec) for spec in config.methods], runner, config.device, config.fresh
        )
        searches = [Search(method) for method in methods if method.is_trained_network]
        if not searches and not runner.failures:
            raise InputError("none of the methods is a network that the suite trains")
        for candidates in ROUNDS:
            planned = [(one, one.best | changes) for one in searches for changes in candidates]
            jobs = [_scoring_job(config, cohort, one.method, changes) for one, changes in planned]
            runner.run(jobs)
            for title, failure in runner.failures.items():
                raise InputError(f"{title} failed: {failure.cause}")
            for (one, changes), job in zip(planned, jobs, strict=True):
                one.attempts.append(Attempt(changes, runner.output(job, float)))
    return searches


def _scoring_job(config: RunConfig, cohort: Cohort, method: MethodConfig, changes: Table) -> Job:
    """What the protocol's own recipes state is not searched."""
    method = replace(method, recipe=changes | method.recipe)
    jobs = config.job_factory()
    protocol = cohort.protocol
    material = next((material for material in Material if cohort.having(VALIDATION, material)), Material.STILL)
    fitting = Fitting(cohort, tuple(protocol.doses), material)
    model = jobs.model(method, fitting)
    validation = []
    for subject, dose in jobs.learned_from(method, fitting, VALIDATION):
        if subject.material is material:
            prepared = jobs.prepared(cohort, subject, dose)
            denoised = jobs.denoised(method, model, prepared, subject.name, dose, protocol.seed)
            validation.append(MethodImages(prepared, denoised, dose))
    arguments = {"validation": validation}
    return make_job("benchmarks.studies.outputs:mean_psnr", arguments, f"scoring {method.title}", method=method.title)


def as_toml(searches: list[Search]) -> str:
    """The table for a protocol, with every attempt in its comments."""
    lines = ["[training.searched]"]
    for one in searches:
        lines += [f"# {attempt.psnr:.2f} dB: {_inline(attempt.changes)}" for attempt in one.attempts]
        lines.append(f"{json.dumps(one.method.spec.label.lower())} = {_inline(one.best)}")
    return "\n".join(lines)


def _inline(table: Table) -> str:
    return "{" + ",".join(f" {name} = {json.dumps(value)}" for name, value in table.items()) + " }"
