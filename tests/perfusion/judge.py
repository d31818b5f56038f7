"""The figures in docs/perfusion.md: ``python -m tests.perfusion.judge SHARED_FOLDER``.

No constant was chosen on these seeds. None but the intervals' allowances was chosen on these residue shapes.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.protocol_files import load_protocol
from ctsim import InputError, Scanner
from ctsim.simulation import simulate_doses
from perfusion import Settings, analyse, make_pattern_phantom
from perfusion.lesions import is_mismatch
from perfusion.metrics import compare
from perfusion.patterns import PATTERNS
from perfusion.phantom import perfuse
from tests.perfusion.real_head import real_head, with_white_noise

TIMES = np.arange(30) * 2.0
SCANNER = Scanner(**load_protocol("quick").perfusion.scanner)
RESIDUES = ("fermi", "log-normal", "biexponential")
FIRST_SEED = 5000
# The share of a volume by which it may be out; 5 mL is always allowed.
TOLERANCES = {"full dose": 0.1, "200 HU bolus": 0.15, "10% dose": 0.2}


def scanned_pattern(pattern, seed, doses=(1, 0.1), **options):
    phantom = make_pattern_phantom(pattern, seed, size=256, **options)
    _, scans = simulate_doses(phantom.series(TIMES), doses, seed, scanner=SCANNER, grid=(128, 128))
    return phantom, scans


def cases(shared):
    """Each series, with its head, its condition, its pattern and its phantom."""
    anatomy, labels = real_head(shared)
    for seed, (_, pattern) in enumerate(itertools.product(range(2), PATTERNS), FIRST_SEED):
        options = {"residue": RESIDUES[seed % 3], "dispersion": 0.1 * (seed >= FIRST_SEED + len(PATTERNS))}
        phantom, (full, tenth) = scanned_pattern(pattern, seed, **options)
        yield "phantom", "full dose", pattern, phantom, full
        yield "phantom", "10% dose", pattern, phantom, tenth
        phantom, (weak,) = scanned_pattern(pattern, seed, [1], peak_hu=200, **options)
        yield "phantom", "200 HU bolus", pattern, phantom, weak
        for condition, peak_hu, noise_hu in (
            ("full dose", None, 11),
            ("10% dose", None, 35),
            ("200 HU bolus", 200, 11),
        ):
            phantom = perfuse(anatomy, labels, pattern, seed, peak_hu=peak_hu, **options)
            yield "real", condition, pattern, phantom, with_white_noise(phantom.series(TIMES), noise_hu, seed)


def judge(phantom, scan, method, tolerance):
    analysis = analyse(scan, Settings(method=method, motion=False))
    lesions = analysis.lesions
    truth = phantom.truth(scan.hu.shape[-1])
    scores = compare(analysis, truth)
    is_healthy = analysis.landmarks.tissue & truth["tissue"] & ~truth["hypoperfusion"]
    row = {name: scores[name] for name in ("cbf_mape", "cbv_mape", "mtt_mape")}
    row["healthy_cbf"] = analysis.maps.cbf[is_healthy].mean() / truth["cbf"][is_healthy].mean()
    voxel_ml = np.prod(phantom.anatomy.spacing_mm) / 1000
    true_ml = {name: getattr(phantom, name).sum() * voxel_ml for name in ("core", "hypoperfusion")}
    if true_ml["core"] == 0:
        return row | {"false_ml": lesions.hypoperfusion_ml}
    if true_ml["core"] > 10:
        row["core_dice"] = scores["core_dice"]
    for name, expected_ml in true_ml.items():
        error_ml = getattr(lesions, f"{name}_ml") - expected_ml
        row[f"{name}_error_ml"] = error_ml
        row[f"{name}_within"] = float(abs(error_ml) <= max(5, tolerance * expected_ml))
        if interval := getattr(lesions, f"{name}_interval_ml"):
            row[f"{name}_covered"] = float(interval[0] <= expected_ml <= interval[1])
    expected = is_mismatch(true_ml["core"], true_ml["hypoperfusion"])
    row["decision_right"] = float(lesions.mismatch == expected)
    if lesions.verdict:
        row["uncertain"] = float(lesions.verdict == "uncertain")
        row["verdict_wrong"] = float(lesions.verdict == ("no mismatch" if expected else "mismatch"))
    return row


def main(shared):
    rows = []
    for head, condition, pattern, phantom, scan in cases(shared):
        for method in ("bayes", "csvd"):
            key = {"head": head, "condition": condition, "method": method, "pattern": pattern}
            try:
                rows.append(key | judge(phantom, scan, method, TOLERANCES[condition]))
            except InputError as error:
                print(key, "was refused:", error)
    groups = pd.DataFrame(rows).groupby(["head", "condition", "method"], sort=False)
    print(pd.DataFrame(rows).round(2).to_csv(index=False))
    print(groups.mean(numeric_only=True).assign(false_ml=groups.false_ml.max()).round(2).T.to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
