"""The head at the level of the basal ganglia, drawn for a skull 150 mm wide."""

import numpy as np

from ctsim.phantoms.canvas import Canvas
from ctsim.phantoms.canvas import Tissue as T

BRAIN = [T.GREY, T.WHITE]
SOFT = [T.GREY, T.WHITE, T.CSF]


def paint_head(canvas: Canvas, lesions: bool = True) -> None:
    """Skull, folded cortex, deep nuclei, ventricles, arteries and venous sinuses."""
    rng = canvas.rng
    length, width, skull = rng.uniform(88, 97), 75.0, rng.uniform(5, 8)
    grey, white, fluid = rng.uniform((36, 26, 5), (41, 30, 10))

    def shell(inset: float, hu: float, label: T, texture: float) -> None:
        canvas.blob((-10, 0, 0), (170 - inset, length - inset, width - inset), hu, label, texture=texture, square=0.3)

    shell(-6, 35, T.MUSCLE, 6)
    shell(-4.5, -70, T.FAT, 14)
    shell(-1.5, 45, T.MUSCLE, 6)
    shell(0, rng.uniform(1100, 1500), T.BONE, 70)
    shell(skull / 3, rng.uniform(500, 850), T.BONE, 140)
    shell(2 * skull / 3, rng.uniform(1100, 1500), T.BONE, 70)
    shell(skull, fluid, T.CSF, 1.5)
    shell(skull + 2, grey, T.GREY, 1.6)
    length, width = length - skull, width - skull

    # Sulci follow the zero lines of a random field that is drawn out along the radius; cortex lines them.
    depth = (1 - np.hypot(canvas.y / length, canvas.x / width)) * width + 0 * canvas.z
    around = np.arctan2(canvas.y, canvas.x)
    folds = sum(np.sin(n * around + rng.uniform(0, 7)) for n in rng.integers(9, 19, 3)) / 1.2 + 0.65 * canvas.field(8.0)
    to_sulcus = np.minimum(4.0 * np.abs(folds), np.abs(canvas.x) + np.maximum(0, 42 - np.abs(canvas.y)))
    to_sulcus = np.hypot(to_sulcus, np.maximum(0, depth - 15 - 4 * canvas.waves) * np.minimum(1, np.abs(canvas.x) / 12))
    sharp = 1 / canvas.spacing_mm[1]
    canvas.fill(
        0.5 + 0.7 * sharp * np.minimum(to_sulcus - 3.4, depth - 4), white + 1.4 * canvas.texture, T.WHITE, [T.GREY]
    )
    canvas.fill(0.5 + sharp * (rng.uniform(0.25, 0.8) - to_sulcus), fluid + 3, T.CSF, [T.GREY])

    swell = rng.uniform(0.8, 1.35)
    for side in (-1, 1):
        for centre, radii, angle in (
            ((0, -23, 14), (22, 10, 5.5), 15),
            ((0, -6, 27), (24, 17, 6.5), 12),
            ((0, 13, 11), (22, 14, 9), -10),
        ):
            place = canvas.jitter(np.multiply(centre, (1, 1, side)), 1.5)
            canvas.blob(
                place, radii, grey - 1, T.GREY, texture=1.5, angle_deg=-side * angle, rough_mm=0.8, within=BRAIN
            )
        for centre, radii, angle in (((2, -27, 7), (24, 14, 3.6), 22), ((2, 35, 21), (24, 15, 4.5), -30)):
            size = np.multiply(radii, (1, 1, swell))
            canvas.blob(
                np.multiply(centre, (1, 1, side)),
                size,
                fluid,
                T.CSF,
                texture=1,
                angle_deg=side * angle,
                rough_mm=0.7,
                within=BRAIN,
            )
        canvas.blob(
            canvas.jitter((0, 33, side * 20), 1.5),
            (5, 2, 1.5),
            rng.uniform(60, 300),
            T.BONE,
            texture=25,
            within=[T.CSF],
        )
        # The middle cerebral artery and its branches rise through the Sylvian fissure.
        canvas.blob(
            (0, -10, side * 43), (60, 17, 2.2), fluid + 3, T.CSF, angle_deg=-side * 10, rough_mm=1, within=BRAIN
        )
        for y, radius in ((-20, 2.1), (-8, 1.5), (3, 1.2)):
            _upright(canvas, y, side * 43, radius, T.ARTERY)
        _upright(canvas, -50, side * 2.5, 1.6, T.ARTERY)
        for angle in rng.uniform(0.5, 2.7, 2):
            _upright(canvas, (length - 3) * np.cos(angle), side * (width - 2) * np.sin(angle), 1.1, T.VEIN)
    canvas.blob((0, 6, 0), (25, 12, 1.8 * swell), fluid, T.CSF, within=BRAIN)
    _upright(canvas, length - 7, 0, rng.uniform(4.6, 5.6), T.VEIN)
    _upright(canvas, 44, 0, 2.3, T.VEIN)
    if lesions:
        canvas.lesions(3, (2.5, 8), (5, 16), BRAIN)


def _upright(canvas: Canvas, y: float, x: float, radius: float, label: T) -> None:
    """A vessel that crosses the slices, leaning a little."""
    middle, lean = canvas.jitter((0, y, x), (0, 1.2, 0.8)), canvas.jitter((60, 0, 0), (0, 6, 4))
    canvas.tubes([[*(middle - lean), *(middle + lean), radius * canvas.rng.uniform(0.92, 1.1)]], 42, label, within=SOFT)
