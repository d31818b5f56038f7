"""The methods of a run: those asked for, with their ablations and controls."""

from benchmarks.engine.runner import Runner
from benchmarks.methods.config import MethodConfig, configure
from benchmarks.methods.loading import check_settings_names, load_methods
from benchmarks.pipeline.config import RunConfig
from benchmarks.protocol import Protocol
from ctsim.support.cli import log
from denoisers.info import Variant
from denoisers.loading.specs import Spec, parse_spec


def gather_methods(config: RunConfig, runner: Runner) -> list[MethodConfig]:
    """Load the methods that were asked for, and then the variants that they and the studies call for."""
    protocol = config.protocol
    check_settings_names(protocol, config.methods)
    asked = load_methods([configure(protocol, spec) for spec in config.methods], runner, config.device, config.fresh)
    if protocol.training.searched:
        _tell_of_unsearched(asked, protocol)
    variants = [pair for study in config.studies for pair in study.variants(asked)]
    if config.tests_robustness:
        variants += _controls(asked)
    added = {}
    for spec, variant in variants:
        method = configure(protocol, spec, variant)
        added[method.title] = method
    return asked + load_methods(list(added.values()), runner, config.device, config.fresh)


def _tell_of_unsearched(methods: list[MethodConfig], protocol: Protocol) -> None:
    """A network with no recipe of its own meets rivals whose recipes were searched."""
    for method in methods:
        if method.is_trained_network and method.recipe == protocol.training.recipe:
            log.info(
                f"note: {method.title} trains with the plain recipe, while each built-in network got the best of five. "
                "`python -m benchmarks.search` gives it the same search"
            )


def _controls(methods: list[MethodConfig]) -> list[tuple[Spec, Variant]]:
    """A control shows how much of a method's robustness is owed to its training, so one with weights has none."""
    controls = []
    for method in methods:
        if method.spec.weights:
            continue
        for variant in method.info.controls:
            controls.append((parse_spec(variant.method) if variant.method else method.spec, variant))
    return controls
