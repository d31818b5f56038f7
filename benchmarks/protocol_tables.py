"""The tables of a user's protocol that other packages define: checked, and put in one form however they are spelt."""

import json
from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter, ValidationError

from benchmarks.protocol import ALL_PHANTOM_SLICES, Perfusion, Phantoms, Protocol, Shift, Table
from benchmarks.protocol_variants import listed_variants
from ctsim.phantoms import check_phantom_fits
from ctsim.scanner import Scanner, slabs
from ctsim.support.errors import InputError, refusals_naming, unknown
from denoisers.recipe import Recipe
from perfusion.analysis import Settings
from perfusion.c_arm import CArm
from perfusion.patterns import PATTERNS
from perfusion.residues import RESIDUES
from perfusion.settings import THRESHOLDS

TRUNK_FIELD_MM = 400.0
HEAD_FIELD_MM = 235.0


def checked(protocol: Protocol, quick: Protocol) -> Protocol:
    """The same protocol, in the form that its fingerprint is taken of.

    Numbers get their field's type, and a key that only spells out a default is dropped, unless ``quick`` has it.
    """
    _build("training.recipe", Recipe, protocol.training.recipe)
    for name, table in protocol.settings.items():
        _build(f"settings.{name}.recipe", Recipe, table.get("recipe", {}))
        with refusals_naming(f"[settings.{name}]"):
            variants = listed_variants(table)
        for variant in variants:
            _build(f"settings.{name}: {variant.name}", Recipe, variant.recipe)
    for name, table in protocol.training.searched.items():
        _build(f"training.searched.{name}", Recipe, table)
    whole = _spelled_out(protocol)
    _check_sizes(protocol)
    table = protocol.model_dump()
    for name, shift in protocol.shifts.items():
        usual = quick.shifts.get(name, Shift())
        with refusals_naming(f"[shifts.{name}]"):
            table["shifts"][name] = {
                "train": _real_changes(protocol, shift.train, usual.train),
                "test": _real_changes(protocol, shift.test, usual.test),
            }
    table["scanner"] = _differences(whole["scanner"], asdict(Scanner()), quick.scanner)
    table["perfusion"] |= _perfusion_tables(protocol.perfusion, whole["perfusion"], quick.perfusion)
    return Protocol.model_validate(table)


def _real_changes(protocol: Protocol, changes: Table, kept: Table) -> Table:
    """Those of a shift's keys that change anything, or are in ``kept``."""
    shifted = protocol.changed(changes)
    found = _differences(_spelled_out(shifted), _spelled_out(protocol), kept)
    _check_sizes(shifted)
    return found


def _perfusion_tables(given: Perfusion, whole: Table, quick: Perfusion) -> Table:
    kept = dict(quick.analysis)
    if "motion" in given.analysis:  # its default depends on the data
        kept["motion"] = given.analysis["motion"]
    tables = {
        "scanner": _differences(whole["scanner"], asdict(Scanner()), quick.scanner),
        "analysis": _differences(whole["analysis"], asdict(Settings()), kept),
    }
    if given.c_arm is not None:
        tables["c_arm"] = _differences(whole["c_arm"], asdict(CArm()), {})
    return tables


def _build(place: str, kind: Any, table: Table) -> Any:
    for key in table:
        if key not in kind.__dataclass_fields__:
            raise unknown(f"key in [{place}]", key, kind.__dataclass_fields__)
    try:
        return TypeAdapter(kind).validate_json(json.dumps(table, default=str), strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"[{place}] {'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def _check_names(kind: str, names: list[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown(f"{kind} in [perfusion]", name, known)


def _spelled_out(protocol: Protocol) -> Table:
    """Every key of a protocol, with the defaults filled in."""
    table = protocol.model_dump(mode="json")
    perfusion = protocol.perfusion
    _check_names("pattern", perfusion.patterns, PATTERNS)
    _check_names("residue", perfusion.residues, RESIDUES)
    table["scanner"] = asdict(_build("scanner", Scanner, protocol.scanner))
    table["perfusion"]["scanner"] = asdict(_build("perfusion.scanner", Scanner, perfusion.scanner))
    analysis = asdict(_build("perfusion.analysis", Settings, perfusion.analysis))
    if analysis["method"] not in THRESHOLDS:
        raise InputError(f"[perfusion.analysis] method: names an SVD ({', '.join(THRESHOLDS)}); bayes always runs too")
    table["perfusion"]["analysis"] = analysis
    if perfusion.c_arm is not None:
        table["perfusion"]["c_arm"] = asdict(_build("perfusion.c_arm", CArm, perfusion.c_arm))
    return table


def _differences(table: Table, base: Table, kept: Table) -> Table:
    """The keys of ``table``, at any depth, that differ from ``base`` or are in ``kept``."""
    found = {}
    for key, value in table.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            if inner := _differences(value, base[key], kept.get(key, {})):
                found[key] = inner
        elif key in kept or value != base.get(key):
            found[key] = value
    return found


def _check_sizes(protocol: Protocol) -> None:
    """Refuse phantoms and sinograms that cannot fit in memory, before any smaller ones are scanned."""
    doses = len(protocol.doses)
    with refusals_naming("[phantoms] and [scanner]"):
        _check_size(protocol.phantoms, protocol.scanner, TRUNK_FIELD_MM, frames=0, doses=doses)
    with refusals_naming("[perfusion]"):
        perfusion = protocol.perfusion
        _check_size(perfusion, perfusion.scanner, HEAD_FIELD_MM, frames=perfusion.frames, doses=doses)


def _check_size(recipe: Phantoms | Perfusion, scanner: Table, field_mm: float, frames: int, doses: int) -> None:
    slices = ALL_PHANTOM_SLICES if recipe.slices == "all" else recipe.slices
    check_phantom_fits(round(recipe.size * recipe.fineness), slices, frames)
    slab = slabs(slices, recipe.thickness_mm)[-1]
    pixel_mm = field_mm / recipe.size
    shape = (slab.stop - slab.start, recipe.size, recipe.size)
    Scanner(**scanner).check_memory(shape, (recipe.thickness_mm, pixel_mm, pixel_mm), doses)
