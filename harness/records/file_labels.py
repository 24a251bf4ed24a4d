"""Keeps local paths out of labels, exports and reports. A file is shown as `NAME@HASH`."""

import re
from collections.abc import Mapping
from pathlib import PureWindowsPath

from harness.config.formatting import SettingValue
from harness.records.benchmark import BenchmarkRecord
from harness.records.run import RunRecord
from harness.records.serialization import Record
from harness.records.study_membership import StudyMembership, deduplicate_memberships
from harness.utils.hashing import hash_json

_HASH_LENGTH = 8
_PATH_HASH_PREFIX = "path-"  # marks the hash of a path, for a file whose content was not recorded
# A value such as `org/model` may be a hub id, so without the file it is not known to be a path.
_PATH_START = r"(?:/|~/|\.\.?/|[A-Za-z]:\\)"
# In a label, a path may hold spaces, and ends at the next setting or at an ensemble's size.
_PATH_IN_LABEL = re.compile(rf"(?<==){_PATH_START}.*?(?= \w+=| × \d+$|$)")
_HASH_SUFFIX = re.compile(rf"@(?:{_PATH_HASH_PREFIX})?[0-9a-f]{{{_HASH_LENGTH}}}")


def format_file_label(name: str, content_hash: str) -> str:
    """Returns the label of the file or directory whose base name is `name`."""
    return f"{name}@{content_hash[:_HASH_LENGTH]}"


def redact_path(value: SettingValue) -> SettingValue:
    """Returns the base name and a hash of `value` if it is a path, and otherwise `value`."""
    if not (isinstance(value, str) and re.match(_PATH_START, value)):
        return value
    base_name = PureWindowsPath(value).name  # it accepts both separators
    return f"{base_name}@{_PATH_HASH_PREFIX}{hash_json(value)[:_HASH_LENGTH]}"


def replace_label_values(
    label: str, old_values: Mapping[str, SettingValue], new_values: Mapping[str, SettingValue]
) -> str:
    """Returns `label` with each `name=value` of `old_values` given its string in `new_values`."""
    padded_label = f" {label} "
    for name, old_value in old_values.items():
        if isinstance(new_value := new_values.get(name), str):
            padded_label = padded_label.replace(f" {name}={old_value} ", f" {name}={new_value} ")
    return padded_label[1:-1]


def _redact_values(values: Mapping[str, SettingValue]) -> dict[str, SettingValue]:
    return {name: redact_path(value) for name, value in values.items()}


def _redact_label(label: str) -> str:
    return _PATH_IN_LABEL.sub(lambda match: str(redact_path(match[0])), label)


def list_label_aliases(label: str, run: RunRecord) -> set[str]:
    """Returns a `label` of `run` as stored, as reported, with base names, and with paths."""
    redacted_label = _redact_label(label)
    path_label = replace_label_values(label, run.overrides, run.settings)
    return {label, redacted_label, _HASH_SUFFIX.sub("", redacted_label), path_label}


def _redact_membership(membership: StudyMembership, run: RunRecord) -> StudyMembership:
    # A membership of 0.7.0 thus gets the key of one that was stored for the same study later.
    override_label = replace_label_values(membership.override_label, run.settings, run.overrides)
    return membership.replace(
        override_label=_redact_label(override_label),
        variant=_redact_label(membership.variant),
        reference=membership.reference and _redact_label(membership.reference),
    )


def _redact_run(run: RunRecord) -> RunRecord:
    file_labels = {
        name: value
        for name, value in run.overrides.items()
        if isinstance(value, str) and name in run.settings
    }
    memberships = [_redact_membership(membership, run) for membership in run.study_memberships]
    probe = run.reader_probe
    if probe:
        probe = probe.replace(
            baseline=_redact_values(probe.baseline),
            overrides=_redact_values(
                {name: file_labels.get(name, value) for name, value in probe.overrides.items()}
            ),
            file_hashes=_redact_values(probe.file_hashes),  # a missing file's is its path
        )
    return run.replace(
        overrides=_redact_values(run.overrides),
        settings=_redact_values(run.settings | file_labels),
        study_memberships=deduplicate_memberships(memberships),
        reader_probe=probe,
    )


def redact_paths(record: Record) -> Record:
    """Returns `record` for an export or a report, with a label in place of each path."""
    if isinstance(record, RunRecord):
        return _redact_run(record)
    if isinstance(record, BenchmarkRecord):
        return record.replace(overrides=_redact_values(record.overrides))
    return record.replace(
        override_label=_redact_label(record.override_label),
        best=_redact_values(record.best),
        trials=[trial.replace(settings=_redact_values(trial.settings)) for trial in record.trials],
    )
