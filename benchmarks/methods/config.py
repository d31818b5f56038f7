"""A method as one run uses it."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.engine.history import History
from benchmarks.engine.jobs import Job
from benchmarks.engine.observations import Observation, Observed, contents
from benchmarks.exchange.names import beginning_with
from benchmarks.methods.description import PROJECTION_NEEDS, MethodDescription, MethodReference
from benchmarks.protocol import Protocol, Table
from benchmarks.protocol_variants import ABLATIONS, GRID, listed_variants
from benchmarks.runtime import make_job
from ctsim.support.files import files_under
from ctsim.support.seeds import digest
from denoisers.info import Kind, MethodInfo, Variant
from denoisers.loading.specs import Spec
from denoisers.recipe import Recipe


@dataclass(frozen=True)
class MethodConfig:
    """A method with its settings and, once it has been loaded, its description."""

    spec: Spec
    variant: str = ""
    settings: Table = field(default_factory=dict)
    recipe: Table = field(default_factory=dict)
    listed: tuple[Variant, ...] = ()  # the protocol's ablations and grid for it
    description: MethodDescription = field(default_factory=MethodDescription)
    history: History | None = None  # of a plug-in: what its jobs have used
    generation: str = ""  # changes when the user asks for fresh results

    @property
    def title(self) -> str:
        """Its name in messages."""
        return f"{self.spec.label} ({self.variant})" if self.variant else self.spec.label

    @property
    def info(self) -> MethodInfo:
        """What it declares about itself."""
        return self.description.info

    @property
    def learns(self) -> bool:
        """Whether it is trained or tuned before use."""
        return self.info.kind is not Kind.FIXED

    @property
    def is_trained(self) -> bool:
        """Whether it is fitted once, as against tuned at each dose."""
        return self.info.kind is Kind.TRAINED

    @property
    def is_trained_network(self) -> bool:
        """Whether the suite's training loop fits it."""
        return self.info.is_network and self.is_trained

    @property
    def is_image_network(self) -> bool:
        """Whether it is a network that runs on images alone, so that it can be timed on made-up ones."""
        return self.info.is_network and not self.needs_projections

    @property
    def needs_series(self) -> bool:
        """Whether it runs on time series alone."""
        return "series" in self.info.needs

    @property
    def needs_projections(self) -> bool:
        """Whether its subjects must be prepared with their sinograms."""
        return bool(PROJECTION_NEEDS.intersection(self.info.needs))

    @property
    def observations(self) -> set[Observation]:
        """What loading and trying a plug-in used."""
        return set(self.description.observations)

    @functools.cached_property
    def code(self) -> str:
        """A digest of all that can be known, before it has run, of the code and weights behind it."""
        found = self.description
        # A file that is only named may turn out to be its log, so that is left to the history.
        opened = {observation for observation in self.observations if observation.kind != Observed.NAMED}
        known = [found.modules, found.weights, found.behaviour, contents(opened)]
        return digest(known, self.spec.attribute, self.settings, self.generation)

    def version(self) -> str:
        """Its declared version, and a digest of its code, its settings and the files that it has used so far."""
        found = self.description
        recipe = Recipe(**self.recipe).changes() if self.is_trained_network else {}
        used = contents(self.history.read() if self.history else self.observations)
        parts = [found.definitions, found.weights, used, self.spec.attribute, found.changed_settings, recipe]
        short = digest(_as_floats(parts))[:8]
        return short if self.info.version is None else f"{self.info.version}+{short}"

    def returned_files(self, prefix: str) -> list[Path]:
        """If it is a folder of images denoised elsewhere, its files whose names begin so."""
        return beginning_with(prefix, self._listing, Path(self.spec.source))

    @functools.cached_property
    def _listing(self) -> list[Path]:
        return files_under(Path(self.spec.source))

    def job(self, function: str, verb: str, cost: float, *, device: str, **arguments: Any) -> Job:
        """A job that runs its code. The function takes ``method`` and ``device`` beside these arguments."""
        reference = MethodReference(self.spec, self.settings, self.history.token if self.history else "")
        return make_job(
            function,
            {"method": reference, "device": device, **arguments},
            f"{verb} {self.title}",
            cost=cost * self.info.slowness,
            method=self.title,
            extra_key=self.code,
            reusable=self.description.reusable,
            caps_memory=device == "cpu",  # CUDA reserves far more address space than it uses
        )


def configure(protocol: Protocol, spec: Spec, variant: Variant | None = None) -> MethodConfig:
    """A method, or a variant of it, as a protocol sets it up."""
    tables = {name.lower(): table for name, table in protocol.settings.items()}
    label = spec.label.lower()
    if label not in tables and spec.built_in:
        label = spec.source
    listed = listed_variants(tables.get(label, {}))
    settings = {name: value for name, value in tables.get(label, {}).items() if name not in (ABLATIONS, GRID)}
    searched = protocol.training.searched.get(spec.source if spec.built_in else spec.label.lower(), {})
    recipe = searched | protocol.training.recipe | settings.pop("recipe", {})
    if variant:
        settings |= variant.settings
        recipe |= variant.recipe
    if recipe.get("epochs"):
        recipe["epochs"] *= protocol.training.share
    return MethodConfig(spec, variant.name if variant else "", settings, recipe, listed)


def _as_floats(value: Any) -> Any:
    """Nested values in which 1 and 1.0 are the same."""
    if isinstance(value, dict):
        return {name: _as_floats(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_floats(item) for item in value]
    if type(value) is int and abs(value) < 1 << 53:
        return float(value)
    return value
