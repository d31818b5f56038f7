"""Reading and writing a network's weights."""

import argparse
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import nn

from ctsim.support.errors import InputError, check_format, errors_naming
from ctsim.support.files import PathArg, atomic
from ctsim.support.outputs import check_file, is_read_only

FORMAT_VERSION = 1
METADATA_KEY = "lowdose_ct_suite"
# Of several sets of weights in a checkpoint, the one under the first of these keys is taken.
PREFERRED = ("state_dict.", "model_state_dict.", "model.", "net.", "params_ema.")
MAX_KEYS_SHOWN = 3

StateDict = Mapping[str, torch.Tensor]


def save_weights(network: nn.Module, path: PathArg, *, overwrite: bool = False, **declared: Any) -> None:
    """Write a network's weights as safetensors, with what it was trained on.

    Args:
        network: The trained module.
        path: The file to write. Its name should end in ``.safetensors``.
        overwrite: Whether to replace a file that this function did not write.
        **declared: ``trained_on``, a list of subjects' names, and ``train_pixels``, a count. Without both, the
            method's row reads "training data unknown".

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "weights.safetensors")
    ...     save_weights(nn.Conv2d(1, 1, 3), path, trained_on=["L067"], train_pixels=1_000_000)
    ...     sorted(safetensors.torch.load_file(path))
    ['bias', 'weight']
    """
    may_replace = overwrite or _was_saved_here(Path(path))
    check_file(path, may_replace, hint="Choose another name, or pass overwrite=True")
    tensors = {name: value.detach().cpu().contiguous().clone() for name, value in network.state_dict().items()}
    metadata = json.dumps({"format_version": FORMAT_VERSION, **declared})
    with atomic(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, {METADATA_KEY: metadata}))


def _was_saved_here(path: Path) -> bool:
    try:
        with safetensors.safe_open(path, "pt") as file:
            return METADATA_KEY in (file.metadata() or {}) and not is_read_only(path)
    except (OSError, safetensors.SafetensorError):
        return False


def load_weights(network: nn.Module, path: Path) -> dict[str, Any]:
    """Fill ``network`` from safetensors or a plain state dict, all of it or none, and return what the file declares."""
    if not path.is_file():
        raise InputError(f"{path}: no such file of weights")
    with errors_naming(path, "is not a file of weights (safetensors, or a state dict with nothing but tensors)"):
        state, declared = _read(path)
        check_format(declared.get("format_version", 1), FORMAT_VERSION)
        expected = network.state_dict()
        released = {name: torch.tensor(value) for name, value in getattr(network, "released_buffers", {}).items()}
        found = _best_match(state, expected.keys() - released.keys())
        state = released | found
        problems = _mismatches(state, expected)
        if problems:
            raise InputError(
                f"these weights do not fit {type(network).__name__}: {'; '.join(problems[:3])} ({len(problems)} in "
                f"all). The file has {_some(found)}, and the network {_some(expected)}"
            )
        network.load_state_dict(state)
    return declared


def _read(path: Path) -> tuple[StateDict, dict[str, Any]]:
    """A file's tensors, and what it declares."""
    if path.suffix == ".safetensors":
        state = safetensors.torch.load_file(path)
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        return state, json.loads(metadata.get(METADATA_KEY, "{}"))
    with torch.serialization.safe_globals([argparse.Namespace]):  # as which training scripts keep their options
        saved = torch.load(path, weights_only=True, map_location="cpu")
    return dict(_tensors(saved)), {}


def _tensors(saved: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """Every tensor in nested dictionaries, under its keys joined by dots."""
    for key, value in saved.items():
        if isinstance(value, Mapping):
            yield from _tensors(value, f"{prefix}{key}.")
        elif isinstance(value, torch.Tensor):
            yield f"{prefix}{key}", value


def _best_match(state: StateDict, wanted: set[str]) -> dict[str, torch.Tensor]:
    """The tensors under the prefix that gives most of the wanted names, without it.

    Wrappers leave prefixes, such as DataParallel's ``module.``, and so does a checkpoint's nesting.
    """
    counts: Counter[str] = Counter()
    for name in state:
        starts = [0, *(place + 1 for place, letter in enumerate(name) if letter == ".")]
        counts.update(name[:start] for start in starts if name[start:] in wanted)
    best = [prefix for prefix, count in counts.items() if count == max(counts.values())] or [""]
    preferred = ([prefix for prefix in best if prefix.startswith(key)] for key in PREFERRED)
    best = next(filter(None, preferred), best)
    if len(best) > 1 and counts[best[0]] == len(wanted):
        raise InputError(
            f"holds several sets of weights that fit, under {' and '.join(map(repr, best))}. Save the one that you "
            "want by itself"
        )
    return {name.removeprefix(best[0]): value for name, value in state.items() if name.startswith(best[0])}


def _some(state: StateDict) -> str:
    names = list(state)
    more = f" and {len(names) - MAX_KEYS_SHOWN} more" if len(names) > MAX_KEYS_SHOWN else ""
    return ", ".join(names[:MAX_KEYS_SHOWN]) + more if names else "no tensors"


def _mismatches(state: StateDict, expected: StateDict) -> list[str]:
    problems = [f"{name} is missing" for name in expected if name not in state]
    problems += [f"{name} is not in the network" for name in state if name not in expected]
    for name, tensor in expected.items():
        if name in state and state[name].shape != tensor.shape:
            problems.append(f"{name} is {tuple(state[name].shape)}, not {tuple(tensor.shape)}")
    return problems
