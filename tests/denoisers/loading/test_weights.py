import argparse

import numpy as np
import pytest
import torch

from benchmarks.methods.conformance import _effect
from ctsim import InputError
from denoisers import Context, Method, save_weights

CONTEXT = Context(spacing_mm=(3, 1, 1))


def test_weights_load_whole_or_not_at_all(tmp_path):
    def make():
        return torch.nn.Sequential(torch.nn.Conv2d(1, 1, 3, padding=1))

    network, image = make(), np.ones((8, 8), np.float32)
    state = network.state_dict()
    save_weights(network, tmp_path / "a.safetensors", trained_on=["x"], train_pixels=5)
    torch.save(state, tmp_path / "b.pt")
    torch.save(torch.nn.DataParallel(network).state_dict(), tmp_path / "c.pth")
    torch.save({"epoch": 3, "state_dict": state}, tmp_path / "d.ckpt")
    other = {name: value + 1 for name, value in state.items()}
    lightning = {f"net.{name}": value for name, value in state.items()} | {"loss.window": torch.ones(3)}
    torch.save({"state_dict": lightning, "hyper_parameters": argparse.Namespace(rate=1)}, tmp_path / "e.ckpt")
    torch.save({"params": other, "params_ema": state}, tmp_path / "f.pth")  # as BasicSR does
    torch.save(
        {"generator": state, "optimiser": torch.optim.Adam(network.parameters()).state_dict()}, tmp_path / "g.pt"
    )
    with torch.no_grad():
        expected = 200 * network(torch.from_numpy(image / 200)[None, None])[0, 0].numpy()
    for path in tmp_path.iterdir():
        method = Method(make, weights=str(path))
        assert not method.learns
        np.testing.assert_array_equal(method.denoise(image, CONTEXT), expected)
    assert Method(make, weights=str(tmp_path / "a.safetensors")).info().trained_on == ("x",)
    for content, message in (
        ({"0.weight": state["0.weight"]}, "0.bias is missing"),
        (state | {"0.bias": torch.zeros(2)}, "not .1,"),
        ({"conv.weight": state["0.weight"]}, "The file has conv.weight, and the network 0.weight, 0.bias"),
        ({"teacher": state, "student": other}, "several sets .* 'teacher.' and 'student.'"),
        (network, "not a file of weights"),
    ):
        torch.save(content, tmp_path / "bad.pt")
        with pytest.raises(InputError, match=f"bad.pt: .*{message}"):
            Method(make, weights=str(tmp_path / "bad.pt"))


def test_a_module_on_another_scale_is_converted_both_ways():
    class Square(torch.nn.Module):
        def forward(self, x):
            return x * x

    class Declared(Square):
        hu_range = (-1024, 3072)

    image = np.full((4, 4), 1024, np.float32)  # which is a half on that scale, whose square is 0 HU
    for method in (Method(Declared), Method(Declared()), Method(Square, {"hu_range": [-1024, 3072]})):
        np.testing.assert_allclose(method.denoise(image, CONTEXT), 0, atol=1e-3)
    with pytest.raises(InputError, match="hu_range is the HU"):
        Method(Square, {"hu_range": [5]})


@pytest.mark.parametrize("hu_range", [None, (-1024, 3072)])
def test_weights_for_another_scale_fail_until_it_is_stated(hu_range):
    class Shrink(torch.nn.Module):
        """Removes fine detail of up to 80 HU, on the scale (HU + 1024) / 4096."""

        def __init__(self):
            super().__init__()
            self.limit = torch.nn.Parameter(torch.tensor(80 / 4096))
            self.hu_range = hu_range

        def forward(self, x):
            detail = x - torch.nn.functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False)
            return x - detail * torch.exp(-((detail / self.limit) ** 2))

    image = np.random.default_rng(0).normal(40, 20, (96, 96)).astype(np.float32)
    check = _effect(Method(Shrink().eval()).denoise(image, CONTEXT), image)
    assert check.passed == bool(hu_range)
    assert ("hu_range" in check.detail) != check.passed
