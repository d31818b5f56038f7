"""The jobs of a run, made from its request."""

import functools
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.data.cohort import Cohort, Subject
from benchmarks.engine.jobs import Job
from benchmarks.names import beginning_with, item_prefix
from benchmarks.protocol import Protocol
from benchmarks.request import unique_name
from ctsim.errors import InputError
from ctsim.files import files_under
from ctsim.seeds import derive_seed, digest
from denoisers.recipe import Recipe
from denoisers.specs import Spec

PHYSICS = "physics"


@dataclass(frozen=True)
class Contender:
    """A method with its settings, and what it says of itself."""

    spec: Spec
    variant: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def title(self) -> str:
        """Its name in messages."""
        return f"{self.spec.label} ({self.variant})" if self.variant else self.spec.label

    @property
    def needs_projections(self) -> bool:
        """Whether its subjects must be prepared with their sinograms."""
        return bool({"sinogram", "halves"} & set(self.facts["needs"]))

    @property
    def code(self) -> str:
        """A digest of the code and weights behind it."""
        return digest(
            [self.facts.get(name) for name in ("code", "files", "behaviour")], self.spec.attribute, self.settings
        )

    @property
    def version(self) -> str:
        """Its declared version, and a digest that changes with its code and settings."""
        short = digest(
            self.facts.get("code"), self.facts.get("files"), self.spec.attribute, self.settings, self.recipe
        )[:8]
        return f"{self.facts['version']}+{short}" if "version" in self.facts else short

    @functools.cached_property
    def _listing(self) -> list[Path]:
        return files_under(Path(self.spec.source))

    def returned_files(self, prefix: str) -> list[Path]:
        """If it is a folder of results, its files whose names begin so."""
        return beginning_with(prefix, self._listing, self.spec.source)

    def job(self, function: str, verb: str, cost: float, **arguments: Any) -> Job:
        """A job that runs its code."""
        method = {"spec": asdict(self.spec), "settings": self.settings}
        cost *= self.facts.get("slowness", 1)
        volatile = self.facts.get("volatile", False)
        return Job(
            f"benchmarks.steps.{function}",
            {"method": method, **arguments},
            f"{verb} {self.title}",
            cost,
            self.title,
            self.code,
            volatile,
        )


def contender(protocol: Protocol, spec: Spec, variant: str = "", changes: dict[str, Any] | None = None) -> Contender:
    """A method as a protocol sets it up, not yet described."""
    named = {name.lower(): table for name, table in protocol.settings.items()}
    settings = dict(named.get(spec.label.lower(), named.get(spec.source, {}) if spec.built_in else {}))
    changes = dict(changes or {})
    recipe = protocol.training.recipe | settings.pop("recipe", {}) | changes.pop("recipe", {})
    if recipe.get("epochs"):
        recipe["epochs"] *= protocol.training.share
    return Contender(spec, variant, settings | changes, recipe)


