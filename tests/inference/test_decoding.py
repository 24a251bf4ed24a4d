from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from torch.nn.functional import pad

from harness.evaluation.candidates import NO_ANSWER_LOGIT
from harness.inference.decoding import DecodingConfig, NanLogitsError, WindowLogits, decode_spans
from tests.helpers.batches import make_corpus, make_example

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def make_context(word_count):
    return " ".join(f"w{index}" for index in range(word_count))


@cache
def make_test_corpus(*word_counts):
    return make_corpus([make_example("Q?", make_context(count)) for count in word_counts])


def get_window_lengths(corpus):
    return corpus.texts["length"][corpus.windows["text"]].tolist()


def decode(corpus, logits, config):
    """Decodes every question, from [pointers, 2, tokens] for each window, in shuffled batches."""
    order = np.random.default_rng(0).permutation(len(logits))
    batches = []
    for positions in np.array_split(order, min(2, len(order))):
        rows = [torch.tensor(logits[position], dtype=torch.float32) for position in positions]
        lengths = [row.shape[-1] for row in rows]
        padded = [pad(row, (0, max(lengths) - row.shape[-1]), value=-torch.inf) for row in rows]
        tensors = torch.tensor(positions), torch.tensor(lengths), torch.stack(padded)
        batches.append(WindowLogits(*(tensor.to(DEVICE) for tensor in tensors)))
    return decode_spans(corpus, np.arange(len(corpus.questions)), batches, config)


def decode_exhaustively(corpus, windows, logits, config):
    """The reference for one question: lists every span, and sorts the list."""
    scores = np.concatenate([logits[window] for window in windows], -1, dtype=float)
    no_answer_logit = NO_ANSWER_LOGIT if config.allows_no_answer else -np.inf
    scores = np.pad(scores, ((0, 0), (0, 0), (0, 1)), constant_values=no_answer_logit)
    start, end = np.average(softmax(scores, -1), 0, config.weights)
    tokens = [
        (window, offset + token["start"], offset + token["end"])
        for window, (_, text, offset, *_) in zip(windows, corpus.windows[windows], strict=True)
        for token in corpus.get_tokens(text)
    ]
    if config.method == "maxima":
        spans = [(start[:-1].argmax(), end[:-1].argmax())]
    else:
        spans = [(i, i + extra) for i in range(len(tokens)) for extra in range(config.max_tokens)]
    spans = [(i, j) for i, j in spans if i <= j < len(tokens) and tokens[i][0] == tokens[j][0]]
    spans = sorted(spans, key=lambda span: -start[span[0]] * end[span[1]])[:20]

    def compute_expected_f1(span):
        own = set(range(span[0], span[1] + 1))
        golds = ((set(range(i, j + 1)), start[i] * end[j]) for i, j in spans)
        return sum(2 * len(own & gold) / (len(own) + len(gold)) * p for gold, p in golds)

    if config.method == "expected-f1":
        spans = sorted(spans, key=compute_expected_f1, reverse=True)
    candidates = {}
    for i, j in spans:
        candidates.setdefault((tokens[i][1], tokens[j][2]), start[i] * end[j])
    return dict(list(candidates.items())[:5]), start[-1] * end[-1]


@pytest.mark.parametrize("method", ["span", "maxima", "expected-f1"])
@given(
    seed=st.integers(0, 10**6),
    max_tokens=st.integers(1, 14),
    alpha=st.floats(0, 3),
    allows_no_answer=st.booleans(),
)
def test_batched_decoding_matches_exhaustive_search(
    method, seed, max_tokens, alpha, allows_no_answer
):
    word_counts = 12, 0, 1, 900, 2, 30
    corpus = make_test_corpus(*word_counts)
    rng = np.random.default_rng(seed)
    logits = [rng.normal(0, 3, (2, 2, n)).astype("f4") for n in get_window_lengths(corpus)]
    config = DecodingConfig((1, alpha), method, max_tokens, allows_no_answer)
    for index, prediction in enumerate(decode(corpus, logits, config)):
        windows = corpus.get_window_indices(np.array([index]))
        expected, no_answer = {}, 0
        if len(windows):
            expected, no_answer = decode_exhaustively(corpus, windows, logits, config)
        context = make_context(word_counts[index])
        candidates = prediction.candidates
        assert [c[:3] for c in candidates] == [(context[a:b], a, b) for a, b in expected]
        assert [c.confidence for c in candidates] == pytest.approx(list(expected.values()))
        assert prediction.no_answer_probability == pytest.approx(no_answer)


def decode_one(logits, method="span", max_tokens=30):
    config = DecodingConfig((1,), method, max_tokens)
    return decode(make_test_corpus(12), [logits], config)[0]


def test_ties_go_to_the_earliest_span():
    candidates = decode_one(np.zeros((1, 2, 12)), max_tokens=2).candidates
    assert [c.text for c in candidates] == ["w0", "w0 w1", "w1", "w1 w2", "w2"]


def test_crossing_maxima_give_no_answer():
    logits = np.zeros((1, 2, 12))
    logits[0, 0, 5] = 9
    logits[0, 1, [2, 6]] = 9, 8
    assert decode_one(logits, "maxima").get_answer_text() == ""
    assert decode_one(logits).get_answer_text() == "w5 w6"


def test_expected_f1_prefers_the_span_that_overlaps_other_probable_spans():
    logits = np.full((1, 2, 12), -30.0)
    logits[0, 0, [0, 1, 2]] = np.log([0.3, 0.33, 0.37])
    logits[0, 1, 3] = 0
    assert decode_one(logits).get_answer_text() == "w2 w3"
    assert decode_one(logits, "expected-f1").get_answer_text() == "w1 w2 w3"


def test_nan_logits_are_reported():
    with pytest.raises(NanLogitsError):
        decode_one(np.full((1, 2, 12), np.nan))


def test_windows_share_one_softmax_and_no_span_crosses_them():
    corpus = make_test_corpus(1200)
    logits = [np.full((1, 2, length), -30.0) for length in get_window_lengths(corpus)]
    logits[0][0, 0, -1] = logits[1][0, 1, 0] = 1
    logits[-1][0, :, -1] = 0
    best = decode(corpus, logits, DecodingConfig((1,)))[0].candidates[0]
    assert best.text == make_context(1200)[best.start : best.end] == "w1199"
    assert best.confidence == pytest.approx(1 / (1 + np.e) ** 2)


def test_span_in_two_overlapping_windows_is_listed_once():
    corpus = make_test_corpus(1200)
    logits = []
    for _, text, offset, *_ in corpus.windows:
        is_target = offset + corpus.get_tokens(text)["start"] == corpus.windows["offset"][1]
        logits.append(np.tile(20.0 * is_target, (1, 2, 1)))
    assert sum(row.any() for row in logits) == 2
    candidates = decode(corpus, logits, DecodingConfig((1,)))[0].candidates
    assert len({(c.start, c.end) for c in candidates}) == len(candidates) == 5
    assert candidates[0].confidence == pytest.approx(0.25, rel=1e-4)
