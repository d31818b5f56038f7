"""The measures beyond the five of image quality, and all that a run can be ranked by. This module imports quickly."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ctsim.support.errors import unknown
from reports.results.schema import DETECTION, IMAGE_METRICS, PERFUSION, PSNR, SCORES, SSIM, VIF, MetricInfo, TableSchema
from reports.results.vocabulary import BAYES_PREFIX, CONVENTIONS

RMSE = MetricInfo("rmse", "RMSE, HU", higher_is_better=False, digits=1)
REGIONS = ("detail", "uniform")  # which begin the names of their columns

CBF_MAPE = MetricInfo("cbf_mape", "CBF MAPE, %", higher_is_better=False, digits=1)
CBV_MAPE = MetricInfo("cbv_mape", "CBV MAPE, %", higher_is_better=False, digits=1)
MAP_ERRORS = (
    MetricInfo("cbf_rmse", "CBF RMSE", higher_is_better=False, digits=2),
    MetricInfo("cbv_rmse", "CBV RMSE", higher_is_better=False, digits=3),
    MetricInfo("mtt_rmse", "MTT RMSE", higher_is_better=False, digits=2),
    MetricInfo("tmax_rmse", "TMAX RMSE", higher_is_better=False, digits=2),
    CBF_MAPE,
    CBV_MAPE,
    MetricInfo("mtt_mape", "MTT MAPE, %", higher_is_better=False, digits=1),
    MetricInfo("cbf_r", "CBF r", higher_is_better=True, digits=3),
    MetricInfo("cbv_r", "CBV r", higher_is_better=True, digits=3),
)
PEAK_LOSS = MetricInfo("arterial_peak_loss", "Arterial peak lost, %", higher_is_better=None, digits=1)
CORE_DICE = MetricInfo("core_dice", "Core Dice", higher_is_better=True, digits=2)
LESION_ERRORS = (
    CORE_DICE,
    MetricInfo("core_error_ml", "Core error, mL", higher_is_better=None, digits=1),
    MetricInfo("hypoperfusion_dice", "Hypoperfusion Dice", higher_is_better=True, digits=2),
    MetricInfo("hypoperfusion_error_ml", "Hypoperfusion error, mL", higher_is_better=None, digits=1),
)
SAME_DECISION = MetricInfo("same_decision", "Same decision", higher_is_better=True, digits=2)

DETECTABILITY = MetricInfo("detectability", "d′ over ldct's", higher_is_better=True, digits=2)
CHO = MetricInfo("cho", "CHO d′", higher_is_better=True, digits=2)
OBSERVER_SCORES = (
    CHO,
    MetricInfo("npwe", "NPWE d′", higher_is_better=True, digits=2),
    MetricInfo("human_quiet", "Human-like d′, little noise", higher_is_better=True, digits=2),
    MetricInfo("human_noisy", "Human-like d′, much noise", higher_is_better=True, digits=2),
    MetricInfo("auc", "AUC", higher_is_better=True, digits=3),
    MetricInfo("lroc", "Search, LROC area", higher_is_better=True, digits=3),
)


def prefixed(prefix: str, metrics: Iterable[MetricInfo]) -> list[MetricInfo]:
    """The same metrics in the columns ``PREFIX_NAME``."""
    return [replace(metric, name=f"{prefix}_{metric.name}") for metric in metrics]


@dataclass(frozen=True)
class Criterion:
    """A column to rank by, and the CSV file that holds it."""

    metric: MetricInfo
    schema: TableSchema


def find_criterion(column: str, added: Sequence[MetricInfo] = (), needs_direction: bool = True) -> Criterion:
    """The criterion that ``--rank-by`` names. ``added`` are the user's own metrics."""
    in_scores = [*IMAGE_METRICS, RMSE, *added]
    for prefix in ("lung", *REGIONS, *CONVENTIONS):
        in_scores += _marked(prefix, (PSNR, SSIM))
    for convention in CONVENTIONS:
        in_scores += _marked(convention, (RMSE, VIF))
    through_svd = (*MAP_ERRORS, *LESION_ERRORS)
    by_schema = {
        SCORES: in_scores,
        DETECTION: [DETECTABILITY, *OBSERVER_SCORES],
        PERFUSION: [*through_svd, *_marked(BAYES_PREFIX, through_svd)],
    }
    known = {
        metric.name: Criterion(metric, schema)
        for schema, metrics in by_schema.items()
        for metric in metrics
        if metric.higher_is_better is not None or not needs_direction
    }
    if column not in known:
        raise unknown("column to rank by" if needs_direction else "column", column, known)
    return known[column]


def _marked(prefix: str, metrics: Iterable[MetricInfo]) -> list[MetricInfo]:
    return [replace(metric, title=f"{prefix} {metric.title}") for metric in prefixed(prefix, metrics)]
