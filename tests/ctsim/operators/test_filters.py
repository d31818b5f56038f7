from dataclasses import replace

import numpy as np
import pytest

from ctsim import ConeBeam, InputError
from ctsim.operators.filters import Kernel
from ctsim.operators.redundancy import parker_weights

BEAM = ConeBeam(
    source_origin_mm=300, source_detector_mm=500, views=90, detector_shape=(48, 100), detector_pixel_mm=(1.9, 1.7)
)


def test_parker_weights_count_each_line_once():
    beam = replace(BEAM, arc_deg=230, views=2300)
    np.testing.assert_allclose(parker_weights(beam).sum(axis=0) * 230 / 2300, 180, rtol=1e-3)
    with pytest.raises(InputError, match="180° plus the fan"):
        parker_weights(replace(BEAM, arc_deg=185))


@pytest.mark.parametrize(
    ("name", "at_half", "at_cutoff"),
    [("ramp", 1, 1), ("shepp-logan", 0.9003, 0.6366), ("cosine", 0.7071, 0), ("hann", 0.5, 0)],
)
def test_kernels_have_their_textbook_gains(name, at_half, at_cutoff):
    gain = Kernel(name, cutoff_per_mm=0.6).gain(np.array([0, 0.3, 0.6, 0.61]), nyquist_per_mm=1)
    np.testing.assert_allclose(gain, [1, at_half, at_cutoff, 0], atol=1e-4)
