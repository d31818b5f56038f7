import numpy as np
import pytest

import denoisers
from ctsim import Scan
from denoisers.loading import pretrained


@pytest.mark.slow
def test_noise_aware_trains_itself_once(examples, monkeypatch, tmp_path):
    scanned = []
    scan_phantom = pretrained._scan_phantom

    def scan_only_the_first(number, device):
        scanned.append(number)
        return scan_phantom(0, device) if number == 0 else [examples[number]]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(pretrained, "PIXELS", 200_000)
    monkeypatch.setattr(pretrained, "SUBJECTS", 3)
    monkeypatch.setattr(pretrained, "_scan_phantom", scan_only_the_first)
    low, clean = next(examples[2].pairs())
    first = denoisers.apply(denoisers.load_method("noise-aware"), Scan(low, (3, 1, 1))).hu
    second = denoisers.apply(denoisers.load_method("noise-aware"), Scan(low, (3, 1, 1))).hu
    assert scanned == [0, 1, 2]
    np.testing.assert_array_equal(first, second)
    assert np.std(first - clean) < 0.9 * np.std(low - clean)