@dataclass(frozen=True)
class Graph:
    """Makes jobs. Equal calls give equal keys, so a job that several rows need runs once."""

    device: str
    _made: dict[Any, Any] = field(default_factory=dict)

    def describe(self, who: Contender) -> Job:
        """Built-in methods are described once. A plug-in is asked afresh, since its files may have changed."""
        from benchmarks.engine.jobs import code_digest
        from denoisers.registry import BUILT_IN

        lasting = who.spec.built_in and not who.spec.weights
        stamp = code_digest(f"denoisers.{BUILT_IN[who.spec.source][0]}") if lasting else unique_name()
        arguments = {"method": {"spec": asdict(who.spec), "settings": who.settings}, "device": self.device}
        return Job(
            "benchmarks.steps.methods:describe", arguments, f"loading {who.title}", 0.2, who.title, stamp, not lasting
        )

    def prepared(self, cohort: Cohort, subject: Subject, dose: float, projections: bool = False) -> Job:
        """A subject's images at a dose. Simulation does all of the protocol's doses at once, from one projection."""
        protocol, simulate = cohort.protocol, cohort.reference == "noise-free"
        doses = protocol.doses if simulate and dose in protocol.doses and not projections else [dose]
        if (key := (id(cohort), subject.name, subject.series, tuple(doses), projections)) not in self._made:
            real = "parts" in subject.source
            source = subject.source | {"cases": cohort.cases(subject)} if real else subject.source
            arguments = {
                "name": subject.name,
                "source": source,
                "doses": sorted({*doses, 1.0} if subject.series and subject.role == "test" else doses),
                "simulate": simulate,
                "scanner": protocol.perfusion.scanner if subject.series else protocol.scanner,
                "c_arm": protocol.perfusion.c_arm if subject.series else None,
                "crop": cohort.crop(subject),
                "training": subject.role == "train",
                "window": protocol.scoring.perfusion_window if subject.series else protocol.scoring.window,
                "seed": protocol.seed,
                "projections": projections,
                "device": self.device,
            }
            cost = 1.2 * len(source["cases"]) if real else 1 + 2 * cohort.pixels(subject)[1] / 5e5
            self._made[key] = (
                cohort,
                Job("benchmarks.steps.prepare:prepare", arguments, f"scanning {subject.name}", cost),
            )
        return self._made[key][1]

    def physics(self, protocol: Protocol, dose: float, projections: bool = False) -> Job:
        """The physics study's objects, at a ladder of doses that holds ``dose``."""
        doses = [dose] if projections else sorted({1.0, dose, *protocol.doses})
        arguments = {
            "doses": doses,
            "scanner": protocol.scanner,
            "count": protocol.physics_realisations,
            "seed": protocol.seed,
        }
        return Job(
            "benchmarks.physics.objects:prepare",
            arguments | {"projections": projections, "device": self.device},
            "scanning test objects",
            15,
        )

    def learners(
        self, who: Contender, cohort: Cohort, role: str, doses: list[float], series: bool
    ) -> list[tuple[Subject, float]]:
        """What a method learns from: for a filter one study's subjects, for a network all that the protocol has."""
        kinds = [series]
        if who.facts["kind"] == "trained" and "series" not in who.facts["needs"]:
            kinds = [
                kind for kind, study in ((False, "images"), (True, "perfusion")) if study in cohort.protocol.studies
            ]
        found = [(subject, dose) for kind in kinds for dose in doses for subject in cohort.having(role, kind, dose)]
        found = found or [
            (subject, dose) for kind in (False, True) for dose in doses for subject in cohort.having(role, kind, dose)
        ]
        if not found:
            raise InputError(f"no {role} subject has images at the dose {', '.join(f'{dose:g}' for dose in doses)}")
        return found

    def train_pixels(self, who: Contender, cohort: Cohort, doses: list[float], series: bool) -> int:
        """How many pixels a network will train on."""
        sizes = [cohort.pixels(subject) for subject, _ in self.learners(who, cohort, "train", doses, series)]
        images, pixels = map(sum, zip(*sizes, strict=True))
        recipe = Recipe(**who.recipe)
        return max(recipe.pixels(_budget(cohort.protocol), images, pixels / images), recipe.batch_pixels)

    def model(
        self, who: Contender, cohort: Cohort, doses: list[float], series: bool, repeat: int = 0, fold: int = 0
    ) -> Job | None:
        """The job that trains or tunes a method, if it learns."""
        if who.facts["kind"] == "fixed":
            return None
        trained = who.facts["kind"] == "trained"
        if (key := (who.title, id(cohort), tuple(doses), series, repeat, fold)) not in self._made:
            train, validation = (
                [
                    [self.prepared(cohort, subject, dose, who.needs_projections), dose]
                    for subject, dose in self.learners(who, cohort, role, doses, series)
                ]
                for role in ("train", "validation")
            )
            job = who.job(
                "methods:fit",
                "training" if trained else "tuning",
                4e-6 * self.train_pixels(who, cohort, doses, series) if trained else 2,
                train=train if who.facts["uses_training"] else [],
                validation=validation,
                pixels=_budget(cohort.protocol),
                recipe=who.recipe if who.facts["network"] else {},
                seed=derive_seed(cohort.protocol.seed, "train", repeat, fold),
                device=self.device,
            )
            self._made[key] = cohort, job
        return self._made[key][1]

    def denoised(self, who: Contender, model: Job | None, prepared: Job, dose: float, seed: str) -> Job:
        """A method's images of one prepared subject."""
        if not who.spec.folder:
            return who.job(
                "methods:denoise",
                "running",
                0.3,
                model=model,
                prepared=prepared,
                dose=dose,
                seed=seed,
                device=self.device,
            )
        name = prepared.arguments.get("name", PHYSICS)
        files = who.returned_files(item_prefix(name, dose))
        stamp = [(file.stat().st_size, file.stat().st_mtime_ns, file.stat().st_ctime_ns) for file in files]
        arguments = {"folder": who.spec.source, "files": list(map(str, files)), "prepared": prepared, "dose": dose}
        return Job("benchmarks.steps.returned:collect", arguments, f"reading {who.title}", stamp=stamp)


def _budget(protocol: Protocol) -> int:
    return math.ceil(protocol.training.pixels * protocol.training.share)
