"""Choosing between numba on the CPU and ASTRA on the GPU."""

import ctypes
import functools
import importlib.util
import sys
from typing import Any

from ctsim.support.errors import InputError, unknown

BACKENDS = {"cpu": "numba", "cuda": "astra"}


@functools.cache
def _why_no_gpu() -> str | None:
    # Asking the driver first spares a machine without one the import of ASTRA.
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "no NVIDIA driver is installed"
    if importlib.util.find_spec("astra") is None:
        return "astra-toolbox is not installed"
    import astra

    # Without this gate ASTRA ends the process on its first 3-D call.
    return None if astra.use_cuda() else "no CUDA device is visible"


def resolve_device(device: str | None = None) -> str:
    """``"cuda"`` if a GPU is usable and ``"cpu"`` otherwise; or the device asked for, if it is there."""
    if device is None:
        return "cpu" if _why_no_gpu() else "cuda"
    if device not in BACKENDS:
        raise unknown("device", device, BACKENDS)
    if device == "cuda" and _why_no_gpu():
        raise InputError(f"device 'cuda' was asked for, but there is no usable GPU: {_why_no_gpu()}. Use 'cpu'")
    return device


def is_tensor(array: Any) -> bool:
    """Whether this is a torch tensor. Nothing can be one before torch is imported, so this never imports it."""
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def on_gpu(array: Any) -> bool:
    """Whether this is a tensor in a GPU's memory."""
    return getattr(array, "is_cuda", False)


def to_host(array: Any) -> Any:
    """A tensor as a NumPy array; anything else as it is."""
    return array.detach().cpu().numpy() if is_tensor(array) else array


def torch_device(device: str | None = None) -> str:
    """Where networks run: on the resolved device, unless this build of torch has no CUDA."""
    import torch

    return "cuda" if resolve_device(device) == "cuda" and torch.cuda.is_available() else "cpu"
