"""The results format, statistics, tables, figures and the report page."""

from typing import TYPE_CHECKING

from ctsim.lazy import exports

if TYPE_CHECKING:
    from reports.results import Results as Results
    from reports.results import merge as merge
    from reports.results import read_results as read_results

__all__, __getattr__ = exports(__name__, results=["Results", "merge", "read_results"])
