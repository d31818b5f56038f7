import re

import pytest

from benchmarks.methods.config import configure
from benchmarks.protocol_files import load_protocol
from denoisers.loading.specs import parse_spec
from tests.benchmarks.runs import written


@pytest.mark.slow
def test_the_search_prints_a_table_that_a_protocol_takes(cli, tiny, cache, tmp_path):
    printed = cli("benchmarks.search", "--protocol", tiny, "--methods", "redcnn", "--cache", cache).stdout
    attempts = re.findall(r"# ([\d.]+) dB: (.*)", printed)
    assert len({changes for _, changes in attempts}) == 5
    best_psnr = max(float(psnr) for psnr, _ in attempts)
    chosen = printed.strip().splitlines()[-1].removeprefix('"redcnn" = ')
    assert (f"{best_psnr:.2f}", chosen) in attempts
    recipe = configure(load_protocol(written(tmp_path, printed)), parse_spec("redcnn")).recipe
    assert f"weighted = {str(recipe['weighted']).lower()}" in chosen


def test_any_stated_recipe_overrides_the_searched_one(tmp_path):
    text = "[training]\nrecipe.rate = 0.5\nsearched.redcnn = { rate = 0.1, patch = 48 }"
    recipe = configure(load_protocol(written(tmp_path, text)), parse_spec("redcnn")).recipe
    assert (recipe["rate"], recipe["patch"]) == (0.5, 48)
