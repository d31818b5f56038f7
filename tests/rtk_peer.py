"""RTK's Joseph projector and FDK, in this project's conventions.

RTK turns about its y axis with the source on +z, so its (x, y, z) are our (x, z, -y).
"""

import numpy as np


def _image(array, spacing):
    import itk

    image = itk.image_from_array(np.ascontiguousarray(array, np.float32))
    image.SetSpacing([float(size) for size in spacing])
    image.SetOrigin([-(n - 1) * size / 2 for n, size in zip(array.shape[::-1], spacing, strict=True)])
    return image


def _volume(mu, spacing_mm):
    return _image(mu.transpose(1, 0, 2)[::-1], (spacing_mm[2], spacing_mm[0], spacing_mm[1]))


def _stack(sinogram, geometry):
    return _image(sinogram.transpose(1, 0, 2), (*geometry.detector_pixel_mm[::-1], 1))


def _prepare(kind, first, second, geometry):
    from itk import RTK

    orbit = RTK.ThreeDCircularProjectionGeometry.New()
    for angle in np.rad2deg(geometry.angles_rad):
        orbit.AddProjection(float(geometry.source_origin_mm), float(geometry.source_detector_mm), float(angle))
    template = getattr(RTK, kind)
    step = (template[type(first)] if kind.startswith("FDK") else template[type(first), type(first)]).New()
    step.SetInput(0, first)
    step.SetInput(1, second)
    step.SetGeometry(orbit)
    return step


def _run(step):
    import itk

    step.Update()
    return itk.array_from_image(step.GetOutput())


def projector(mu, spacing_mm, geometry):
    """A function that projects once. Set-up stays outside it, so that timing it is fair to RTK."""
    empty = _stack(np.zeros(geometry.sinogram_shape), geometry)
    step = _prepare("JosephForwardProjectionImageFilter", empty, _volume(mu, spacing_mm), geometry)
    return lambda: _run(step).transpose(1, 0, 2)


def reconstructor(sinogram, geometry, shape, spacing_mm):
    """A function that reconstructs once."""
    empty = _volume(np.zeros(shape), spacing_mm)
    step = _prepare("FDKConeBeamReconstructionFilter", empty, _stack(sinogram, geometry), geometry)
    return lambda: _run(step)[::-1].transpose(1, 0, 2)
