"""How long a run will take."""

from collections import Counter

from benchmarks.engine.jobs import Job
from benchmarks.engine.runner import Runner
from benchmarks.pipeline.plan import Plan
from benchmarks.studies.base import Evaluation
from reports.results.record import MachineRecord

UNITS = (("days", 86400), ("h", 3600), ("min", 60))


def networks_to_train(plan: Plan, todo: list[Job]) -> dict[str, Evaluation]:
    """For each job in ``todo`` that trains a network, by its key, an evaluation that uses the result."""
    keys = {job.key for job in todo}
    networks = [evaluation for evaluation in plan.evaluations if evaluation.method.is_image_network]
    return {one.model.key: one for one in networks if one.model and one.model.key in keys}


def estimate_time(plan: Plan, todo: list[Job], runner: Runner, machine: MachineRecord, device: str) -> str:
    """A sentence on how long some jobs will take. A few steps of each network are timed; the rest is rough."""
    trainings = networks_to_train(plan, todo)
    paces = {}
    for evaluation in trainings.values():
        method = evaluation.method
        function = "benchmarks.methods.costs:measure_pace"
        paces[method.title] = method.job(function, "timing", 5, device=device, recipe=method.recipe)
    runner.run(paces.values())

    seconds = {job.key: job.cost for job in todo}
    by_network: Counter[str] = Counter()
    for key, evaluation in trainings.items():
        title = evaluation.method.title
        if title not in runner.failures:
            seconds[key] = (evaluation.setup.train_pixels or 0) * runner.output(paces[title], float)
            by_network[title] += round(seconds[key])
    jobs_at_once = 1 if device == "cuda" else max(1, machine.cores // machine.threads_per_job)
    longest = max(seconds.values(), default=0)
    total = max(sum(seconds.values()) / jobs_at_once, longest)

    place = "one node" if runner.executor.remote else "this machine"
    sentence = f"estimated time on {place}: about {_duration(total)}"
    if by_network:
        sentence += "; estimated training time: "
        sentence += ", ".join(f"{title} {_duration(taken)}" for title, taken in by_network.items())
    return sentence


def _duration(seconds: float) -> str:
    for unit, length in UNITS:
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"
