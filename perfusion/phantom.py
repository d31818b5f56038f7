"""A head phantom with contrast flowing through it, and a stroke."""

from dataclasses import dataclass

import cv2
import numpy as np
import scipy.signal

from ctsim.geometry import centres
from ctsim.phantoms import Tissue, make_phantom
from ctsim.scan import Scan
from perfusion.deconvolution import KAPPA, RHO

FINE_S, SPAN_S = 0.05, 180.0  # curves are convolved on this grid, then sampled
HEALTHY = {Tissue.GREY: (58.0, 4.0), Tissue.WHITE: (25.0, 4.8)}  # CBF and MTT
MTT_KNOTS_S, DELAY_KNOTS_S = np.geomspace(2, 20, 48), np.arange(0, 14, 0.1)


@dataclass(frozen=True, eq=False)
class StrokePhantom:
    """Anatomy and perfusion on a fine grid. The residue function is exponential, so the true Tmax is the delay."""

    anatomy: Scan
    labels: np.ndarray
    cbf: np.ndarray
    mtt_s: np.ndarray
    delay_s: np.ndarray
    core: np.ndarray
    artery_hu: np.ndarray  # enhancement every FINE_S
    vein_hu: np.ndarray

    def aif(self, times_s: np.ndarray) -> np.ndarray:
        """The true arterial enhancement."""
        return _sample(self.artery_hu, times_s)

    def series(self, times_s: np.ndarray) -> Scan:
        """The object at each of the times."""
        times = np.asarray(times_s, float)
        fine = np.arange(len(self.artery_hu)) * FINE_S
        table = np.stack(
            [
                _sample(_convolve(self.artery_hu, np.exp(-fine / mtt)), times[:, None] - DELAY_KNOTS_S)
                for mtt in MTT_KNOTS_S
            ],
            1,
        )
        flowing = self.cbf > 0
        across = np.interp(self.mtt_s[flowing], MTT_KNOTS_S, np.arange(len(MTT_KNOTS_S)) * (1 - 1e-9))
        row, column = (
            across.astype(int),
            np.rint(self.delay_s[flowing] / 0.1).astype(int).clip(0, len(DELAY_KNOTS_S) - 1),
        )
        flow, share = self.cbf[flowing] * RHO / KAPPA / 6000, across - row
        hu = np.repeat(self.anatomy.hu[None], len(times), axis=0)
        arteries, veins = self.labels == Tissue.ARTERY, self.labels == Tissue.VEIN
        for frame, curves, artery, vein in zip(hu, table, self.aif(times), _sample(self.vein_hu, times), strict=True):
            frame[flowing] += flow * (curves[row, column] * (1 - share) + curves[row + 1, column] * share)
            frame[arteries] += artery
            frame[veins] += vein
        return Scan(hu, self.anatomy.spacing_mm, times)

    def truth(self, size: int) -> dict[str, np.ndarray]:
        """``cbf``, ``cbv``, ``mtt``, ``tmax``, ``core``, ``hypoperfusion`` and pure ``tissue`` on a ``size``² grid."""

        def mean(values: np.ndarray) -> np.ndarray:
            return np.stack(
                [cv2.resize(plane.astype(np.float32), (size, size), interpolation=cv2.INTER_AREA) for plane in values]
            )

        cbf, cbv, tissue = mean(self.cbf), mean(self.cbf * self.mtt_s / 60), mean(self.cbf > 0)
        tmax = mean(self.delay_s * (self.cbf > 0)) / np.maximum(tissue, 1e-6)
        maps = {"cbf": cbf, "cbv": cbv, "mtt": 60 * cbv / np.maximum(cbf, 1e-6), "tmax": tmax}
        return maps | {"core": mean(self.core) > 0.5 * tissue, "hypoperfusion": tmax > 6, "tissue": tissue > 0.75}


def _sample(curve: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    return np.interp(times_s, np.arange(len(curve)) * FINE_S, curve, left=0)


def _convolve(curve: np.ndarray, response: np.ndarray) -> np.ndarray:
    """The convolution integral, by the trapezoid rule."""
    return (scipy.signal.fftconvolve(curve, response)[: len(curve)] - curve * response[0] / 2) * FINE_S


def _bolus(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A gamma variate with recirculation, and the same after its passage through the brain."""
    time = np.arange(0, SPAN_S, FINE_S)

    def gamma(start: float, power: float, width: float) -> np.ndarray:
        since = np.maximum(time - start, 0)
        shape = since**power * np.exp(-since / width)
        return shape / shape.sum() / FINE_S

    first_pass = gamma(rng.uniform(9, 12), 3, rng.uniform(1.5, 2.0))
    artery = first_pass + rng.uniform(0.2, 0.35) * _convolve(first_pass, gamma(8, 1, 5))
    artery *= rng.uniform(320, 460) / artery.max()
    return artery, _convolve(artery, gamma(rng.uniform(2, 3), 1, 1.6))


def make_stroke_phantom(
    seed: int, *, size: int = 384, slices: int = 1, thickness_mm: float = 5.0, stroke: bool = True
) -> StrokePhantom:
    """A head whose middle cerebral territory on one side holds a core inside a delayed penumbra."""
    head = make_phantom("head", seed, size=size, slices=slices, thickness_mm=thickness_mm, lesions=False)
    rng = np.random.default_rng([seed, 1])
    artery, vein = _bolus(rng)

    def field(knots: int) -> np.ndarray:
        return cv2.resize(rng.standard_normal((knots, knots)), (size, size), interpolation=cv2.INTER_CUBIC)

    cbf, mtt = np.zeros(head.labels.shape), np.full(head.labels.shape, 4.0)
    for tissue, (flow, transit) in HEALTHY.items():
        cbf[head.labels == tissue], mtt[head.labels == tissue] = flow, transit
    cbf *= rng.uniform(0.88, 1.12) * np.exp(0.07 * field(16))
    mtt *= np.exp(0.05 * field(12))
    delay = np.clip(0.5 + 0.5 * (head.labels == Tissue.WHITE) + 0.2 * field(8), 0, None)

    z, y, x = np.ix_(*map(centres, head.labels.shape, head.scan.spacing_mm))
    side, middle, radii = rng.choice((-1, 1)), rng.uniform((-18, 42), (18, 52)), rng.uniform((32, 26), (52, 34))
    radius = np.sqrt(
        (z / 45) ** 2 + ((y - middle[0]) / radii[0]) ** 2 + ((side * x - middle[1]) / radii[1]) ** 2
    ) + 0.06 * field(14)
    penumbra, core = (stroke * np.clip(0.5 + (edge - radius) / 0.12, 0, 1) for edge in (1, rng.uniform(0.4, 0.65)))
    reduced = rng.uniform(0.45, 0.55)
    cbf *= 1 + penumbra * (reduced - 1) + core * (rng.uniform(0.06, 0.11) - reduced)
    mtt *= 1 + penumbra * rng.uniform(0.9, 1.3)
    delay += penumbra * rng.uniform(6.5, 8) + core
    return StrokePhantom(head.scan, head.labels, cbf, mtt, delay, (core > 0.5) & (cbf > 0), artery, vein)
