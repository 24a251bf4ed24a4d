from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.config.settings import Settings
from harness.data.batch_assembly import PASSAGE_LENGTH, PASSAGE_START
from harness.data.examples import AnswerMention, Example
from harness.training.sampling import BatchSampler
from tests.helpers.batches import collate_all, make_collator, make_example


def sample_batch(collator, question_indices, seed=0, use_excerpts=False):
    sampler = BatchSampler(collator)
    rng = np.random.default_rng(seed)
    return sampler.collate(sampler.sample(question_indices, rng, use_excerpts))


def test_long_context_trains_on_a_few_windows_including_the_answer():
    collator = make_collator([make_example("Which?", "Filler text. " * 2000 + "A heron.", "heron")])
    batch, targets = sample_batch(collator, np.array([0]))
    row, start, _ = targets.spans[0, 0]
    left, right = batch.passage.offsets[row, start]
    assert len(batch.passage.strings) == 4 and batch.passage.strings[row][left:right] == "heron"


@pytest.mark.parametrize("first, last", [(0, 0), (20, 22), (38, 39), (5, 24)])
def test_excerpt_is_a_slice_of_the_passage_that_contains_the_answer(first, last):
    words = [f"w{number}" for number in range(40)]
    answer = " ".join(words[first : last + 1])
    examples = [make_example("Is w19 so?", " ".join(words), gold) for gold in (answer, None)]
    examples.append(make_example("Q?", "A heron.", "heron"))
    collator = make_collator(examples, excerpt_tokens=15)
    passage = collate_all(collator).passage
    offsets = set()
    for seed in range(60):
        batch, targets = sample_batch(collator, np.arange(3), seed, use_excerpts=True)
        text = batch.passage
        _, start, end = targets.spans[0, 0]
        size = max(15, last - first + 1)
        offset = first - int(start)
        assert text.lengths.tolist() == [size, 15, 3] and (targets.spans[1] == -1).all()
        assert text.strings[0] == " ".join(words[offset : offset + size])
        assert text.strings[0][text.offsets[0, start, 0] : text.offsets[0, end, 1]] == answer
        assert text.surprisal[0].equal(passage.surprisal[0, offset : offset + size])
        assert text.exact_match[0].equal(passage.exact_match[0, offset : offset + size])
        offsets.add(offset)
    assert offsets == {0: {0}, 20: set(range(10, 19)), 38: {25}, 5: {5}}[first]


@cache
def make_varied_collator():
    """Contexts of one to several windows, with up to nine gold spans that may coincide."""
    rng = np.random.default_rng(0)
    examples = []
    for index, word_count in enumerate([1, 5, 30, 30, 60, 90, 90, 1500, 2500, 2500]):
        context = " ".join(f"w{number:03}" for number in rng.integers(999, size=word_count))
        starts = 5 * rng.integers(word_count, size=index) + rng.integers(2, size=index)
        mentions = [AnswerMention(context[s : s + rng.integers(2, 90)], int(s)) for s in starts]
        answers = tuple(mention.text for mention in mentions)
        examples.append(Example(str(index), "Which?", context, answers, tuple(mentions)))
    return make_collator(examples)


def find_token_spans(corpus, window, length):
    tokens = corpus.get_tokens(corpus.windows["text"][window])
    spans = set()
    for span in corpus.spans[corpus.spans["window"] == window]:
        covered = np.flatnonzero((tokens["end"] > span["start"]) & (tokens["start"] < span["end"]))
        spans.add((int(covered[0]), int(covered[-1])))
    return sorted(span for span in spans if span[1] < length)


def sample_excerpt(length, spans, size, rng):
    if length <= size:
        return 0, length
    if not spans:
        return int(rng.integers(length - size + 1)), size
    first, last = spans[rng.integers(len(spans))]
    size = max(size, last - first + 1)
    slack = size - (last - first + 1)
    tokens_before = rng.integers(slack // 6, slack - slack // 6 + 1)
    return int(np.clip(first - tokens_before, 0, length - size)), size


def sample_sequentially(collator, question_indices, rng, excerpt_tokens):
    """The reference: one question, one window and one random draw at a time."""
    corpus = collator.corpus
    max_windows = collator.settings.training_windows
    crops, target_rows, target_spans = [], [], []
    for question in question_indices:
        windows = corpus.get_window_indices(np.array([question]))
        lengths = dict(zip(windows, collator.get_window_lengths(windows), strict=True))
        spans = {window: find_token_spans(corpus, window, lengths[window]) for window in windows}
        if len(windows) > max_windows:
            windows = rng.permutation(windows)
            positive = next((window for window in windows if spans[window]), windows[0])
            windows = [positive, *windows[windows != positive]][:max_windows]
        target_rows.append(list(range(len(crops), len(crops) + len(windows))))
        target_spans.append([])
        for window in windows:
            offset, size = sample_excerpt(lengths[window], spans[window], excerpt_tokens, rng)
            target_spans[-1] += [
                [len(crops), first - offset, last - offset]
                for first, last in spans[window]
                if offset <= first and last < offset + size
            ]
            crops.append([corpus.texts["first"][corpus.windows["text"][window]] + offset, size])
    return crops, target_rows, target_spans


@given(
    seed=st.integers(0, 10**6),
    excerpt_tokens=st.none() | st.integers(1, 70),
    training_windows=st.integers(1, 8),
    max_passage_tokens=st.sampled_from([None, 25, 200]),
)
def test_sampling_matches_sequential_draws(
    seed, excerpt_tokens, training_windows, max_passage_tokens
):
    collator = make_varied_collator()
    collator.settings = Settings(
        excerpt_tokens=excerpt_tokens or 1,
        training_windows=training_windows,
        max_passage_tokens=max_passage_tokens,
    )
    questions = np.random.default_rng(seed).integers(10, size=12)
    sample = BatchSampler(collator).sample(
        questions, np.random.default_rng(seed), use_excerpts=bool(excerpt_tokens)
    )
    crops, target_rows, target_spans = sample_sequentially(
        collator, questions, np.random.default_rng(seed), excerpt_tokens or np.inf
    )
    assert sample.rows[[PASSAGE_START, PASSAGE_LENGTH]].T.tolist() == crops
    assert [rows[rows >= 0].tolist() for rows in sample.target_rows] == target_rows
    assert [spans[spans[:, 0] >= 0].tolist() for spans in sample.target_spans] == target_spans
