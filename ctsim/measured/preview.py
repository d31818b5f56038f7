"""A picture of a reconstruction, by which to see at once whether its geometry was right."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from ctsim.scan import Spacing

PANEL_INCHES = 4.2
SHOWN_PERCENTILES = (1, 99.8)


def write_preview(path: Path, values: np.ndarray, spacing_mm: Spacing, field_radius_mm: float, unit: str) -> None:
    """The middle slice of a ``(z, y, x)`` volume with the field's rim, a profile along it, and two cuts along z."""
    nz, ny, nx = values.shape
    half_z, half_y, half_x = np.multiply(values.shape, spacing_mm) / 2
    cuts = [(values[nz // 2, ::-1], "x", "y", (-half_x, half_x, half_y, -half_y))]
    if nz > 1:
        cuts.append((values[:, ny // 2], "x", "z", (-half_x, half_x, -half_z, half_z)))
        cuts.append((values[:, :, nx // 2], "y", "z", (-half_y, half_y, -half_z, half_z)))
    low, high = np.percentile(np.concatenate([cut[0].ravel() for cut in cuts]), SHOWN_PERCENTILES)

    figure = Figure(figsize=(PANEL_INCHES * (len(cuts) + 1.2), PANEL_INCHES), layout="constrained")
    *panels, profile = figure.subplots(1, len(cuts) + 1)
    for panel, (image, across, up, extent) in zip(panels, cuts, strict=True):
        shown = panel.imshow(image, "gray", vmin=low, vmax=high, origin="lower", extent=extent)
        panel.set(xlabel=f"{across}, mm", ylabel=f"{up}, mm")
    panels[0].add_artist(Circle((0, 0), field_radius_mm, fill=False, color="orange", linestyle=":"))
    panels[0].set_title("Middle slice; dots mark the measured field", fontsize="medium")
    figure.colorbar(shown, ax=panels, label=unit, shrink=0.8)
    profile.plot((np.arange(nx) - (nx - 1) / 2) * spacing_mm[2], values[nz // 2, ny // 2], linewidth=0.8)
    profile.set(xlabel="x, mm", ylabel=unit)
    profile.set_title("Profile through the centre", fontsize="medium")
    figure.savefig(path, format="png", dpi=110)
