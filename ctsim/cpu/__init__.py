"""The CPU back end: threaded numba kernels with neighbouring rays or voxels in the vector lanes."""

from ctsim.cpu.backward import reconstruct
from ctsim.cpu.forward import project

__all__ = ["project", "reconstruct"]
