"""Upgrades the JSON of a record that an earlier release stored. The file is not rewritten."""

from collections.abc import Callable
from typing import Any

from harness.config.migration import migrate_merged_reader

# A record as parsed JSON, with the stored keys (the fields' aliases).
RecordPayload = dict[str, Any]

# Applied in order to every payload, including current and invalid ones. A migration returns a
# payload that it does not recognize unchanged, so that validation reports what is wrong with it.
_MIGRATIONS: tuple[Callable[[RecordPayload], RecordPayload], ...] = (migrate_merged_reader,)


def migrate_record(payload: RecordPayload) -> RecordPayload:
    """Returns `payload` as the current release would have stored it."""
    for migration in _MIGRATIONS:
        payload = migration(payload)
    return payload
