"""Prepares a study's data once for each combination of the settings that affect it."""

import logging
from dataclasses import dataclass

from harness.config.settings import Settings
from harness.data.collation import BatchCollator
from harness.data.corpus import CorpusStatistics
from harness.data.datasets.registry import Dataset
from harness.data.preparation import PreparedDataset, prepare_dataset
from harness.errors import UserError
from harness.experiments.answer_reachability import format_reachability_warnings
from harness.experiments.planner import create_dataset_info
from harness.records.base import DatasetInfo
from harness.training.schedule import select_training_questions

logger = logging.getLogger(__name__)

_DATA_SETTING_NAMES = {
    "pipeline",
    "vectors",
    "windows",
    "questions",
    "max_passage_tokens",
    "decoding",
    "max_answer_tokens",
}


@dataclass(frozen=True)
class PreparedData:
    dataset: PreparedDataset
    info: DatasetInfo  # with the corpus statistics
    training_question_count: int


def _format_data_warnings(file_name: str, stats: CorpusStatistics, consequence: str) -> list[str]:
    counts_by_issue = {
        "answers were moved to their nearest occurrence": stats.repaired,
        "questions are unanswerable": stats.unanswerable,
        f"questions or their contexts are empty, and {consequence}": stats.empty,
        f"questions have no answer in their context, and {consequence}": stats.unaligned,
        f"questions have no answer in their chosen windows, and {consequence}": (
            stats.outside_windows
        ),
    }
    return [f"{file_name}: {count:,} {issue}" for issue, count in counts_by_issue.items() if count]


def _flatten_statistics(split: str, stats: CorpusStatistics) -> dict[str, float]:
    values = stats.model_dump() | {"surviving": stats.window_recall}
    return {f"{split}_{name}": value for name, value in values.items()}


class PreparedDataCache:
    """Prepares `dataset` on demand, and logs each distinct message about it once."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._entries: dict[str, PreparedData] = {}
        self._logged_messages: set[str] = set()

    def get_or_prepare(self, settings: Settings) -> PreparedData:
        """Returns the data for `settings`. Raises `UserError` if there is nothing to train on."""
        key = settings.model_dump_json(include=_DATA_SETTING_NAMES)
        if key not in self._entries:
            self._entries[key] = self._prepare_data(settings)
        data = self._entries[key]
        if settings.passes and not data.training_question_count:
            raise UserError(
                f"{self._dataset.train.name}: no question has an answer that can be trained on"
            )
        return data

    def _prepare_data(self, settings: Settings) -> PreparedData:
        prepared = prepare_dataset(self._dataset, settings)
        train_collator, dev_collator = BatchCollator.create_train_dev_collators(prepared, settings)
        train_stats = train_collator.corpus.statistics
        dev_stats = dev_collator.corpus.statistics
        held_out_mask = prepared.load_validation_mask()
        held_out_count = int(held_out_mask.sum())
        training_count = len(select_training_questions(train_collator, held_out_mask))
        overlap_count = prepared.count_train_dev_overlap()

        warnings = [
            *_format_data_warnings(
                self._dataset.train.name, train_stats, "are left out of training"
            ),
            *_format_data_warnings(self._dataset.dev.name, dev_stats, "are still scored"),
            *format_reachability_warnings(
                self._dataset.train.name, train_collator.corpus, settings
            ),
            *format_reachability_warnings(self._dataset.dev.name, dev_collator.corpus, settings),
        ]
        if overlap_count:
            warnings.append(f"{overlap_count:,} dev questions also occur in the training file")
        for warning in warnings:
            self._log_once(logging.WARNING, warning)
        summary = f"Training on {training_count:,} questions, with {held_out_count:,} held out"
        self._log_once(logging.INFO, summary)

        counts = {
            **_flatten_statistics("train", train_stats),
            **_flatten_statistics("dev", dev_stats),
            "held_out": held_out_count,
        }
        info = create_dataset_info(self._dataset).replace(overlap=overlap_count, counts=counts)
        return PreparedData(dataset=prepared, info=info, training_question_count=training_count)

    def _log_once(self, level: int, message: str) -> None:
        if message not in self._logged_messages:
            self._logged_messages.add(message)
            logger.log(level, message)
