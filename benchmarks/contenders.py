"""The methods of a run: those asked for, their ablations and controls, and what each says of itself."""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.engine.runner import Runner
from benchmarks.graph import Contender, Graph, contender
from benchmarks.request import Request, unique_name
from ctsim.errors import InputError, blame, unknown
from ctsim.files import read_text
from denoisers.specs import LIVE_PREFIX, Spec

ABLATIONS: dict[str, dict[str, dict[str, Any]]] = {
    "dfcnn": {
        "no DCT branch": {"dct": False},
        "no combination network": {"combination": False},
        "L1 loss alone": {"compound_loss": False},
    },
    "ncs-unet": {
        "no pyramid": {"pyramid": False},
        "no Sobel": {"sobel": False},
        "no pyramid or Sobel": {"pyramid": False, "sobel": False},
    },
}
CONTROL = "randomised noise"
DECLARATION = "method.toml"
DECLARABLE = {"version": str, "trained_on": list, "train_pixels": int, "note": str}


def gather(request: Request, graph: Graph, runner: Runner) -> list[Contender]:
    """Load every method in a worker. One that cannot be found or set up is refused; one that crashes fails alone."""
    protocol = request.protocol
    wanted = [contender(protocol, spec) for spec in request.specs]
    for name, variants in ABLATIONS.items() if "ablation" in request.studies else ():
        if any(spec == Spec(name, name) for spec in request.specs):
            wanted += [contender(protocol, Spec(name, name), variant, changes) for variant, changes in variants.items()]
    if "ablation" in request.studies and len(wanted) == len(request.specs):
        raise InputError(f"the ablation study needs {' or '.join(ABLATIONS)} among the methods")
    robustness = request.shifts or request.test_data or request.train_doses != (protocol.training.dose,)
    if robustness and Spec("noise-aware", "noise-aware") in request.specs:
        wanted.append(contender(protocol, Spec("redcnn", "redcnn"), CONTROL, {"recipe": {"randomised": True}}))

    jobs = {who.title: graph.describe(who) for who in wanted if not who.spec.folder}
    runner.run(jobs.values(), quiet=True)
    for title, failure in runner.failures.items():
        if failure.bad_input:
            raise InputError(f"{title}: {failure.cause}")
    described = []
    for who in (who for who in wanted if who.title not in runner.failures):
        facts = _declared(Path(who.spec.source)) if who.spec.folder else runner.answer(jobs[who.title])
        if who.spec.source.startswith(LIVE_PREFIX) or facts.get("behaviour", "") is None:
            facts |= {"volatile": True, "behaviour": unique_name()}
        described.append(replace(who, facts=facts))
    return described


def _declared(folder: Path) -> dict[str, Any]:
    """What a folder of images from elsewhere says about the method that made them."""
    facts = {"kind": "fixed", "needs": [], "network": False, "pretrained": True, "files": []}
    if not (folder / DECLARATION).is_file():
        return facts
    with blame(folder / DECLARATION, "is not valid TOML"):
        declared = tomllib.loads(read_text(folder / DECLARATION, 1 << 20))
        for key, value in declared.items():
            if key not in DECLARABLE:
                raise unknown("key", key, DECLARABLE)
            if not isinstance(value, DECLARABLE[key]):
                raise InputError(f"{key} must be of type {DECLARABLE[key].__name__}")
    return facts | declared
