"""Nested tables, and the same values under dotted keys."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gaitfuse.errors import GaitfuseError


def flatten_keys(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= flatten_keys(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def nest_keys(flat: Mapping[str, Any], source: object) -> dict[str, Any]:
    root: dict[str, Any] = {}
    for key, value in flat.items():
        *tables, name = key.split(".")
        table = root
        for step in tables:
            table = table.setdefault(step, {})
            if not isinstance(table, dict):
                raise GaitfuseError(f"{source}: unknown key {key!r}")
        table[name] = str(value) if isinstance(value, Path) else value
    return root
