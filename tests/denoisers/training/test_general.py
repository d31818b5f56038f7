"""The general models: how they are made, and what the shipped ones do to real scans."""

import nibabel
import numpy as np
import pytest

import ctsim
import denoisers
from ctsim import InputError, Scan
from denoisers.loading.ready import GENERAL_FOLDER
from denoisers.loading.specs import parse_spec
from denoisers.loading.stored import restore_method
from denoisers.registry import GENERAL_MODELS
from denoisers.training import general
from tests.denoisers.real_lesions import liver_slices, measure


@pytest.mark.slow
def test_the_command_makes_models_that_denoise(examples, monkeypatch, tmp_path):
    scan_phantom = general._scan_phantom
    monkeypatch.setattr(general, "SUBJECTS", 3)
    monkeypatch.setattr(general, "VALIDATION_SUBJECTS", 2)
    monkeypatch.setattr(general, "_scan_phantom", lambda n, device: [examples[n]] if n else scan_phantom(0, device))
    general.make_general_models(tmp_path, GENERAL_MODELS, pixels=200_000)
    low, clean = next(examples[2].pairs())
    for name in GENERAL_MODELS:
        denoised = denoisers.apply(restore_method(parse_spec(name), tmp_path / name), Scan(low, (3, 1, 1))).hu
        assert np.std(denoised - clean) < 0.95 * np.std(low - clean), name
    with pytest.raises(InputError, match="exists already"):
        general.make_general_models(tmp_path, GENERAL_MODELS)


def test_the_shipped_models_are_small_and_know_only_phantoms():
    assert sum(path.stat().st_size for path in GENERAL_FOLDER.rglob("*.*")) < 5e6
    metadata = denoisers.loading.metadata.read_metadata(GENERAL_FOLDER / "noise-aware")
    assert all(subject.startswith("general-") for subject in metadata.info.trained_on)


@pytest.mark.parametrize("name", GENERAL_MODELS)
def test_a_method_applies_without_a_run_and_is_named_in_the_image(name, cli, tmp_path):
    pair = ctsim.simulate(ctsim.phantoms.make_phantom("abdomen", 0, size=384).scan, 0.1)
    ctsim.save(pair.low_dose, tmp_path / "low.nii")
    cli("denoisers", "apply", name, tmp_path / "low.nii", tmp_path / "out.nii")
    before, after = (ctsim.load(tmp_path / file).hu for file in ("low.nii", "out.nii"))
    psnrs = [denoisers.interface.window_psnr(hu, pair.reference.hu, (-160, 240)) for hu in (before, after)]
    assert psnrs[1] > psnrs[0] + 1
    description = nibabel.load(tmp_path / "out.nii").header["descrip"].item().decode()
    assert description.startswith(f"denoised by {name}, keep {0.25 if name == 'noise-aware' else 0}, general model ")


@pytest.mark.slow
def test_noise_aware_keeps_a_faint_lesion_in_real_livers(shared):
    method = denoisers.load_method("noise-aware")
    found = np.array([measure(method, case) for case in liver_slices(shared, per_patient=1)])
    gain_db, kept = found.mean(axis=0)
    assert kept >= 0.8
    assert gain_db > 3.5
