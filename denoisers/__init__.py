"""Denoisers behind one interface: a function, a torch module, or an object with ``denoise``."""

from typing import TYPE_CHECKING

from ctsim.lazy import exports

if TYPE_CHECKING:
    from denoisers.applying import apply as apply
    from denoisers.interface import Budget as Budget
    from denoisers.interface import Context as Context
    from denoisers.interface import Example as Example
    from denoisers.method import Method as Method
    from denoisers.method import open_method as open_method
    from denoisers.stored import load_method as load_method
    from denoisers.weights import save_weights as save_weights

__all__, __getattr__ = exports(
    __name__,
    applying=["apply"],
    interface=["Budget", "Context", "Example"],
    method=["Method", "open_method"],
    stored=["load_method"],
    weights=["save_weights"],
)
