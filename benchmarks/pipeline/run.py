"""A run, from its configuration to its results folder."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchmarks.data.conditions import Condition
from benchmarks.data.inputs import inputs_of
from benchmarks.engine.jobs import Job, as_json, with_inputs
from benchmarks.engine.runner import Runner
from benchmarks.engine.store import MANIFEST
from benchmarks.exchange.names import slug
from benchmarks.methods.config import MethodConfig
from benchmarks.pipeline.config import RunConfig
from benchmarks.pipeline.contents import Contents
from benchmarks.pipeline.estimate import estimate_time, networks_to_train
from benchmarks.pipeline.methods import gather_methods
from benchmarks.pipeline.node import machine_record
from benchmarks.pipeline.plan import Plan, make_plan
from benchmarks.pipeline.privacy import without_paths
from benchmarks.pipeline.record import make_record
from benchmarks.runtime import make_job
from benchmarks.studies.rows import ResultPart
from ctsim.support.cli import log
from ctsim.support.errors import InputError
from ctsim.support.files import PathArg, file_digest
from ctsim.support.outputs import check_folder, default_folder, protect_inputs
from ctsim.support.seeds import digest
from ctsim.support.sources import ROOT
from reports.results.folder import check_destination, publish
from reports.results.record import CheckRecord, RunRecord
from reports.results.schema import MetricInfo

DEFAULT_PARENT = Path("results")
PAGE_TEMPLATES = ROOT / "reports" / "render" / "page"
BIBLIOGRAPHY = ROOT / "reports" / "references.bib"


@dataclass
class Run:
    """A planned run. The fields after ``record`` may be set before :meth:`finish`."""

    config: RunConfig
    runner: Runner
    conditions: list[Condition]
    methods: list[MethodConfig]
    plan: Plan
    record: RunRecord
    baselines: Path | None = None  # shipped results to set beside its own
    newcomer: str | None = None  # the method that is being validated
    checks: list[CheckRecord] = field(default_factory=list)
    with_report: bool = True

    @classmethod
    def start(cls, config: RunConfig, runner: Runner, conditions: list[Condition] | None = None) -> "Run":
        """Survey the data, load the methods and plan the work. All bad input is found here."""
        for path in config.data_paths:
            if runner.store.root.is_relative_to(path.resolve()):
                raise InputError(
                    f"{runner.store.root}: the cache lies inside the input {path}. Choose a place outside it"
                )
        if conditions is None:
            conditions = config.conditions(runner)
        metrics = _load_metrics(config, runner)
        methods = gather_methods(config, runner)
        plan = make_plan(config, conditions, methods, config.job_factory())
        machine = config.worker_machine or machine_record(runner.executor.threads)
        return cls(config, runner, conditions, methods, plan, make_record(config, conditions, plan, metrics, machine))

    def check_destination(self, out: PathArg | None) -> None:
        """Make sure, before the work, that the results can be written and that this harms nothing."""
        specs = self.config.methods
        folder = Path(out) if out else self._usual_folder()
        data = [place for path in self.config.data_paths for place in inputs_of(path)]
        protect_inputs(folder, *data, *(spec.source for spec in specs if spec.folder))
        if out:
            protect_inputs(folder / "models", *(spec.weights for spec in specs))
            check_destination(folder)
        else:
            check_folder(DEFAULT_PARENT)

    def missing_jobs(self) -> list[Job]:
        """The work that is not in the cache."""
        return self.runner.missing([self.final_job()])

    def estimate(self, todo: list[Job]) -> str:
        """A sentence on how long some of its jobs will take."""
        return estimate_time(self.plan, todo, self.runner, self.record.machine, self.config.device)

    def finish(self) -> Path:
        """Do all the work, and return the cache's copy of the results folder."""
        for skip in self.plan.skips:
            log.info(f"skipping {skip.title}: {skip.reason}")
        final = self.final_job()
        todo = self.runner.missing([final])
        if todo:
            self.runner.run(job for job in todo if job.is_check)
            trainings = networks_to_train(self.plan, todo).values()
            if any(evaluation.method.recipe.get("epochs") for evaluation in trainings):  # which may take days
                log.info(self.estimate(todo))
            self.runner.run(final.inputs)
            final = self.final_job()  # now that failures and versions are known
            self.runner.run([final])
            self._warn_of_changes()
        return self.runner.folder(final)

    def write(self, finished: Path, out: PathArg | None) -> Path:
        """Copy finished results to ``out``, or else to a folder that holds no other request's. Returns the folder."""

        def copy(staging: Path) -> None:
            shutil.copytree(finished, staging, ignore=shutil.ignore_patterns(MANIFEST), dirs_exist_ok=True)

        folder = Path(out) if out else default_folder(self._usual_folder(), self._request_digest())
        publish(folder, copy, is_default=not out)
        return folder

    def final_job(self) -> Job:
        """The job that writes the results folder from the methods that have not failed."""
        folders = [PAGE_TEMPLATES, self.baselines] if self.baselines else [PAGE_TEMPLATES]
        files = [BIBLIOGRAPHY, *(file for folder in folders for file in sorted(folder.glob("*.*")))]
        return make_job(
            "benchmarks.pipeline.assemble:assemble",
            {"contents": self.contents()},
            "writing the report",
            cost=8,
            extra_key=[file_digest(file) for file in files],
            reusable=not self.runner.failures,
        )

    def contents(self) -> Contents[Job]:
        """The plan without the methods that have failed, and with the versions that running them has shown."""
        failures = self.runner.failures
        versions = {method.title: method.version() for method in self.methods}
        results = [
            (study, _versioned(part, versions)) for study, part in self.plan.results if part.method not in failures
        ]
        costs = [part for part in self.plan.costs.values() if part.method not in failures]
        samples = {}
        for study in self.plan.studies:
            parts = [part for owner, part in results if owner is study]
            if parts and (chosen := study.choose_samples(parts)):
                samples[study.name] = chosen
        logs = {f"{slug(title)}.log": self._shareable(failure.log) for title, failure in failures.items()}
        return Contents(
            record=self._current_record(),
            rows=[replace(part, images=None) for _, part in results] + costs,
            samples=samples,
            saved=[part for _, part in results if part.images] if self.config.save_images else [],
            models=[model for model in self.plan.models if model.method not in failures],
            logs=logs,
            baselines=self.baselines,
            with_report=self.with_report,
        )

    def _current_record(self) -> RunRecord:
        changes = {
            "failed": {title: self._shareable(failure.cause) for title, failure in self.runner.failures.items()},
            "checks": [check.model_copy(update={"detail": self._shareable(check.detail)}) for check in self.checks],
            "newcomer": self.newcomer,
        }
        return self.record.model_copy(update=changes)

    def _shareable(self, text: str) -> str:
        given = [*self.config.data_paths, *(Path(spec.source) for spec in self.config.methods)]
        return without_paths(text, [self.runner.store.root, *(path.parent for path in given if path.is_absolute())])

    def _usual_folder(self) -> Path:
        words = [slug(self.config.protocol.name), self.record.fingerprint[:8]]
        if self.newcomer:
            words.append(slug(self.newcomer))
        return DEFAULT_PARENT / "-".join(words)

    def _request_digest(self) -> str:
        """A digest of what the results hold: the protocol, every row, and the code and files behind its method."""
        rows = sorted(digest(part.labels()) for part in self.contents().rows)
        methods = sorted(method.code for method in self.methods)
        checked_input = sorted(job.key for job in with_inputs([self.final_job()]) if job.is_check)
        asked = self.record.model_dump(
            mode="json", include={"protocol", "fingerprint", "device", "studies", "rank_by", "test"}
        )
        return digest(asked, as_json(self.config.metrics), rows, methods, checked_input)

    def _warn_of_changes(self) -> None:
        for method in self.methods:
            if method.history:
                for file in method.history.changed_meanwhile():
                    log.warning(f"warning: {file} changed while {method.title} ran, so its rows may mix both states")


def _versioned(part: ResultPart[Job], versions: dict[str, str]) -> ResultPart[Job]:
    if part.setup is None:
        return part
    return replace(part, setup=replace(part.setup, version=versions[part.method]))


def _load_metrics(config: RunConfig, runner: Runner) -> list[MetricInfo]:
    if not config.metrics:
        return []
    function = "benchmarks.studies.added_metrics:describe"
    job = make_job(function, {"specs": config.metrics}, "loading the metrics", reusable=False)
    runner.run([job], quiet=True)
    return runner.output(job, list[MetricInfo])
