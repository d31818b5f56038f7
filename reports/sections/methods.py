"""The methods paragraph: a description of the experiment, for a paper. It says only what the results record."""

from collections.abc import Iterable, Sequence

from reports.results.entries import data_note, main_rows, percent
from reports.results.format import Results
from reports.results.record import DataRecord, RunRecord, ScannerView, SplitRecord
from reports.results.schema import IMAGE_METRICS, PHYSICS, SCORES
from reports.results.vocabulary import (
    PHANTOM_LAYOUT,
    PIGLET_LAYOUT,
    SHARED_NOISE_REFERENCE,
    SIMULATED_REFERENCES,
    T_TEST,
    TEST_WORDS,
    TUNED_KEEP,
    VALIDATION_SPLIT,
)
from reports.sections.base import Experiment, Report, Section
from reports.sections.common import in_words
from reports.sections.fitting import fitting_sentences
from reports.stats.estimates import MIN_SUBJECTS

SUBJECT_WORDS = {
    PHANTOM_LAYOUT: "seeded anatomical phantoms",
    PIGLET_LAYOUT: "blocks of slices from the Piglet data set",
    "mayo": "patients of the AAPM-Mayo 2016 data set",
    "tcia": "patients of TCIA's LDCT-and-Projection-data",
}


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
        f"(fingerprint {record.fingerprint})."
    ]
    sentences += _subject_sentences(record, experiment)
    if record.data.reference in SIMULATED_REFERENCES:
        sentences.append(_simulation_sentence(experiment.scanner, doses))
        sentences.append(limits(record, sections))
    else:
        sentences += _real_scan_sentences(record.data, doses)
    sentences += fitting_sentences(report)
    sentences += _scoring_sentences(report, experiment)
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


def _subject_sentences(record: RunRecord, experiment: Experiment) -> list[str]:
    data = record.data
    tested = SUBJECT_WORDS.get(data.layout, "patients")
    learned = SUBJECT_WORDS.get(data.training_layout, "patients")
    if record.protocol.folds > 1:
        return [f"Methods were scored by {record.protocol.folds}-fold cross-validation over {len(data.test)} {tested}."]
    sentences = []
    for what, split in (("still images", data.stills), ("time series", data.series)):
        if split:
            sentences.append(f"For {what}, {_split_words(split, learned, tested, data.split == VALIDATION_SPLIT)}.")
    if not sentences and not experiment.test_objects:  # results that kept no counts for each kind
        sentences.append(f"Methods were scored on {tested}.")
    if experiment.test_objects:
        sentences.append(f"Methods were tested on {experiment.test_objects}.")
    return sentences


def _split_words(split: SplitRecord, learned: str, tested: str, is_on_validation: bool) -> str:
    roles = [f"{split.train} training"] if split.train else []
    roles += [f"{split.validation} validation"] if split.validation else []
    clauses = [f"methods were fitted on {in_words(roles)} subjects ({learned})"] if roles else []
    if split.test and is_on_validation:
        clauses.append(f"the {split.test} validation subjects were scored, and no test subject")
    elif split.test:
        clauses.append(f"{split.test} held-out subjects ({tested}) were scored")
    return ", and ".join(clauses)


def _simulation_sentence(scanner: ScannerView, doses: str) -> str:
    cutoff = f" ending at {scanner.cutoff_per_mm:g}/mm" if scanner.cutoff_per_mm else ""
    return (
        f"Circular cone-beam scans of {scanner.views} views (source to axis {scanner.source_origin_mm:g} mm, to "
        f"detector {scanner.source_detector_mm:g} mm) were simulated at {doses} of full dose with Poisson and "
        f"electronic noise, and reconstructed by FDK with a {scanner.kernel} kernel{cutoff}."
    )


def _real_scan_sentences(data: DataRecord, doses: str) -> list[str]:
    sentences = []
    if data.kernel or data.thickness_mm:
        chosen = [f"{data.thickness_mm:g} mm slices"] if data.thickness_mm else []
        chosen += [f"the kernel {data.kernel}"] if data.kernel else []
        sentences.append(f"The reconstructions with {in_words(chosen)} were used.")
    if data.supplied_doses:
        sentences.append(f"Low-dose images at {_dose_words(data.supplied_doses)} were those of the data set.")
    if data.reference == SHARED_NOISE_REFERENCE:
        when = "At any other dose" if data.supplied_doses else f"At {doses} of their dose"
        sentences.append(
            f"{when}, noise made in the projection domain and shaped to each scan's own spectrum was added to the "
            "scans."
        )
    return sentences


def _scoring_sentences(report: Report, experiment: Experiment) -> list[str]:
    record = report.record
    data = record.data
    scores = main_rows(report.results.rows(SCORES))
    if scores.empty:
        return []
    names = [metric.name.upper() for metric in IMAGE_METRICS]
    low, high = experiment.window
    crop = f" on crops of {experiment.crop}² pixels" if experiment.crop else ""
    sentences = [
        f"{in_words(names)} were computed{crop} in the window [{low:g}, {high:g}] HU; the reference was "
        f"{data.reference_text}."
    ]
    if scores.keep.any():
        sentences.append(_keep_sentence(record, set(scores.keep[scores.keep > 0]), set(scores.dose)))
    if data.independent_subjects and scores.groupby("study").subject.nunique().max() >= MIN_SUBJECTS:
        sentences.append(
            f"Scores were averaged within subjects, and methods were compared by {TEST_WORDS[record.test or T_TEST]}s "
            "with Holm's correction."
        )
    return sentences


def _keep_sentence(record: RunRecord, shares: set[float], doses: set[float]) -> str:
    stated = record.protocol.scoring.keep
    if stated not in (None, TUNED_KEEP):
        how = f"fixed at {stated:g}"
    elif record.data.training_layout == PHANTOM_LAYOUT or shares <= doses:
        how = "equal to the fraction of the dose"
    else:
        how = "tuned for each method on the validation subjects"
    return f"A share of the removed noise, {how}, was put back before scoring."
