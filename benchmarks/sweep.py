"""``python -m benchmarks.sweep``: the lowest dose at which one perfusion series' maps hold."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmarks import options as shared
from ctsim import command
from ctsim.errors import InputError, check_dose

if TYPE_CHECKING:
    from benchmarks.engine.jobs import Job
    from benchmarks.engine.runner import Runner

LEAST_DRAWS = 10


def main(arguments: list[str] | None = None) -> int:
    """Parse the command line and run the sweep."""
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.sweep", description="Lower a perfusion series' dose until its lesion volumes change."
    )
    command.add_input(parser, "SERIES")
    parser.add_argument("--methods", metavar="METHOD", **shared.MANY, help="denoisers to try beside ldct")
    parser.add_argument(
        "--dose", type=float, **shared.MANY, help="fractions of the series' own dose (default 0.5 0.25 0.1 0.05)"
    )
    parser.add_argument("--every", type=int, metavar="N", **shared.MANY, help="also keep only every Nth frame")
    parser.add_argument(
        "--draws", type=int, default=LEAST_DRAWS, help=f"noise draws at each dose (at least {LEAST_DRAWS})"
    )
    parser.add_argument(
        "--tolerance",
        type=float,
        default=5.0,
        metavar="ML",
        help="for the limits of agreement of both volumes (default 5)",
    )
    parser.add_argument(
        "--flips",
        type=float,
        default=0.0,
        metavar="SHARE",
        help="of draws in which the mismatch decision may flip (default 0)",
    )
    parser.add_argument("--dt", type=float, help="seconds between frames, in place of the file's own times")
    parser.add_argument(
        "--run", type=Path, metavar="DIR", help="take the models of this results folder (default: train on phantoms)"
    )
    parser.add_argument("--protocol", default="quick", help="whose phantoms train the methods (default quick)")
    parser.add_argument("--out", type=Path, default=Path("results/sweep"), metavar="DIR")
    shared.add_machine(parser)
    options = parser.parse_args(arguments)

    from benchmarks.session import open_runner
    from ctsim.files import protect_inputs, publishing
    from reports.sweep import write_sweep

    options.dose = sorted(set(map(check_dose, options.dose or (0.5, 0.25, 0.1, 0.05))), reverse=True)
    if not (
        LEAST_DRAWS <= options.draws <= 10_000
        and options.tolerance > 0
        and 0 <= options.flips <= 1
        and min(options.every or [1]) >= 1
    ):
        raise InputError(
            f"--draws must be at least {LEAST_DRAWS}, --tolerance and --every positive, and --flips from 0 to 1"
        )
    if not options.input.exists():
        raise InputError(f"{options.input}: no such file or folder")
    protect_inputs(options.out / "sweep.csv", options.input)
    with open_runner(**shared.machine_options(options)) as runner:
        own, draws = _plan(options, runner)
        runner.run(job for _, job in draws)
        rows = [row | runner.answer(job) for row, job in draws if job.owner not in runner.failures]
        for title, failure in runner.failures.items():
            command.log.error(f"error: {title} failed: {failure.cause}")
        with publishing(options.out) as folder:
            print(write_sweep(rows, runner.answer(own), options.tolerance, options.flips, folder))
        print(f"Results are in {options.out}")
        return int(bool(runner.failures))


def _plan(options: argparse.Namespace, runner: "Runner") -> tuple["Job", list[tuple[dict[str, Any], "Job"]]]:
    from dataclasses import replace

    from benchmarks.contenders import gather
    from benchmarks.data.cohort import phantom_cohort
    from benchmarks.engine.jobs import Job
    from benchmarks.engine.store import file_digest
    from benchmarks.graph import Graph
    from benchmarks.request import make_request
    from ctsim.files import files_under
    from denoisers.needs import lacks
    from denoisers.stored import find_model, read_card

    request = make_request(protocol=options.protocol, methods=["ldct", *(options.methods or ())], device=options.device)
    if "gaussian" not in (options.methods or ()):
        request = replace(request, specs=tuple(spec for spec in request.specs if spec.label != "gaussian"))
    steps = sorted({1, *(options.every or ())})
    source = {
        "path": str(options.input.resolve()),
        "series": options.series,
        "spacing_mm": options.spacing,
        "dt_s": options.dt,
        "every": max(steps),
    }
    own = Job(
        "benchmarks.steps.dose_draws:read_series",
        source,
        "analysing the series",
        5,
        stamp=list(map(file_digest, files_under(options.input))),
    )
    runner.run([own])
    graph, cohort, draws = Graph(request.device), phantom_cohort(request.protocol), []
    for who in gather(request, graph, runner):
        if reason := "it is a folder of finished images" if who.spec.folder else lacks(who.facts["needs"], True, False):
            raise InputError(f"{who.title} cannot be swept: {reason}")
        for every, dose in ((step, one) for step in steps for one in ([1.0] * (step > 1) + options.dose)):
            model: Any = None
            if options.run and who.facts["kind"] != "fixed":
                if not (found := find_model(who.spec.label, options.run, dose, series=True, nearest=True)):
                    raise InputError(f"{options.run}: holds no model for {who.title}")
                model = str(found.resolve())
                who = replace(
                    who,
                    settings=read_card(found)["settings"],
                    facts=who.facts | {"behaviour": list(map(file_digest, files_under(found)))},
                )
            elif not options.run:
                model = graph.model(
                    who, cohort, [dose] if who.facts["kind"] == "tuned" else list(request.protocol.doses), series=True
                )
            for draw in range(options.draws if dose < 1 else 1):
                job = who.job(
                    "dose_draws:draw",
                    "sweeping",
                    5,
                    model=model,
                    series=own,
                    dose=dose,
                    every=every,
                    number=draw,
                    device=request.device,
                )
                draws.append(({"method": who.title, "every": every, "dose": dose, "draw": draw}, job))
    return own, draws


if __name__ == "__main__":
    command.run(main)
