"""Opens a user's data file or directory, for prediction or as a labeled source."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from harness.data.examples import Example, ExampleSource
from harness.data.fingerprints import hash_file, hash_path_cached
from harness.data.formats.containers import is_workbook, list_shards
from harness.data.formats.field_mapping import QUESTION_FIELD_ALIASES
from harness.data.formats.options import DEFAULT_READ_OPTIONS, ReadOptions, ScoringRules
from harness.data.formats.question_files import QuestionFile, read_question_file
from harness.data.formats.reading_revision import (
    READING_REVISION,
    is_prepared_as_in_first_revision,
)
from harness.data.formats.triviaqa import TRIVIAQA_DOMAINS, read_triviaqa_split
from harness.data.formats.triviaqa_evidence import is_triviaqa_root
from harness.data.scripts import select_scoring_rules
from harness.errors import UserError
from harness.utils.hashing import hash_json

logger = logging.getLogger(__name__)


def read_examples(path: Path, options: ReadOptions = DEFAULT_READ_OPTIONS) -> list[Example]:
    """Returns the distinct examples in `path`. One with a blank answer may be unlabeled."""
    return read_question_file(path, options).examples


def read_file_or_archive(
    path: Path, options: ReadOptions = DEFAULT_READ_OPTIONS
) -> Iterable[Example]:
    """Returns `read_examples(path)`, or both domains' dev examples if `path` is a TriviaQA root."""
    if not is_triviaqa_root(path):
        return read_examples(path, options)
    return chain.from_iterable(
        read_triviaqa_split(path, domain, "dev") for domain in TRIVIAQA_DOMAINS
    )


def get_source_name(path: Path) -> str:
    """Returns the name of the data set in `path`: its file name without the suffixes."""
    if path.is_dir():
        return path.resolve().name.removesuffix(".parquet")
    return Path(path.name.removesuffix(".gz")).stem


def _require_labels(file: QuestionFile) -> None:
    if all(example.answers is None for example in file.examples):
        raise UserError(
            f"{file.path}: the file has no answers, which training and scoring require "
            "(if it has an answer column, name it with --column answer=NAME)"
        )
    if file.blank_rows:
        raise UserError(file.describe_blank_answers())


def _assign_scoring_rules(example: Example, requested_rules: str | None) -> Example:
    rules = ScoringRules(requested_rules) if requested_rules else select_scoring_rules(example)
    return example if rules == example.scoring_rules else replace(example, scoring_rules=rules)


def _hash_content(path: Path) -> str:
    if path.is_dir():
        shards = list_shards(path)
        return hash_json([(shard.relative_to(path).parts, hash_file(shard)) for shard in shards])
    return hash_file(path)


def open_labeled_source(path: Path, options: ReadOptions = DEFAULT_READ_OPTIONS) -> ExampleSource:
    """Returns the source of the examples in `path`. Raises `UserError` unless all are labeled.

    Only a TriviaQA root is read lazily: any other fingerprint depends on how the file is read.
    """
    if is_triviaqa_root(path):
        if options.rules not in (None, ScoringRules.SQUAD):
            raise UserError(f"{path}: TriviaQA has its own scoring rules; omit --rules")
        return ExampleSource(
            name=path.name.partition(".")[0],
            fingerprint=hash_path_cached(path),
            read=partial(read_file_or_archive, path),
        )
    fingerprint = _hash_content(path)
    file = read_question_file(path, options, detect_revision=True)
    _require_labels(file)
    for warning in file.list_warnings():
        logger.warning(warning)
    examples = [_assign_scoring_rules(example, options.rules) for example in file.examples]

    columns = {
        field: name for field, name in options.columns.items() if field in QUESTION_FIELD_ALIASES
    }
    if columns:
        fingerprint = hash_json(fingerprint, columns)
    is_revised = file.is_revised or not all(map(is_prepared_as_in_first_revision, examples))
    selection = options.sheet if is_workbook(path) else None, file.skipped_count, file.merged_count
    if is_revised or any(selection):
        rules = sorted({example.scoring_rules for example in examples})
        fingerprint = hash_json(fingerprint, READING_REVISION, rules, selection)
    # The first revision counted every answer with no offset as repaired, in cached corpora.
    lacks_offsets = any(
        mention.start is None for example in examples for mention in example.mentions
    )
    return ExampleSource(
        name=get_source_name(path),
        fingerprint=fingerprint,
        read=lambda: examples,
        corpus_revision=READING_REVISION if is_revised or lacks_offsets else None,
    )
