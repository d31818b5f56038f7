"""The jobs that every study needs: preparing subjects, fitting methods and running them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.data.cohort import Cohort
from benchmarks.data.subjects import TEST, TRAIN, VALIDATION, Material, Preparation, Subject
from benchmarks.engine.jobs import Job
from benchmarks.exchange.names import item_prefix
from benchmarks.methods.config import MethodConfig
from benchmarks.protocol import Protocol
from benchmarks.runtime import file_signatures, make_job
from ctsim.support.errors import InputError
from ctsim.support.seeds import derive_seed
from denoisers.recipe import Recipe
from reports.results.vocabulary import OBJECT_REFERENCE

# Rough seconds, on one core
SECONDS_PER_TRAINING_PIXEL = 4e-6
SECONDS_PER_PHANTOM_PIXEL = 4e-6
SECONDS_PER_REAL_CASE = 1.2


@dataclass(frozen=True)
class Fitting:
    """What a method is trained or tuned on."""

    cohort: Cohort
    doses: tuple[float, ...]
    material: Material  # that of the study which will use the model
    repeat: int = 0
    fold: int = 0


@dataclass(frozen=True)
class JobFactory:
    """Makes jobs. Equal calls give equal keys, so a job that several rows need runs once."""

    device: str
    materials: Mapping[str, Material]  # of the studies that test on subjects, by name
    _preparations: dict[object, Job] = field(default_factory=dict)
    _models: dict[tuple[str, Fitting], Job] = field(default_factory=dict)

    def prepared(self, cohort: Cohort, subject: Subject, dose: float, projections: bool = False) -> Job:
        """A subject's images at a dose. Simulation does all of the protocol's doses at once, from one projection."""
        doses = {dose}
        if cohort.is_simulated and dose in cohort.protocol.doses and not projections:
            doses = set(cohort.protocol.doses)
        if subject.is_series and subject.role == TEST:
            doses.add(1.0)  # for the normal-dose maps
        key = (cohort, subject.name, subject.material, frozenset(doses), projections)
        if key not in self._preparations:
            self._preparations[key] = self._preparation_job(cohort, subject, doses, projections)
        return self._preparations[key]

    def _preparation_job(self, cohort: Cohort, subject: Subject, doses: set[float], projections: bool) -> Job:
        protocol = cohort.protocol
        wanted = Preparation(
            subject=subject.name,
            phantom=subject.phantom,
            volumes=subject.volumes,
            runs=() if subject.phantom else tuple(cohort.slice_runs(subject)),
            training=subject.role == TRAIN,
            doses=tuple(sorted(doses)),
            simulate=cohort.is_simulated,
            against_object=cohort.reference == OBJECT_REFERENCE,
            scanner=protocol.perfusion.scanner if subject.is_series else protocol.scanner,
            c_arm=protocol.perfusion.c_arm if subject.is_series else None,
            crop=cohort.crop(subject),
            window=protocol.scoring.perfusion_window if subject.is_series else protocol.scoring.window,
            seed=protocol.seed,
            projections=projections,
            device=self.device,
        )
        if subject.phantom:
            cost = 1 + SECONDS_PER_PHANTOM_PIXEL * cohort.amount(subject).pixels
        else:
            cost = SECONDS_PER_REAL_CASE * len(wanted.runs)
        return make_job("benchmarks.data.prepare:prepare", {"wanted": wanted}, f"scanning {subject.name}", cost=cost)

    def learned_from(self, method: MethodConfig, fitting: Fitting, role: str) -> list[tuple[Subject, float]]:
        """What a method learns from: for a filter one study's subjects, for a network those of every study."""
        cohort = fitting.cohort
        materials = [fitting.material]
        if method.is_trained and not method.needs_series:
            used = {self.materials.get(study) for study in cohort.protocol.studies}
            materials = [material for material in Material if material in used]
        for candidates in (materials, list(Material)):  # any subjects are better than none
            found = [
                (subject, dose)
                for material in candidates
                for dose in fitting.doses
                for subject in cohort.having(role, material, dose)
            ]
            if found:
                return found
        doses = ", ".join(f"{dose:g}" for dose in fitting.doses)
        raise InputError(f"no {role} subject has images at the dose {doses}")

    def train_pixels(self, method: MethodConfig, fitting: Fitting) -> int:
        """How many pixels a network will train on."""
        amounts = [fitting.cohort.amount(subject) for subject, _ in self.learned_from(method, fitting, TRAIN)]
        images = sum(amount.images for amount in amounts)
        pixels = sum(amount.pixels for amount in amounts)
        recipe = Recipe(**method.recipe)
        return max(recipe.pixels(pixel_budget(fitting.cohort.protocol), images, pixels / images), recipe.batch_pixels)

    def model(self, method: MethodConfig, fitting: Fitting) -> Job | None:
        """The job that trains or tunes a method, if it learns."""
        if not method.learns:
            return None
        key = (method.title, fitting)
        if key not in self._models:
            self._models[key] = self._fitting_job(method, fitting)
        return self._models[key]

    def _fitting_job(self, method: MethodConfig, fitting: Fitting) -> Job:
        protocol = fitting.cohort.protocol

        def examples(role: str) -> list[tuple[Job, float]]:
            return [
                (self.prepared(fitting.cohort, subject, dose, method.needs_projections), dose)
                for subject, dose in self.learned_from(method, fitting, role)
            ]

        train = examples(TRAIN)
        function = "benchmarks.methods.jobs:fit"
        for_maps = {}
        validates_on_series = all(subject.is_series for subject, _ in self.learned_from(method, fitting, VALIDATION))
        if fitting.material is Material.SERIES and validates_on_series and not method.is_trained:
            function = "benchmarks.studies.perfusion.tuning:tune"
            for_maps = {"analysis": protocol.perfusion.analysis}
        return method.job(
            function,
            "training" if method.is_trained else "tuning",
            SECONDS_PER_TRAINING_PIXEL * self.train_pixels(method, fitting) if method.is_trained else 2,
            device=self.device,
            train=train if method.info.uses_training else [],
            validation=examples(VALIDATION),
            pixels=pixel_budget(protocol),
            recipe=method.recipe if method.info.is_network else {},
            seed=derive_seed(protocol.seed, "train", fitting.repeat, fitting.fold),
            repeat=fitting.repeat,
            **for_maps,
        )

    def denoised(
        self, method: MethodConfig, model: Job | None, prepared: Job, subject: str, dose: float, seed: str
    ) -> Job:
        """A method's images of one prepared subject."""
        if method.spec.folder:
            return _returned_images(method, prepared, method.returned_files(item_prefix(subject, dose)), dose)
        return method.job(
            "benchmarks.methods.jobs:denoise",
            "running",
            0.3,
            device=self.device,
            model=model,
            prepared=prepared,
            dose=dose,
            seed=seed,
        )


def _returned_images(method: MethodConfig, prepared: Job, files: Sequence[Path], dose: float) -> Job:
    return make_job(
        "benchmarks.exchange.returned:collect",
        {"folder": Path(method.spec.source), "files": list(files), "prepared": prepared, "dose": dose},
        f"reading {method.title}",
        extra_key=file_signatures(files),
        is_check=True,
    )


def pixel_budget(protocol: Protocol) -> int:
    """The pixels that every method may learn from."""
    return math.ceil(protocol.training.pixels * protocol.training.share)
