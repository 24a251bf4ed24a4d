"""Writes a corpus from a stream of examples, in memory that does not grow with the stream."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from harness.data.corpus import ARRAY_DTYPES, GOLD_ANSWERS_FILE, STATISTICS_FILE, CorpusStatistics
from harness.data.examples import QUESTION_TYPES, Example, classify_question
from harness.data.preprocessing.alignment import align_answers
from harness.data.preprocessing.annotation import AnnotatedTexts, annotate_texts
from harness.data.preprocessing.spacy_pipeline import resolve_pipeline
from harness.data.preprocessing.windows import select_top_windows, split_into_windows
from harness.data.scripts import uses_character_tokens
from harness.utils.hashing import hash_text_to_int
from harness.utils.process_pool import get_max_worker_count, parallel_map_ordered

_CHUNK_CHARS = 100_000  # text that is annotated in one call, in about two seconds
_MIN_PARALLEL_CHUNK_COUNT = 10  # fewer do not justify the workers' start-up time
_WORKER_MEMORY_BYTES = 1.5 * 2**30  # each worker loads the pipeline and its vectors
_MAX_WORKER_COUNT = 16
_DEDUPLICATION_CACHE_SIZE = 200_000  # texts


class _TextMetadata(NamedTuple):
    """The fields of a row of `texts` that are known before annotation."""

    first_byte: int
    byte_count: int
    article_hash: int


class _PendingText(NamedTuple):
    """A text to annotate."""

    text: str
    has_character_tokens: bool


def _hash_question(example: Example) -> int:
    """Returns a hash of the context and the question, ignoring the question's case and spacing."""
    normalized_question = " ".join(example.question.lower().split())
    return hash_text_to_int(f"{normalized_question} {hash_text_to_int(example.context)}")


class _CorpusWriter:
    """Writes questions and windows immediately, and tokens when their annotation arrives."""

    def __init__(
        self, files: dict[str, IO[bytes]], max_windows: int, character_tokens: bool
    ) -> None:
        self.statistics = CorpusStatistics()
        self._character_tokens = character_tokens
        self._files = files
        self._max_windows = max_windows
        self._text_indices: dict[tuple[int, bool], int] = {}  # by hash and tokenization
        self._word_indices: dict[int, int] = {}  # by hash
        self._text_count = 0
        self._pending_texts: list[_PendingText] = []  # not yet in a chunk
        self._pending_metadata: deque[_TextMetadata] = deque()  # of texts not yet annotated

    def iter_text_chunks(self, examples: Iterable[Example]) -> Iterator[list[_PendingText]]:
        """Writes `examples`, and yields their new texts in chunks for annotation."""
        chunk: list[_PendingText] = []
        character_count = 0
        for example in examples:
            self._write_example(example)
            for pending in self._pending_texts:
                chunk.append(pending)
                character_count += len(pending.text)
                if character_count >= _CHUNK_CHARS:
                    yield chunk
                    chunk = []
                    character_count = 0
            self._pending_texts.clear()
        if chunk:
            yield chunk

    def write_annotations(self, annotations: AnnotatedTexts) -> None:
        """Writes the `annotations` of the next chunk of `iter_text_chunks`."""
        lengths, tokens, words = annotations
        previous_word_count = len(self._word_indices)
        word_keys = words["key"].tolist()
        word_indices = np.array(
            [self._word_indices.setdefault(key, len(self._word_indices)) for key in word_keys]
        )
        self._append_rows("words", words[word_indices >= previous_word_count])
        first_tokens = self._get_row_count("tokens") + lengths.cumsum() - lengths
        text_rows = [
            (first_token, length, *self._pending_metadata.popleft())
            for first_token, length in zip(first_tokens, lengths, strict=True)
        ]
        self._append_rows("texts", text_rows)
        tokens["word"] = word_indices[tokens["word"]]
        self._append_rows("tokens", tokens)

    def _get_row_count(self, array_name: str) -> int:
        return self._files[array_name].tell() // ARRAY_DTYPES[array_name].itemsize

    def _append_rows(self, array_name: str, rows: object) -> None:
        self._files[array_name].write(np.asarray(rows, ARRAY_DTYPES[array_name]).tobytes())

    def _intern_text(self, text: str, article_hash: int, example: Example) -> int:
        """Returns the index of `text`, a part of `example`, and queues it for annotation if new."""
        has_character_tokens = self._character_tokens and uses_character_tokens(example)
        text_key = hash_text_to_int(text), has_character_tokens
        if text_key not in self._text_indices:
            if len(self._text_indices) >= _DEDUPLICATION_CACHE_SIZE:
                self._text_indices.clear()
            self._text_indices[text_key] = self._text_count
            self._text_count += 1
            encoded = text.encode(errors="surrogatepass")
            first_byte = self._get_row_count("strings")
            self._pending_metadata.append(_TextMetadata(first_byte, len(encoded), article_hash))
            self._files["strings"].write(encoded)
            self._pending_texts.append(_PendingText(text, has_character_tokens))
        return self._text_indices[text_key]

    def _write_example(self, example: Example) -> None:
        gold = example.to_gold_answer()
        self._files[GOLD_ANSWERS_FILE].write(json.dumps(gold.to_json_array()).encode() + b"\n")
        article_hash = hash_text_to_int(example.article) if example.article else gold.passage_id
        first_window = self._get_row_count("windows")
        if example.is_empty:
            text_index = 0
            self.statistics.empty += 1
        else:
            text_index = self._intern_text(example.question, article_hash, example)
            self._write_windows(example, article_hash)
        question_row = (
            text_index,
            first_window,
            self._get_row_count("windows") - first_window,
            article_hash,
            gold.passage_id,
            _hash_question(example),
            QUESTION_TYPES.index(classify_question(example.question)),
            example.is_unanswerable,
        )
        self._append_rows("questions", [question_row])
        self.statistics.questions += 1

    def _write_windows(self, example: Example, article_hash: int) -> None:
        alignment = align_answers(example)
        windows = split_into_windows(example.context)
        if example.is_distantly_supervised:
            windows = select_top_windows(
                windows, example.context, example.question, count=self._max_windows
            )
        question_index = self.statistics.questions
        previous_span_count = self._get_row_count("spans")
        for window_start, window_end in windows:
            window_index = self._get_row_count("windows")
            window_text = example.context[window_start:window_end]
            text_index = self._intern_text(window_text, article_hash, example)
            span_rows = [
                (window_index, start - window_start, end - window_start)
                for start, end in alignment.spans
                if window_start <= start and end <= window_end
            ]
            first_span = self._get_row_count("spans")
            window_row = question_index, text_index, window_start, first_span, len(span_rows)
            self._append_rows("windows", [window_row])
            self._append_rows("spans", span_rows)

        self.statistics.repaired += len(alignment.repaired)
        if example.is_unanswerable:
            self.statistics.unanswerable += 1
        if example.answers and not alignment.spans:
            self.statistics.unaligned += 1
        if alignment.spans and self._get_row_count("spans") == previous_span_count:
            self.statistics.outside_windows += 1


