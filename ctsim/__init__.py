"""Scans in and out, phantoms, cone-beam projection, dose and FDK.

Images are float32 HU, ``(z, y, x)`` or ``(t, z, y, x)``. Lengths are mm, attenuation 1/mm, and dose a fraction of
full dose. Names load on first use, so importing the package is quick.
"""

from typing import TYPE_CHECKING

from ctsim.lazy import exports

if TYPE_CHECKING:
    from ctsim.dose_reduction import reduce_dose as reduce_dose
    from ctsim.errors import InputError as InputError
    from ctsim.filters import Kernel as Kernel
    from ctsim.geometry import ConeBeam as ConeBeam
    from ctsim.io import load as load
    from ctsim.io import save as save
    from ctsim.noise_model import NoiseModel as NoiseModel
    from ctsim.noise_model import estimate_noise as estimate_noise
    from ctsim.operators import fdk as fdk
    from ctsim.operators import project as project
    from ctsim.scan import Scan as Scan
    from ctsim.scanner import Scanner as Scanner
    from ctsim.simulation import Pair as Pair
    from ctsim.simulation import simulate as simulate

__all__, __getattr__ = exports(
    __name__,
    dose_reduction=["reduce_dose"],
    errors=["InputError"],
    filters=["Kernel"],
    geometry=["ConeBeam"],
    io=["load", "save"],
    noise_model=["NoiseModel", "estimate_noise"],
    operators=["fdk", "project"],
    scan=["Scan"],
    scanner=["Scanner"],
    simulation=["Pair", "simulate"],
)
