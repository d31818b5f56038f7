import numpy as np
import pytest
import torch

from denoisers import Example
from denoisers.training.losses import weighted_mean
from denoisers.training.patches import Patches


def batch_of(level_hu, vessels):
    reference = np.full((1, 1, 32, 32), level_hu, np.float32)
    low = reference + np.random.default_rng(0).normal(0, 10, reference.shape).astype(np.float32)
    example = Example(low_dose=low, reference=reference, spacing_mm=(1, 1, 1), slices=(0,), subject="a", dose=0.1)
    return Patches([example], 32, augment=False, vessels=vessels).batch(np.random.default_rng(1), 16)


def test_painted_vessels_stand_clear_of_the_noise_and_leave_it_as_it_was():
    plain_low, plain_reference = batch_of(40, vessels=False)
    low, reference = batch_of(40, vessels=True)
    np.testing.assert_allclose(low - reference, plain_low - plain_reference, atol=1e-3)
    assert (reference.max(axis=(1, 2, 3)) > 40 + 5 * 10).all()


def test_air_gets_no_vessels():
    np.testing.assert_array_equal(batch_of(-1000, vessels=True)[1], -1000)


def test_the_weighted_loss_prices_a_halved_error_alike_at_every_dose():
    def loss(error_hu):
        return float(weighted_mean(torch.full((1, 1, 4, 4), error_hu / 200) ** 2, torch.zeros(1, 1, 4, 4), power=2))

    assert loss(100) - loss(50) == pytest.approx(np.log(4), abs=0.02)
    assert loss(400) - loss(200) == pytest.approx(np.log(4), abs=0.02)
