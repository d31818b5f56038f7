"""The CPU back end: threaded numba code, with neighbouring rays or voxels in the vector lanes."""

from ctsim.operators.cpu.backward import reconstruct
from ctsim.operators.cpu.forward import project
from ctsim.operators.cpu.transposes import project_transposed, reconstruct_transposed

__all__ = ["project", "project_transposed", "reconstruct", "reconstruct_transposed"]
