"""The statistics of `harness inspect`, which need no annotation."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.data.examples import Example, classify_question
from harness.data.formats.options import ReadOptions
from harness.data.formats.question_files import read_question_file
from harness.data.formats.registry import read_file_or_archive
from harness.data.formats.triviaqa_evidence import is_triviaqa_root
from harness.data.preprocessing.alignment import align_answers
from harness.data.preprocessing.windows import MAX_UNSPLIT_CHARS
from harness.utils.hashing import hash_text_to_int

_MAX_EXAMPLES_PER_ISSUE = 3


@dataclass
class DatasetStatistics:
    """The field names are the keys of `harness inspect --json`."""

    questions: int = 0
    passages: int = 0
    labelled: bool = False
    unanswerable: int = 0
    empty: int = 0  # questions that have no text or no context
    repaired: int = 0  # answers whose offset was corrected
    unaligned: int = 0  # answers that are not in their context
    blank_answers: int = 0  # questions whose blank answer needs `--blank-answers`
    repeated: int = 0  # questions with no id that occur again with other answers
    long_contexts: int = 0  # questions whose context is split into windows
    longest_context: int = 0  # characters
    question_types: dict[str, int] = field(default_factory=dict)
    examples: dict[str, list[dict[str, object]]] = field(default_factory=dict)  # by issue
    warnings: list[str] = field(default_factory=list)


def _iter_issues(example: Example) -> Iterator[tuple[str, dict[str, object]]]:
    """Yields each issue's name, which is a field of `DatasetStatistics`, and its details."""
    if example.is_empty:
        yield "empty", {}
        return
    if example.is_unanswerable:
        yield "unanswerable", {}
    alignment = align_answers(example)
    for mention, (start, _) in alignment.repaired:
        yield "repaired", {"answer": mention.text, "given": mention.start, "found": start}
    for mention in alignment.unaligned:
        yield "unaligned", {"answer": mention.text}


def inspect_examples(examples: Iterable[Example]) -> DatasetStatistics:
    """Returns the statistics of `examples`, with the first few examples of each issue."""
    statistics = DatasetStatistics()
    passage_hashes = set()
    previous_context = None
    type_counts: Counter[str] = Counter()
    issue_examples: dict[str, list[dict[str, object]]] = defaultdict(list)
    for example in examples:
        statistics.questions += 1
        if example.answers is not None:
            statistics.labelled = True
        if len(example.context) > MAX_UNSPLIT_CHARS:
            statistics.long_contexts += 1
        statistics.longest_context = max(statistics.longest_context, len(example.context))
        if example.context is not previous_context:
            passage_hashes.add(hash_text_to_int(example.context))
            previous_context = example.context
        type_counts[classify_question(example.question)] += 1
        for issue, details in _iter_issues(example):
            setattr(statistics, issue, getattr(statistics, issue) + 1)
            if len(issue_examples[issue]) < _MAX_EXAMPLES_PER_ISSUE:
                summary = {"id": example.id, "question": example.question.strip(), **details}
                issue_examples[issue].append(summary)
    statistics.passages = len(passage_hashes)
    statistics.question_types = dict(type_counts.most_common())
    statistics.examples = dict(issue_examples)
    return statistics


def inspect_file(path: Path, options: ReadOptions) -> DatasetStatistics:
    """Returns the statistics of the data in `path`. What is ambiguous in it becomes a warning."""
    if is_triviaqa_root(path):
        return inspect_examples(read_file_or_archive(path))
    file = read_question_file(path, options)
    statistics = inspect_examples(file.examples)
    statistics.blank_answers = len(file.blank_rows)
    statistics.repeated = file.repeated_count
    statistics.warnings = file.list_warnings()
    if file.blank_rows:
        statistics.warnings.append(file.describe_blank_answers())
    return statistics


def count_unaligned_answers(examples: Iterable[Example]) -> int:
    """Returns the number of answers that are not in their context, as `inspect_examples` does."""
    return sum(issue == "unaligned" for example in examples for issue, _ in _iter_issues(example))
