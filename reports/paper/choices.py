"""Checking the methods, doses and names that a user asks for against what the results hold."""

from collections.abc import Collection, Sequence

from ctsim.support.errors import InputError, unknown
from reports.results.entries import percent


def chosen_labels(asked: Sequence[str], known: Collection[str]) -> list[str]:
    """The entries that were asked for, in that order; by default all."""
    for label in asked:
        if label not in known:
            raise unknown("method", label, known)
    return list(dict.fromkeys(asked or known))


def chosen_doses(asked: Sequence[float], known: Collection[float]) -> list[float]:
    """The doses that were asked for, in that order; by default all."""
    for dose in asked:
        if dose not in known:
            raise InputError(f"the results have no dose of {percent(dose)}, only {', '.join(map(percent, known))}")
    return list(dict.fromkeys(asked or known))


def new_names(pairs: Sequence[str], known: Collection[str]) -> dict[str, str]:
    """What each ``NAME=TEXT`` renames. Either part may hold an equals sign."""
    names = {}
    for pair in pairs:
        name = max((name for name in known if pair.startswith(f"{name}=")), key=len, default=None)
        if "=" not in pair:
            raise InputError(f"--rename takes NAME=TEXT, not {pair!r}")
        if name is None:
            raise unknown("name for --rename", pair.partition("=")[0], known)
        names[name] = pair[len(name) + 1 :]
    return names
