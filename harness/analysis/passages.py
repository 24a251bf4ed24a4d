"""Finds the passages of an evaluation set. A run stores only a hash of each."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from harness.data.corpus import Corpus
from harness.data.datasets.registry import DATASETS, open_dataset
from harness.data.examples import Example, GoldAnswer
from harness.data.formats.options import ReadOptions
from harness.data.formats.registry import read_file_or_archive
from harness.errors import UserError
from harness.records.base import DatasetInfo
from harness.utils.cache import get_cache_directory

_OMISSION_MARK = " […] "


def _match_examples(
    examples: Iterable[Example], gold_answers: Sequence[GoldAnswer], source_name: str
) -> dict[str, str]:
    """Returns the contexts of `examples` by question id, if they are those that were scored."""
    passage_ids = {gold.id: gold.passage_id for gold in gold_answers}
    passages = {
        example.id: example.context
        for example in examples
        if passage_ids.get(example.id) == example.to_gold_answer().passage_id
    }
    if missing_ids := passage_ids.keys() - passages.keys():
        raise UserError(
            f"{source_name} is not the data that these runs were scored on: it lacks "
            f"{len(missing_ids):,} of their questions or passages, such as {min(missing_ids)!r}"
        )
    return passages


def _join_windows(corpus: Corpus, question_index: int) -> str:
    """Returns a question's windows as one text, with no overlap and with each gap marked."""
    parts = []
    end = 0
    for window in corpus.windows[corpus.get_window_indices(np.array([question_index]))]:
        text = corpus.get_text(window["text"])
        start = int(window["offset"])
        if start > end:
            parts.append(_OMISSION_MARK)
        parts.append(text[max(end - start, 0) :])
        end = start + len(text)
    return "".join(parts)


def _load_cached_passages(gold_answers: Sequence[GoldAnswer]) -> dict[str, str] | None:
    """Returns the passages from the cached corpus of `gold_answers`, or None if there is none."""
    expected_ids = [gold.id for gold in gold_answers]
    expected_passage_ids = [gold.passage_id for gold in gold_answers]
    indices = range(len(gold_answers))
    for directory in sorted(get_cache_directory().glob("corpora/[!.]*/")):
        try:
            corpus = Corpus(directory)
            if not np.array_equal(corpus.questions["passage"], expected_passage_ids):
                continue
            cached_ids = [gold.id for gold in corpus.load_gold_answers(indices)]
        except OSError, ValueError, KeyError:  # the entry is damaged, or is being deleted
            continue
        if cached_ids == expected_ids:
            return {expected_ids[index]: _join_windows(corpus, index) for index in indices}
    return None


def read_passages(
    path: Path, options: ReadOptions, gold_answers: Sequence[GoldAnswer]
) -> dict[str, str]:
    """Returns the passage of each of `gold_answers` in the data file `path`, by question id."""
    return _match_examples(read_file_or_archive(path, options), gold_answers, str(path))


def find_passages(
    datasets: Sequence[DatasetInfo], gold_answers: Sequence[GoldAnswer]
) -> dict[str, str]:
    """Returns the passage of each of `gold_answers`, by question id.

    They come from the cache, which holds only the selected windows of TriviaQA's documents, or
    else from the first of `datasets` that is registered. Raises `UserError` if neither has them.
    """
    if passages := _load_cached_passages(gold_answers):
        return passages
    for data in datasets:
        if data.name in DATASETS:
            dev = open_dataset(data.name).dev
            if dev.fingerprint == data.evaluation_set_id:
                return _match_examples(dev.read(), gold_answers, dev.name)
    raise UserError(
        f"the passages of {datasets[0].scored_on} are not in the cache; name its file with --data"
    )
