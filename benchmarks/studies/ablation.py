"""The ablation study: methods without some of their parts, measured by the run's other studies."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from benchmarks.methods.config import MethodConfig
from benchmarks.studies.base import Study
from ctsim.support.errors import InputError
from denoisers import registry
from denoisers.info import Variant
from denoisers.loading.specs import Spec
from reports.results.schema import SCORES
from reports.results.vocabulary import ABLATION_STUDY

if TYPE_CHECKING:
    from reports.sections.base import Section


class AblationStudy(Study):
    """Adds the variants that each method lists in its ``ablations``, and those that the protocol lists for it."""

    name = ABLATION_STUDY
    tables = (SCORES,)
    material = None
    has_trials = False

    def default_methods(self) -> Sequence[str]:
        return sorted(name for name, entry in registry.BUILT_IN.items() if entry.has_ablations)

    def variants(self, methods: Sequence[MethodConfig]) -> Iterable[tuple[Spec, Variant]]:
        trainable = [method for method in methods if not method.spec.weights]
        trainable.sort(key=lambda method: method.title)
        found = [(method.spec, variant) for method in trainable for variant in (*method.info.ablations, *method.listed)]
        if not found:
            raise InputError(
                f"the ablation study needs {' or '.join(self.default_methods())} among the methods, or one with "
                "ablations or a grid of its own"
            )
        return found

    def section(self) -> "Section":
        from reports.sections.ablation import AblationSection

        return AblationSection()
