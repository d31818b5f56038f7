"""A run from request to results folder."""

import importlib.metadata
import os
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.contenders import gather
from benchmarks.data.arms import Arm, identity, inputs_of, make_arms
from benchmarks.data.cohort import REFERENCES
from benchmarks.engine.executors import cores, open_executor
from benchmarks.engine.jobs import Job, library_versions
from benchmarks.engine.runner import Runner
from benchmarks.engine.store import MANIFEST, Store, file_digest
from benchmarks.graph import Contender, Graph
from benchmarks.names import slug
from benchmarks.plan import Plan, make_plan
from benchmarks.request import Request
from ctsim.backends import BACKENDS
from ctsim.command import log
from ctsim.errors import InputError
from ctsim.files import PathArg, protect_inputs
from ctsim.seeds import digest
from reports.folder import check_destination, publish

SAMPLE_SUBJECTS = 6


@contextmanager
def open_runner(
    cache: PathArg | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    timeout_s: float | None = None,
) -> Iterator[Runner]:
    """A runner on a cache and an executor."""
    with open_executor(scheduler, workers) as executor:
        runner = Runner(Store.at(cache), executor, timeout_s)
        try:
            yield runner
        finally:
            runner.forget_volatile()


@dataclass
class Session:
    """A planned run."""

    request: Request
    runner: Runner
    arms: list[Arm]
    graph: Graph
    contenders: list[Contender]
    plan: Plan

    @classmethod
    def start(cls, request: Request, runner: Runner, arms: list[Arm] | None = None) -> "Session":
        """Survey the data, load the methods and plan the work. All bad input is found here."""
        for path in filter(None, (request.data, request.test_data)):
            if runner.store.root.is_relative_to(path.resolve()):
                raise InputError(
                    f"{runner.store.root}: the cache lies inside the input {path}. Choose a place outside it"
                )
        arms, graph = arms or make_arms(request, runner), Graph(request.device)
        contenders = gather(request, graph, runner)
        return cls(request, runner, arms, graph, contenders, make_plan(request, arms, contenders, graph))

    @property
    def fingerprint(self) -> str:
        """What results must share to be ranked together."""
        return fingerprint(self.arms)

    def destination(self, out: PathArg | None, suffix: str = "") -> Path:
        """The results folder, once it is sure that writing there harms nothing."""
        request = self.request
        folder = Path(out or Path("results") / f"{slug(request.protocol.name)}-{self.fingerprint[:8]}{suffix}")
        data = [place for path in filter(None, (request.data, request.test_data)) for place in inputs_of(path)]
        protect_inputs(folder, *data, *(spec.source for spec in request.specs if spec.folder))
        protect_inputs(folder / "models", *(spec.weights for spec in request.specs))
        check_destination(folder)
        return folder

    def final_job(self, baselines: Path | None = None, extras: dict[str, Any] | None = None) -> Job:
        """The job that writes the results folder from the methods that have not failed."""
        failures = self.runner.failures
        pieces = {
            kind: [piece for piece in found if piece["owner"] not in failures]
            for kind, found in self.plan.pieces.items()
        }
        shown = list(dict.fromkeys(piece["row"]["subject"] for piece in pieces.get("samples", ())))[:SAMPLE_SUBJECTS]
        pieces["samples"] = [piece for piece in pieces.get("samples", ()) if piece["row"]["subject"] in shown]
        logs = {f"logs/{slug(title)}.log": failure.log for title, failure in failures.items()}
        arguments = {
            "pieces": pieces,
            "run": self._record() | (extras or {}),
            "logs": logs,
            "baselines": baselines and str(baselines),
        }
        stamp = [
            file_digest(file)
            for folder in (baselines, Path(__file__).parents[1] / "reports" / "page")
            if folder
            for file in sorted(folder.glob("*.*"))
        ]
        return Job(
            "benchmarks.steps.assemble:assemble",
            arguments,
            "writing the report",
            8,
            stamp=stamp,
            volatile=bool(failures),
        )

    def all_jobs(self) -> list[Job]:
        """Every job of the run, finished or not, inputs first."""
        found: dict[str, Job] = {}

        def visit(job: Job) -> None:
            for needed in (needed for needed in job.inputs if needed.key not in found):
                visit(needed)
            found[job.key] = job

        visit(self.final_job())
        return list(found.values())

    def finish(self, baselines: Path | None = None, extras: dict[str, Any] | None = None) -> Path:
        """Do all the work, and return the cache's copy of the results folder."""
        for name, reason in self.plan.skipped.items():
            log.info(f"skipping {name}: {reason}")
        final = self.final_job(baselines, extras)
        if todo := self.runner.missing([final]):
            # Images from elsewhere are checked, and the time is estimated, before any training.
            self.runner.run(
                [job for job in todo if job.function.endswith(":collect") or job.title.startswith("maps of normal")]
            )
            self.print_estimate(todo)
            self.runner.run(final.inputs)
            final = self.final_job(baselines, extras)
            self.runner.run([final])
        return self.runner.folder(final)

    def write(self, finished: Path, folder: Path) -> None:
        """Copy finished results to their folder."""
        publish(
            folder,
            lambda staging: shutil.copytree(
                finished, staging, ignore=shutil.ignore_patterns(MANIFEST), dirs_exist_ok=True
            ),
        )

    def print_estimate(self, todo: list[Job]) -> None:
        """Time a few steps of each network, if its training is counted in epochs."""
        training = [self.plan.training[job.key] for job in todo if job.key in self.plan.training]
        training = [(who, pixels) for who, pixels in training if who.recipe.get("epochs")]
        paces = {
            who.title: who.job("costs:measure_pace", "timing", 5, recipe=who.recipe, device=self.graph.device)
            for who, _ in training
        }
        self.runner.run(paces.values())
        seconds: dict[str, float] = {}
        for who, pixels in (one for one in training if one[0].title not in self.runner.failures):
            seconds[who.title] = seconds.get(who.title, 0) + pixels * self.runner.answer(paces[who.title])
        if seconds:
            at_once = 1 if self.graph.device == "cuda" else max(1, cores() // self.runner.executor.threads)
            whole = max(sum(seconds.values()) / at_once, max(seconds.values()) / self.request.protocol.folds)
            listed = ", ".join(f"{title} {_duration(one)}" for title, one in seconds.items())
            log.info(f"estimated training time on this machine: {_duration(whole)} ({listed})")

    def _record(self) -> dict[str, Any]:
        request, test = self.request, self.arms[0].test
        kinds = [study == "perfusion" for study in self.plan.studies if study != "physics"]
        subjects = {
            role: sorted({s.name for s in self.arms[0].train.subjects if s.role == role})
            for role in ("train", "validation")
        }
        return {
            "protocol": request.protocol.model_dump(mode="json"),
            "fingerprint": self.fingerprint,
            "identity": identity(self.arms),
            "studies": [*self.plan.studies, *(study for study in request.studies if study == "ablation")],
            "data": {
                "layout": test.layout,
                "training_layout": self.arms[0].train.layout,
                "reference": test.reference,
                "reference_text": REFERENCES[test.reference],
                "independent_subjects": test.layout != "piglet",
                "supplied_doses": sorted({dose for subject in test.subjects for dose in subject.supplied}),
                **subjects,
                "test": sorted(
                    {s.name for arm in self.arms if arm.main for series in kinds for s in arm.tested(series)}
                ),
            },
            "failed": {title: failure.cause for title, failure in self.runner.failures.items()},
            "skipped": self.plan.skipped,
            "backend": BACKENDS[request.device],
            "device": request.device,
            "versions": {"lowdose-ct-suite": _own_version(), "python": platform.python_version(), **library_versions()},
            "machine": {
                "system": platform.system(),
                "processor": _processor(),
                "cores": cores(),
                "threads_per_job": self.runner.executor.threads,
            },
        }


def fingerprint(arms: list[Arm]) -> str:
    """A digest of the test data, the physics and the scoring."""
    return digest(identity(arms))[:16]


def _own_version() -> str:
    return next((found.version for found in importlib.metadata.distributions(name="lowdose-ct-suite")), "not installed")


def _processor() -> str:
    listing = Path("/proc/cpuinfo").read_text().splitlines() if os.path.exists("/proc/cpuinfo") else []
    return next(
        (line.partition(":")[2].strip() for line in listing if line.startswith("model name")), platform.machine()
    )


def _duration(seconds: float) -> str:
    unit, size = next(
        ((unit, size) for unit, size in (("days", 86400), ("h", 3600), ("min", 60)) if seconds >= 2 * size), ("s", 1)
    )
    return f"{seconds / size:.0f} {unit}"
