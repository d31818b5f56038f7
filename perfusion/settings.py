"""The choices of an analysis, their defaults, and the maps' names. ``--help`` uses this, so it imports no NumPy."""

from dataclasses import dataclass

from ctsim.support.errors import InputError, unknown

MAP_NAMES = ("cbf", "cbv", "mtt", "tmax", "ttp")
THRESHOLDS = {"ssvd": 0.2, "csvd": 0.1, "osvd": 0.035}  # each SVD method, with its default threshold
BAYES = "bayes"
USUAL_SVD = "csvd"
METHODS = (BAYES, *THRESHOLDS)
TMAX_S = 6.0  # tissue that fills later than this is hypoperfused
CORE_SHARE = 0.3  # of normal tissue's flow, under which tissue is core
REPORTED_TMAX_S = (4, 6, 8, 10)


def check_method(method: str, threshold: float | None) -> None:
    """Refuse a name that is no deconvolution method, or a threshold that does not suit it."""
    if method not in METHODS:
        raise unknown("deconvolution method", method, METHODS)
    if threshold is None:
        return
    if method == BAYES:
        raise InputError(f"a threshold is for the SVD methods ({', '.join(THRESHOLDS)}); {BAYES} has none")
    if not 0 < threshold < 1:
        raise InputError(f"threshold must lie between 0 and 1, not {threshold}")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How maps are made.

    Attributes:
        method: ``"bayes"``, ``"ssvd"``, ``"csvd"`` or ``"osvd"``, as :func:`perfusion.deconvolve` describes them.
        threshold: An SVD's threshold. None means its usual one, which ``"ssvd"`` and ``"csvd"`` raise in noise.
        smoothing_mm: For an SVD, the full width at half maximum of the in-plane Gaussian that smooths the curves.
        lesion_smoothing_mm: The same for the maps that lesions are found in, which are smoothed across slices too.
        tmax_s: The Tmax over which tissue is hypoperfused.
        core_share: The share of normal tissue's flow under which it is core.
        cluster_ml: The smallest volume that counts as a lesion.
        motion: Whether to correct head motion.

    >>> Settings(method="osvd").smoothing_mm
    5.0
    """

    method: str = BAYES
    threshold: float | None = None
    smoothing_mm: float = 5.0
    lesion_smoothing_mm: float = 9.0
    tmax_s: float = TMAX_S
    core_share: float = CORE_SHARE
    cluster_ml: float = 1.0
    motion: bool = True

    def __post_init__(self) -> None:
        check_method(self.method, self.threshold)
        if not 0 < self.core_share < 1:
            raise InputError(f"core_share must lie between 0 and 1, as 0.3 does, not {self.core_share}")
        for name in ("smoothing_mm", "lesion_smoothing_mm", "tmax_s", "cluster_ml"):
            value = getattr(self, name)
            if not 0 <= value <= 50:
                raise InputError(f"{name} must be from 0 to 50, not {value}")
