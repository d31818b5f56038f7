import importlib

import pytest

from denoisers.registry import BUILT_IN


def definition(name):
    return getattr(importlib.import_module(BUILT_IN[name].module), BUILT_IN[name].attribute)


@pytest.mark.parametrize("name", BUILT_IN)
def test_has_ablations_agrees_with_the_class(name):
    assert BUILT_IN[name].has_ablations == bool(getattr(definition(name), "ablations", ()))


def test_controls_vary_built_in_methods():
    varied = {control.method for name in BUILT_IN for control in getattr(definition(name), "controls", ())}
    assert varied
    assert varied <= set(BUILT_IN)
