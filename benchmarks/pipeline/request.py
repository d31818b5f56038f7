"""What a run was asked, as its results keep it: enough to repeat it, with no path of the user's machine."""

import shlex
from collections.abc import Sequence

from benchmarks.pipeline.config import RunConfig
from benchmarks.pipeline.privacy import shareable_path
from denoisers.loading.specs import LIVE_PREFIX, Spec
from reports.results.record import Json
from reports.results.vocabulary import FLOOR_METHOD, INPUT_METHOD, VALIDATION_SPLIT


def request_of(config: RunConfig) -> Json:
    """The fields of ``RunOptions`` that are set; empty if a method exists only in this process."""
    if any(spec.source.startswith(LIVE_PREFIX) for spec in config.methods):
        return {}
    always_run = (INPUT_METHOD, FLOOR_METHOD)
    methods = [spec for spec in config.methods if spec.label not in always_run] or config.methods
    protocol = config.protocol
    request = {
        "protocol": shareable_path(config.protocol_name),
        "dose": list(config.doses),
        "methods": [_as_typed(spec) for spec in methods] if config.methods_were_named else None,
        "study": [study.name for study in config.studies],
        "metrics": [_as_typed(spec) for spec in config.metrics],
        "rank_by": config.rank_by,
        "test": config.test,
        "split": VALIDATION_SPLIT if config.on_validation else None,
        "train_dose": list(config.train_doses) if config.train_doses != (protocol.training.dose,) else None,
        "shift": list(config.shifts),
        "repeats": config.repeats if config.repeats > 1 else None,
        "data": config.data and shareable_path(config.data),
        "test_data": config.test_data and shareable_path(config.test_data),
        "save_images": config.save_images,
    }
    return {name: value for name, value in request.items() if value} | config.protocol_options


def command_of(request: Json) -> str:
    """The command that makes the request."""
    words = ["python", "-m", "benchmarks.run"]
    for name, value in request.items():
        words.append(f"--{name.replace('_', '-')}")
        if value is not True:
            words += map(str, value if isinstance(value, Sequence) and not isinstance(value, str) else [value])
    return shlex.join(words)


def _as_typed(spec: Spec) -> str:
    name = shareable_path(spec.source) if spec.is_file or spec.folder else spec.source
    if spec.attribute:
        name += f":{spec.attribute}"
    if spec.weights:
        name += f"@{shareable_path(spec.weights)}"
    return name if spec.label == (spec.attribute or spec.source) else f"{spec.label}={name}"
