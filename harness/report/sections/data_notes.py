"""Caveats about a data set."""

from harness.records.base import DatasetInfo
from harness.report.document import Block


def build_data_notes(data: DatasetInfo) -> list[Block]:
    """Returns the data set's own note, and warnings of train/dev overlap and of lost answers."""
    notes: list[Block] = [data.note] if data.note else []
    if data.overlap:
        notes.append(f"Warning: {data.overlap:,} dev questions also occur in the training file.")
    train_recall = data.counts.get("train_surviving", 1)
    dev_recall = data.counts.get("dev_surviving", 1)
    if min(train_recall, dev_recall) < 1:
        notes.append(
            "Where the context has the answer, the selected windows contain it for "
            f"{train_recall:.1%} of the training questions and {dev_recall:.1%} of the dev "
            "questions."
        )
    return notes
