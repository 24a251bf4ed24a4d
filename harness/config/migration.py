"""Maps the stored data of a reader that was merged into another onto its successor."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from harness.config.formatting import SettingValue, format_settings


@dataclass(frozen=True)
class MergedReader:
    """A released reader whose behaviour is now that of another reader with `settings`."""

    name: str
    version: str
    successor_name: str
    successor_version: str
    settings: Mapping[str, SettingValue]  # its other added settings have their previous values


MERGED_READERS = (
    MergedReader(
        name="smarnet-alike",
        version="3c531e9808deca93",
        successor_name="smarnet",
        successor_version="8b50699b1ebfeec9",
        settings={"initialization": "aligned"},
    ),
)


def migrate_merged_reader(payload: dict[str, Any]) -> dict[str, Any]:
    """Returns `payload` with a merged reader replaced by its successor. Ids are unchanged.

    `payload` is the parsed JSON of a record or of a `checkpoint.json`, with its stored keys. Any
    other payload, valid or not, is returned as it is.
    """
    merged = next((old for old in MERGED_READERS if old.name == payload.get("reader")), None)
    if merged is None:
        return payload
    migrated = payload | {"reader": merged.successor_name}
    if payload.get("code") == merged.version:
        migrated["code"] = merged.successor_version
    settings = payload.get("settings")
    overrides = payload.get("changes")
    if isinstance(settings, dict):
        migrated["settings"] = dict(merged.settings) | settings
    if isinstance(overrides, dict):
        # Overrides that name a newer setting were already computed from the successor's defaults.
        is_current = isinstance(settings, dict) and not overrides.keys() <= settings.keys()
        migrated["changes"] = overrides if is_current else dict(merged.settings) | overrides
    if payload.get("kind") == "tuning":
        label = format_settings(dict(merged.settings))
        migrated["context"] = f"{label} {payload.get('context', '')}".strip()
    return migrated
