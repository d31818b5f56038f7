"""The names of the built-in methods, and of those that installed packages add."""

from importlib.metadata import entry_points

ENTRY_POINTS = "lowdose_ct_suite.denoisers"
# The module in this package, the object in it, and a line for `list`.
BUILT_IN = {
    "ldct": ("identity", "identity", "the untouched input"),
    "gaussian": ("gaussian", "Gaussian", "a tuned blur, the floor to beat"),
    "bm3d": ("bm3d_package", "BM3D", "block matching and 3-D filtering, by its authors' package (non-commercial)"),
    "bm3d-fast": ("bm3d_fast", "FastBM3D", "the same algorithm in numba"),
    "dfr": ("dfr", "DFR", "sparse coding over tissue and noise dictionaries"),
    "redcnn": ("redcnn", "REDCNN", "residual encoder-decoder network"),
    "edcnn": ("edcnn", "EDCNN", "dense network on trainable Sobel edges"),
    "ctformer": ("ctformer", "CTformer", "token-to-token transformer"),
    "qae": ("qae", "QAE", "quadratic autoencoder"),
    "cncl": ("cncl", "CNCL", "content and noise U-Nets with a discriminator"),
    "ed-ducnn": ("ed_ducnn", "EdDuCNN", "edge network and attention fusion network"),
    "ncs-unet": ("ncs_unet", "NCSUnet", "U-Nets on the two bands of an undecimated pyramid"),
    "dfcnn": ("dfcnn", "DFCNN", "image and DCT branches with a fusion network"),
    "noise-aware": ("noise_aware", "NoiseAware", "reads the noise from its input; trained on randomised noise"),
    "tips": ("tips", "TIPS", "bilateral filter on whole time curves"),
    "hypr": ("hypr", "HYPR", "each frame's coarse detail on the time average's fine detail"),
    "low-rank": ("low_rank", "LowRank", "truncated SVD of the time curves"),
}


def installed() -> dict[str, str]:
    """``name: MODULE:OBJECT`` for each method that another package registers."""
    return {point.name: point.value for point in entry_points(group=ENTRY_POINTS) if point.name not in BUILT_IN}