def _annotate_chunk(pipeline_name: str, chunk: list[_PendingText]) -> AnnotatedTexts:
    indices = {index for index, pending in enumerate(chunk) if pending.has_character_tokens}
    return annotate_texts(pipeline_name, [pending.text for pending in chunk], indices)


def _annotate_chunks(
    chunks: Iterator[list[_PendingText]], pipeline_name: str
) -> Iterator[AnnotatedTexts]:
    """Returns each chunk's annotations in order, from worker processes if there are many chunks."""
    first_chunks = list(islice(chunks, _MIN_PARALLEL_CHUNK_COUNT))
    all_chunks = chain(first_chunks, chunks)
    resolve_pipeline(pipeline_name)  # downloads it before any worker needs it
    annotate_chunk = partial(_annotate_chunk, pipeline_name)
    worker_count = 1
    if len(first_chunks) >= _MIN_PARALLEL_CHUNK_COUNT:
        worker_count = min(get_max_worker_count(_WORKER_MEMORY_BYTES), _MAX_WORKER_COUNT)
    if worker_count == 1:
        return map(annotate_chunk, all_chunks)
    return parallel_map_ordered(annotate_chunk, all_chunks, worker_count)


def write_corpus(
    directory: Path,
    examples: Iterable[Example],
    pipeline_name: str,
    max_windows: int,
    on_progress: Callable[[int], object] = lambda _: None,
    character_tokens: bool = True,
) -> None:
    """Annotates `examples` with the spaCy pipeline `pipeline_name`, and writes to `directory`.

    A distantly supervised question keeps at most `max_windows` windows. `on_progress` is called
    with the number of questions read so far. `character_tokens` is False for a checkpoint that was
    trained before the scripts of `harness.data.scripts` were split into characters.
    """
    with ExitStack() as stack:
        files: dict[str, IO[bytes]] = {
            name: stack.enter_context((directory / name).open("wb"))
            for name in (*ARRAY_DTYPES, GOLD_ANSWERS_FILE)
        }
        writer = _CorpusWriter(files, max_windows, character_tokens)
        for annotations in _annotate_chunks(writer.iter_text_chunks(examples), pipeline_name):
            writer.write_annotations(annotations)
            on_progress(writer.statistics.questions)
    (directory / STATISTICS_FILE).write_text(writer.statistics.model_dump_json())
