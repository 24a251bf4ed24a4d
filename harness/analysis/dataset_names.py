"""Separates the stored runs on a user's file from those on a registered data set of that name."""

from collections.abc import Mapping, Sequence

from harness.data.datasets.registry import get_file_dataset_name
from harness.records.run import RunRecord
from harness.records.serialization import Record
from harness.records.tuning import TuningRecord


def _rename_dataset(record: RunRecord | TuningRecord) -> Record:
    data = record.data.replace(name=get_file_dataset_name(record.data.name))
    if isinstance(record, TuningRecord):
        return record.replace(data=data)
    memberships = [
        membership.replace(claim=None, source="") for membership in record.study_memberships
    ]
    return record.replace(data=data, published=None, study_memberships=memberships)


def rename_file_datasets(
    records: Sequence[Record], dev_set_names: Mapping[str, str]
) -> list[Record]:
    """Returns `records`, with a file that has a registered data set's name renamed.

    Its runs lose their published scores and claims. 0.7.0 stored such runs, and so does
    `harness score --name`. They are recognized by a dev set that is not the one that
    `dev_set_names` gives for the registered name.
    """
    data_records = [record for record in records if isinstance(record, RunRecord | TuningRecord)]
    file_keys = {
        (record.data.name, record.data.fingerprint)
        for record in data_records
        if not (isinstance(record, RunRecord) and record.origin == "evaluation")
        and dev_set_names.get(record.data.name) not in (None, record.data.scored_on)
    }
    return [
        _rename_dataset(record)
        if isinstance(record, RunRecord | TuningRecord)
        and (record.data.name, record.data.fingerprint) in file_keys
        else record
        for record in records
    ]
