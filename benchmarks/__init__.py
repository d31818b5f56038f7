"""Protocols, data sets, metrics, and the graph of cached jobs that scores denoisers."""

from typing import TYPE_CHECKING

from ctsim.lazy import exports

if TYPE_CHECKING:
    from benchmarks.dataset import Pairs as Pairs
    from benchmarks.notebook import evaluate as evaluate

__all__, __getattr__ = exports(__name__, dataset=["Pairs"], notebook=["evaluate"])
