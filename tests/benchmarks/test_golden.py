"""Every built-in method keeps its score on the tiny protocol.

These values are a record, not a truth: each method's own tests check it against one. They catch a change to the
data's way, the tuning or the training that was not meant to move a score. After one that was, record them again.
"""

from pathlib import Path

import pytest

import benchmarks
from denoisers.registry import BUILT_IN

PROTOCOL = Path(__file__).with_name("every_method.toml")
# Mean PSNR at 10% dose, in dB.
ON_STILL_IMAGES = {
    "ldct": 26.858,
    "gaussian": 27.677,
    "bm3d": 29.752,
    "bm3d-fast": 29.816,
    "dfr": 29.868,
    "redcnn": 28.866,
    "edcnn": 29.763,
    "ctformer": 28.483,
    "qae": 28.454,
    "cncl": 27.180,
    "ed-ducnn": 28.663,
    "ncs-unet": 27.417,
    "dfcnn": 26.963,
    "noise-aware": 29.268,
    "pwls": 29.57,
}
ON_SERIES = {"tips": 27.529, "hypr": 25.369, "low-rank": 21.821}
TOLERANCE_DB = 0.05  # for other processors' rounding


@pytest.mark.slow
@pytest.mark.parametrize("method", BUILT_IN)
def test_a_methods_golden_score(method, cache):
    if method == "bm3d":
        pytest.importorskip("bm3d")
    study = "perfusion" if method in ON_SERIES else "images"
    scores = benchmarks.evaluate(method, 0.1, protocol=PROTOCOL, study=study, device="cpu", cache=cache)
    golden = (ON_STILL_IMAGES | ON_SERIES)[method]
    assert scores.query("method == @method").psnr.mean() == pytest.approx(golden, abs=TOLERANCE_DB)
