"""The methods paragraph: a description of the experiment, for a paper."""

from collections.abc import Iterable, Sequence

from reports.results.entries import data_note, percent
from reports.results.format import Results
from reports.results.record import DataRecord, RunRecord, ScannerView
from reports.results.schema import IMAGE_METRICS, PHYSICS, SCORES
from reports.results.vocabulary import PHANTOM_LAYOUT, PIGLET_LAYOUT, SHARED_NOISE_REFERENCE, SIMULATED_REFERENCES
from reports.sections.base import Experiment, Report, Section
from reports.stats.estimates import MIN_SUBJECTS

SUBJECT_WORDS = {PHANTOM_LAYOUT: "seeded anatomical phantoms", PIGLET_LAYOUT: "blocks of slices from one piglet"}


def still_image_experiment(report: Report) -> Experiment:
    """The experiment with the protocol's main scanner, window and crop."""
    protocol = report.record.protocol
    crop = None if protocol.scoring.crop == "none" else protocol.scoring.crop
    return Experiment(data_note(report.results), protocol.scanner, protocol.scoring.window, crop)


def main_experiment(report: Report, sections: Sequence[Section]) -> Experiment:
    """The experiment of the first section that gives one, or else that on still images."""
    for section in sections:
        experiment = section.experiment(report)
        if experiment is not None:
            return experiment
    return still_image_experiment(report)


def limits(record: RunRecord, sections: Sequence[Section]) -> str:
    """What the simulation leaves out."""
    water = f"{record.protocol.scanner.water_per_mm:g}/mm"
    for section in sections:
        scanner = section.own_scanner(record)
        if scanner is not None:
            water += f" ({scanner.water_per_mm:g}/mm for {section.name})"
    return (
        f"The simulated beam is monoenergetic, with water at {water}. It has no scatter, beam hardening, helical "
        "pitch or detector cross-talk."
    )


def methods_paragraph(report: Report, sections: Sequence[Section]) -> str:
    """The subjects, the scans, the training and the scoring, then what each section adds."""
    record = report.record
    experiment = main_experiment(report, sections)
    doses = _dose_words(_tested_doses(report.results))
    sentences = [
        f"We used lowdose-ct-suite {record.versions['lowdose-ct-suite']} with the protocol {record.protocol.name} "
        f"(fingerprint {record.fingerprint}), with {_split_words(record, experiment)}."
    ]
    if record.data.reference in SIMULATED_REFERENCES:
        sentences.append(_simulation_sentence(experiment.scanner, doses))
        sentences.append(limits(record, sections))
    else:
        sentences += _real_scan_sentences(record.data, doses)
    sentences += _training_sentences(report.results)
    sentences += _scoring_sentences(record.data, experiment)
    for section in sections:
        sentences.extend(section.methods_sentences(report))
    return " ".join(sentences)


def _tested_doses(results: Results) -> list[float]:
    doses: set[float] = set()
    for schema in (SCORES, PHYSICS, *results.record.tables):
        if "dose" in schema.key:
            doses.update(results.rows(schema).dose)
    return sorted(doses, reverse=True)


def _dose_words(doses: Iterable[float]) -> str:
    return ", ".join(map(percent, doses))


def _split_words(record: RunRecord, experiment: Experiment) -> str:
    data = record.data
    subjects = SUBJECT_WORDS.get(data.layout, "patients")
    fitted_on = f"{len(data.train)} training and {len(data.validation)} validation"
    if experiment.test_objects:
        return f"{fitted_on} {subjects}, and tested on {experiment.test_objects}"
    if record.protocol.folds > 1:
        return f"{record.protocol.folds}-fold cross-validation over {len(data.test)} {subjects}"
    return f"{fitted_on} subjects, and {len(data.test)} other {subjects} held out for testing"


def _simulation_sentence(scanner: ScannerView, doses: str) -> str:
    cutoff = f" ending at {scanner.cutoff_per_mm:g}/mm" if scanner.cutoff_per_mm else ""
    return (
        f"Circular cone-beam scans of {scanner.views} views (source to axis {scanner.source_origin_mm:g} mm, to "
        f"detector {scanner.source_detector_mm:g} mm) were simulated at {doses} of full dose with Poisson and "
        f"electronic noise, and reconstructed by FDK with a {scanner.kernel} kernel{cutoff}."
    )


def _real_scan_sentences(data: DataRecord, doses: str) -> list[str]:
    sentences = []
    if data.supplied_doses:
        sentences.append(f"Low-dose images at {_dose_words(data.supplied_doses)} were those of the data set.")
    if data.reference == SHARED_NOISE_REFERENCE:
        when = "At any other dose" if data.supplied_doses else f"At {doses} of their dose"
        sentences.append(
            f"{when}, noise made in the projection domain and shaped to each scan's own spectrum was added to the "
            "scans."
        )
    return sentences


def _training_sentences(results: Results) -> list[str]:
    scores = results.rows(SCORES)
    if "train_pixels" not in scores or scores.train_pixels.isna().all():
        return []
    fewest = scores.train_pixels.min()
    most = scores.train_pixels.max()
    millions = f"{fewest / 1e6:.3g}"
    if most > fewest:
        millions += f" to {most / 1e6:.3g}"
    seeds = int(scores["repeat"].max()) + 1
    sentences = [f"Each network was trained on {millions} million pixels, from {seeds} seed(s)."]
    if (scores.width < scores.full_width).any():
        sentences.append("Some networks were narrowed from their published widths.")
    return sentences


def _scoring_sentences(data: DataRecord, experiment: Experiment) -> list[str]:
    *others, last = (metric.name.upper() for metric in IMAGE_METRICS)
    low, high = experiment.window
    crop = f" on crops of {experiment.crop}² pixels" if experiment.crop else ""
    sentences = [
        "All tuning and model selection used the validation subjects only.",
        f"{', '.join(others)} and {last} were computed{crop} in the window [{low:g}, {high:g}] HU; the reference was "
        f"{data.reference_text}.",
    ]
    if data.reference == SHARED_NOISE_REFERENCE:
        sentences.append("A share of the removed noise, tuned for each method, was put back before scoring.")
    if data.independent_subjects and len(data.test) >= MIN_SUBJECTS:
        sentences.append(
            "Scores were averaged within subjects, and methods were compared by paired t-tests with Holm's correction."
        )
    return sentences
