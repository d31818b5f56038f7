"""Importing a user's code, apart from other users' code in the same process."""

import importlib
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from ctsim.command import PACKAGES
from ctsim.errors import InputError, unknown
from denoisers.specs import Spec

_LIBRARIES = tuple(
    os.path.realpath(folder) + os.sep
    for folder in (
        *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
        *site.getsitepackages(),
        site.getusersitepackages(),
    )
)
_SUITE = tuple(str(Path(__file__).resolve().parents[1] / package) + os.sep for package in PACKAGES)
_parked: dict[str, dict[str, ModuleType]] = {}


def is_users_file(path: str) -> bool:
    """Whether a file is neither part of Python, of an installed library, nor of the suite."""
    real = os.path.realpath(path)
    installed = {"site-packages", "dist-packages"} & set(Path(real).parts)
    return not installed and not real.startswith((*_LIBRARIES, *_SUITE, "/proc/", "/sys/", "/dev/", "/usr/", "/etc/"))


def is_suite_file(path: str) -> bool:
    """Whether a file is in one of the five packages."""
    return os.path.realpath(path).startswith(_SUITE)


@contextmanager
def importable(spec: Spec) -> Iterator[None]:
    """Let a plug-in import what lies beside it. Its modules are put away afterwards, so that another plug-in's
    ``model.py`` is not mistaken for its own."""
    if not spec.source.endswith(".py"):
        yield
        return
    before, path, bytecode = set(sys.modules), list(sys.path), sys.dont_write_bytecode
    sys.modules.update(_parked.get(spec.source, {}))
    home = str(Path(spec.source).parent)
    sys.path.insert(0, home)
    sys.dont_write_bytecode = True  # a quick edit can leave a file's time and size, and so its bytecode, unchanged
    try:
        yield
    finally:
        # Only what came from the plug-in's own folders: a compiled library cannot be imported twice.
        folders = tuple(os.path.join(os.path.abspath(one), "") for one in {home, *(set(sys.path) - set(path))})
        own = [name for name in set(sys.modules) - before if _is_own(sys.modules[name], folders)]
        _parked[spec.source] = {name: sys.modules.pop(name) for name in own}
        sys.path[:], sys.dont_write_bytecode = path, bytecode


def _is_own(module: ModuleType, folders: tuple[str, ...]) -> bool:
    own = getattr(module, "__dict__", {})  # not getattr, which would wake a lazy module
    places = [own.get("__file__"), *(getattr(own.get("__spec__"), "submodule_search_locations", None) or [])]
    return any(
        isinstance(place, str)
        and os.path.abspath(place).startswith(folders)
        and os.path.exists(place)
        and is_users_file(place)
        for place in places
    )


def import_object(spec: Spec) -> Any:
    """The object that ``spec`` names. Call it inside :func:`importable`."""
    if spec.source.endswith(".py"):
        module = _import_file(Path(spec.source))
    else:
        try:
            module = importlib.import_module(spec.source)
        except ModuleNotFoundError as error:
            if not f"{spec.source}.".startswith(f"{error.name}."):
                raise
            raise InputError(f"no module named {spec.source!r}. For a file, write FILE.py:{spec.attribute}") from None
    try:
        return reduce(getattr, spec.attribute.split("."), module)
    except AttributeError:
        own = [name for name in vars(module) if not name.startswith("_")]
        raise InputError(f"{spec.source}: {unknown('object', spec.attribute, own)}") from None


def _import_file(path: Path) -> ModuleType:
    name = f"plugin_{path.stem}".replace(".", "_")
    if name not in sys.modules:
        found = importlib.util.spec_from_file_location(name, path)
        assert found and found.loader
        sys.modules[name] = importlib.util.module_from_spec(found)
        try:
            found.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
