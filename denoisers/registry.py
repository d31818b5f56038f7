"""The names of the built-in methods, and of those that installed packages add.

A new built-in method is one file under ``methods`` and one line in :data:`BUILT_IN`.
"""

from dataclasses import dataclass
from importlib.metadata import entry_points

ENTRY_POINTS = "lowdose_ct_suite.denoisers"


@dataclass(frozen=True)
class BuiltIn:
    """Where a built-in method is defined, and what must be known of it without importing it."""

    module: str
    attribute: str  # the class or function in that module
    summary: str  # its line in `python -m denoisers list`
    has_ablations: bool = False
    has_general_model: bool = False  # which ships with the suite, for use without a run


# Only packages are spelt out. A module's full name in quotes counts as an import in the keys of cached jobs, and an
# edit to one method would then run every other again.
_CLASSICAL = "denoisers.methods.classical"
_NETWORKS = "denoisers.methods.networks"
_RECONSTRUCTION = "denoisers.methods.reconstruction"
_TEMPORAL = "denoisers.methods.temporal"

BUILT_IN: dict[str, BuiltIn] = {
    "ldct": BuiltIn(f"{_CLASSICAL}.identity", "identity", "the untouched input"),
    "gaussian": BuiltIn(
        f"{_CLASSICAL}.gaussian", "Gaussian", "a tuned blur, the floor to beat", has_general_model=True
    ),
    "bm3d": BuiltIn(
        f"{_CLASSICAL}.bm3d_package",
        "BM3D",
        "block matching and 3-D filtering, by its authors' package (non-commercial)",
    ),
    "bm3d-fast": BuiltIn(f"{_CLASSICAL}.bm3d_fast", "FastBM3D", "the same algorithm in numba", has_general_model=True),
    "dfr": BuiltIn(f"{_CLASSICAL}.dfr", "DFR", "sparse coding over tissue and noise dictionaries"),
    "redcnn": BuiltIn(f"{_NETWORKS}.redcnn", "REDCNN", "residual encoder-decoder network"),
    "edcnn": BuiltIn(f"{_NETWORKS}.edcnn", "EDCNN", "dense network on trainable Sobel edges"),
    "ctformer": BuiltIn(f"{_NETWORKS}.ctformer", "CTformer", "token-to-token transformer"),
    "qae": BuiltIn(f"{_NETWORKS}.qae", "QAE", "quadratic autoencoder"),
    "cncl": BuiltIn(f"{_NETWORKS}.cncl", "CNCL", "content and noise U-Nets with a discriminator"),
    "ed-ducnn": BuiltIn(f"{_NETWORKS}.ed_ducnn", "EdDuCNN", "edge network and attention fusion network"),
    "ncs-unet": BuiltIn(
        f"{_NETWORKS}.ncs_unet", "NCSUnet", "U-Nets on the two bands of an undecimated pyramid", has_ablations=True
    ),
    "dfcnn": BuiltIn(f"{_NETWORKS}.dfcnn", "DFCNN", "image and DCT branches with a fusion network", has_ablations=True),
    "noise-aware": BuiltIn(
        f"{_NETWORKS}.noise_aware",
        "NoiseAware",
        "reads the noise from its input, and keeps faint lesions",
        has_general_model=True,
    ),
    "pwls": BuiltIn(f"{_RECONSTRUCTION}.pwls", "PWLS", "iterative reconstruction from the counts, sparing edges"),
    "tips": BuiltIn(f"{_TEMPORAL}.tips", "TIPS", "bilateral filter on whole time curves"),
    "hypr": BuiltIn(f"{_TEMPORAL}.hypr", "HYPR", "each frame's coarse detail on the time average's fine detail"),
    "low-rank": BuiltIn(f"{_TEMPORAL}.low_rank", "LowRank", "truncated SVD of the time curves"),
}

GENERAL_MODELS = tuple(name for name, entry in BUILT_IN.items() if entry.has_general_model)


def installed() -> dict[str, str]:
    """``name: MODULE:OBJECT`` for each method that another package registers."""
    return {point.name: point.value for point in entry_points(group=ENTRY_POINTS) if point.name not in BUILT_IN}
