import pytest

from ctsim import Scanner
from ctsim.phantoms import make_phantom
from ctsim.simulation import simulate_doses
from denoisers import Example


@pytest.fixture(scope="session")
def examples():
    """Three small abdomens at 10% dose: to train on, to validate on and to test on."""
    found = []
    for seed in range(3):
        reference, (low,) = simulate_doses(
            make_phantom("abdomen", seed, size=384, slices=2).scan,
            [0.1],
            scanner=Scanner(views=360, cutoff_per_mm=0.5),
            grid=(256, 256),
        )
        crop = (..., slice(64, 192), slice(64, 192))
        found.append(
            Example(
                low_dose=low.frames[crop],
                reference=reference.frames[crop],
                spacing_mm=low.spacing_mm,
                slices=(0, 1),
                subject=str(seed),
                dose=0.1,
            )
        )
    return found
